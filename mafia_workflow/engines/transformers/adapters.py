"""The LoRA adapters on one model, by name."""

import json
from typing import Any

import safetensors.torch
import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor

from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config.schema import Lora
from mafia_workflow.engines import lora
from mafia_workflow.errors import BadInput

# The keys that shape a plain LoRA adapter. Some of PEFT's others name modules for it to import.
_LORA_KEYS = (
    "r",
    "lora_alpha",
    "target_modules",
    "target_parameters",
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
    "rank_pattern",
    "alpha_pattern",
    "use_rslora",
    "fan_in_fan_out",
)


class Adapters:
    def __init__(self, model: Any, path: str) -> None:
        self._model = model
        self._path = path
        self._linear_layers = lora.linear_layer_names(model)
        self._peft: Any = None
        self._lora_modules: list[Any] = []
        self.decoder_layers = _decoder_layers(model)
        # The layers below every adapter. They give the same outputs whichever adapter is in use.
        self.frozen_layers = range(len(self.decoder_layers))

    @property
    def adapted_layers(self) -> range:
        return range(len(self.frozen_layers), len(self.decoder_layers))

    @property
    def reaches_the_embeddings(self) -> bool:
        return isinstance(self._model.get_input_embeddings(), BaseTunerLayer)

    @property
    def reaches_the_head(self) -> bool:
        return isinstance(self._model.get_output_embeddings(), BaseTunerLayer)

    def create(self, name: str, settings: Lora, seed: int) -> None:
        """An adapter that changes nothing yet, on the linear maps of the top layers."""
        count = len(self.decoder_layers)
        first = max(0, count - (settings.top_layers or count))
        layers = list(range(first, count))
        targets: dict[str, Any] = {"target_modules": self._linear_layers, "layers_to_transform": layers}
        if lora.is_multimodal(self._model.config):
            targets = {"target_modules": lora.text_layers_pattern(self._model, layers)}
        config = LoraConfig(
            task_type="CAUSAL_LM",
            r=settings.rank,
            lora_alpha=settings.scaled_alpha,
            fan_in_fan_out=lora.stores_weights_transposed(self._model),
            **targets,
        )
        lora.warn_of_unadapted_experts(self._model, self._linear_layers)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._attach(name, config)

    def load(self, name: str, adapter: Adapter) -> None:
        """Add an adapter, or give new weights to the one of that name."""
        if self._peft is None or name not in self._peft.peft_config:
            self._attach(name, _lora_config(adapter))
        try:
            weights = safetensors.torch.load(adapter.weights)
        except safetensors.SafetensorError as error:
            raise BadInput(f"The adapter's weights cannot be read: {error}") from None
        if not lora.is_multimodal(self._model.config):
            weights = lora.bare_keys(weights)
        weights = self._without_base_weights(weights)
        if _shapes(weights) != _shapes(lora.adapter_weights(self._peft, name)):
            raise BadInput(f"The adapter does not fit the model '{self._path}'.")
        set_peft_model_state_dict(self._peft, weights, adapter_name=name)

    def is_shaped_like(self, name: str, adapter: Adapter) -> bool:
        """Whether the adapter of that name has this one's rank, scale and targets."""
        ours, theirs = self._peft.peft_config[name], _lora_config(adapter)
        return all(getattr(ours, key) == getattr(theirs, key) for key in _LORA_KEYS)

    def _without_base_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Beside an adapter on the embeddings or the head, PEFT saves a copy of their base weights."""
        own = self._peft.state_dict()
        copies = {key for key in weights if key.endswith(".base_layer.weight") and key in own}
        for key in copies:
            # In the coarser precision of the two.
            saved, base = weights[key].bfloat16(), own[key].cpu().bfloat16()
            if saved.shape != base.shape or not torch.allclose(saved, base, rtol=0.01, atol=1e-6):
                raise BadInput(f"The adapter replaces embeddings of '{self._path}'. Merge it with PEFT first.")
        return {key: weight for key, weight in weights.items() if key not in copies}

    def unload(self, name: str) -> None:
        self.use(None)  # PEFT warns when it deletes an adapter that is in use.
        self._peft.delete_adapter(name)
        self._find_lora_modules()

    def saved(self, name: str) -> Adapter:
        return lora.saved_adapter(self._peft, name, self._path)

    def merged(self, name: str) -> Any:
        """The plain model, with this adapter added into its weights."""
        head = self._model.get_output_embeddings()
        is_tied = head.weight is self._model.get_input_embeddings().weight
        if is_tied and (self.reaches_the_head or self.reaches_the_embeddings):
            # Or a change to one would change the other.
            plain_head = head.get_base_layer() if self.reaches_the_head else head
            plain_head.weight = torch.nn.Parameter(head.weight.detach().clone())
            self._model.config.tie_word_embeddings = False
            self._model.config.get_text_config().tie_word_embeddings = False
        return self._peft.merge_and_unload(adapter_names=[name])

    def parameters(self, name: str) -> list[Tensor]:
        return [weight for path, weight in self._model.named_parameters() if f".{name}." in path]

    def use(self, name: str | None) -> None:
        """From now on, run with this adapter, or as the bare base model."""
        # PEFT's `set_adapter` walks the whole model. With a switch at most forward passes, that is 20% of a step.
        # A module's own `__setattr__` is slow too, as it looks for parameters of that name.
        for module in self._lora_modules:
            vars(module)["_active_adapter"] = [name] if name else []

    def _attach(self, name: str, config: Any) -> None:
        config.inference_mode = False
        # PEFT warns when a saved name differs from the cache folder that we loaded the model from.
        config.base_model_name_or_path = None
        if self._peft is None:
            self._peft = get_peft_model(self._model, config, adapter_name=name)
        else:
            self._peft.add_adapter(name, config)
        self._find_lora_modules()

    def _find_lora_modules(self) -> None:
        self._lora_modules = _lora_modules(self._model)
        counts = [len(_lora_modules(layer)) for layer in self.decoder_layers]
        if sum(counts) < len(self._lora_modules):  # The embeddings are adapted, say.
            self.frozen_layers = range(0)
        else:
            self.frozen_layers = range(next((layer for layer, count in enumerate(counts) if count), len(counts)))
        # PEFT freezes all adapters but the active one, and makes new modules in training mode.
        for path, weight in self._model.named_parameters():
            weight.requires_grad_(".lora_" in path)
        self._model.eval()


def _decoder_layers(model: Any) -> Any:
    count = model.config.get_text_config().num_hidden_layers
    lists = (module for module in model.get_decoder().modules() if isinstance(module, torch.nn.ModuleList))
    return next(layers for layers in lists if len(layers) == count)


def _lora_modules(module: Any) -> list[Any]:
    return [part for part in module.modules() if isinstance(part, BaseTunerLayer)]


def _lora_config(adapter: Adapter) -> Any:
    try:
        saved = json.loads(adapter.config)
        return LoraConfig(task_type="CAUSAL_LM", **{key: saved[key] for key in _LORA_KEYS if key in saved})
    except (ValueError, TypeError) as error:
        raise BadInput(f"The adapter's settings cannot be read: {error}") from None


def _shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {key: weight.shape for key, weight in weights.items()}
