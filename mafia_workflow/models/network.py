"""One base model in this process, with any number of LoRA adapters on it."""

import gc
import json
import logging
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import safetensors.torch
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor
from transformers import AutoModelForCausalLM, GradientCheckpointingLayer

from mafia_workflow.config.schema import Local, Lora
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.models import pretrained, small_products, tree_attention
from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.models.frozen_layer import FrozenLayer, rotation
from mafia_workflow.models.tree_attention import Branch, Layout

log = logging.getLogger(__name__)

# Tested to use full attention in every layer and a plain linear head.
_PACKABLE = ("llama", "qwen2", "qwen3", "qwen3_moe")
_LORA_KEYS: tuple[str, ...] = (
    "r",
    "lora_alpha",
    "target_modules",
    "target_parameters",
    "layers_to_transform",
    "layers_pattern",
)
_LORA_KEYS += ("rank_pattern", "alpha_pattern", "use_rslora", "fan_in_fan_out")
# The CPU and MPS allocators raise a plain RuntimeError.
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")
_SMALLEST_PASS = 32

T = TypeVar("T")


def pick_device(settings: Local) -> tuple[torch.device, torch.dtype]:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = next(name for name in present if present[name]) if settings.device == "auto" else settings.device
    if not present[name]:
        raise BadInput(f"local.device is {name}, but PyTorch finds no such device on this machine.")
    fast = name == "cuda" and torch.cuda.is_bf16_supported()
    half = fast if settings.dtype == "auto" else settings.dtype == "bfloat16"
    return torch.device(name), torch.bfloat16 if half else torch.float32


def _lora_config(adapter: Adapter) -> Any:
    """Only the keys that shape a plain LoRA adapter. Some of PEFT's others name modules for it to import."""
    try:
        saved = json.loads(adapter.config)
        return LoraConfig(task_type="CAUSAL_LM", **{key: saved[key] for key in _LORA_KEYS if key in saved})
    except (ValueError, TypeError) as error:
        raise BadInput(f"The adapter's settings cannot be read: {error}") from None


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(_NO_MEMORY.search(str(error)))


class Network:
    def __init__(self, path: str, settings: Local) -> None:
        self.path = path
        self.settings, self.pass_tokens = settings, settings.pass_tokens
        self.device, self.dtype = pick_device(settings)
        if settings.deterministic and self.device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        self.tokenizer = pretrained.load_tokenizer(path)
        self.model = pretrained.load(AutoModelForCausalLM, path, dtype=self.dtype, use_safetensors=True)
        self.model.to(self.device).eval().requires_grad_(False)
        self.config = self.model.config.get_text_config()
        self.packable = self.config.model_type in _PACKABLE and not getattr(self.config, "sliding_window", None)
        if self.packable:
            tree_attention.install(self.model)
            self._packs = small_products.install(self.model.model.layers)
        else:
            log.warning("%s cannot share prefixes, so each sequence runs by itself, which is slower.", path)
        self._peft: Any = None
        self._adapted: list[Any] = []
        self._frozen: dict[int, FrozenLayer] = {}
        # The layers below every adapter, and the rest.
        self.trunk, self.top = range(self.config.num_hidden_layers), range(0)

    def new_adapter(self, name: str, lora: Lora, seed: int) -> None:
        """An adapter that changes nothing yet, on the linear maps of the top layers."""
        layers = self.config.num_hidden_layers
        trained = range(max(0, layers - (lora.top_layers or layers)), layers)
        options: dict[str, Any] = {"target_modules": "all-linear"}
        if self.packable or lora.top_layers:
            linear = {n.rpartition(".")[2] for n, m in self.model.named_modules() if type(m) is torch.nn.Linear}
            options = {"target_modules": sorted(linear - {"lm_head"}), "layers_to_transform": list(trained)}
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._attach(name, LoraConfig(r=lora.rank, lora_alpha=lora.scaled_alpha, task_type="CAUSAL_LM", **options))

    def load_adapter(self, name: str, adapter: Adapter) -> None:
        if self._peft is None or name not in self._peft.peft_config:
            self._attach(name, _lora_config(adapter))
        try:
            weights = safetensors.torch.load(adapter.weights)
        except safetensors.SafetensorError as error:
            raise BadInput(f"The adapter's weights cannot be read: {error}") from None
        expected = self._weights(name)
        if {key: w.shape for key, w in weights.items()} != {key: w.shape for key, w in expected.items()}:
            raise BadInput(f"The adapter does not fit the model '{self.path}'.")
        set_peft_model_state_dict(self._peft, weights, adapter_name=name)

    def drop_adapter(self, name: str) -> None:
        self._peft.delete_adapter(name)
        self._survey()

    def adapter(self, name: str) -> Adapter:
        config = self._peft.peft_config[name].to_dict() | {
            "inference_mode": True,
            "base_model_name_or_path": self.path,
        }
        weights = {key: weight.detach().cpu().contiguous() for key, weight in self._weights(name).items()}
        text = json.dumps(config, indent=2, sort_keys=True, default=sorted)
        return Adapter(text, safetensors.torch.save(weights, metadata={"format": "pt"}))

    def checkpoint_layers(self) -> None:
        """Recompute each layer in the backward pass, instead of keeping its activations."""
        self.model.activation_checkpointing_enable()
        self.model.disable_input_require_grads()
        self._set_modes()

    def _set_modes(self) -> None:
        # A layer checkpoints only in training mode. Its parts stay out of it, so that dropout stays off.
        self.model.eval()
        for module in self.model.modules():
            if isinstance(module, GradientCheckpointingLayer):
                module.training = module.gradient_checkpointing and self.packable

    def parameters(self, adapter: str) -> list[Tensor]:
        return [weight for name, weight in self.model.named_parameters() if f".{adapter}." in name]

    def use(self, adapter: str | None) -> None:
        """From now on, run with this adapter, or as the bare base model."""
        # PEFT's own switch walks the whole model, which takes longer than a small pass.
        for module in self._adapted:
            module._active_adapter = [adapter] if adapter else []

    def within_memory(self, work: Callable[[], T]) -> T:
        """Do work that can be done again. Each time that memory runs out, passes become half as large."""
        while True:
            try:
                return work()
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
            if self.pass_tokens <= _SMALLEST_PASS:
                raise RunFailed(
                    "Memory ran out, even in the smallest passes. Lower local.cache_mb or context_tokens, "
                    "or set local.gradient_checkpointing."
                )
            self.pass_tokens //= 2
            log.warning("Memory ran out. Passes now hold %d tokens.", self.pass_tokens)
            gc.collect()
            torch.cuda.empty_cache()

    def lay_out(self, branches: Sequence[Branch]) -> Layout:
        heads_per_key = self.config.num_attention_heads // self.config.num_key_value_heads
        return tree_attention.lay_out(branches, heads_per_key, self.dtype, self.device)

    def run(self, layers: range, layout: Layout, inputs: Tensor | None) -> Tensor:
        """The hidden state of each token of a pass after these layers. With no inputs, it starts from the tokens."""
        body = self.model.model
        hidden = body.embed_tokens(layout.tokens) if inputs is None else inputs
        angles = body.rotary_emb(hidden, position_ids=layout.positions[None])
        cos, sin = rotation(*angles)
        for layer in layers:
            if layer in self.top:
                hidden = body.layers[layer](hidden[None], position_embeddings=angles, layout=layout).squeeze(0)
                continue
            if layer not in self._frozen:
                self._frozen[layer] = FrozenLayer(body.layers[layer], self._packs)
            hidden = self._frozen[layer](hidden, cos, sin, layout)
        return hidden

    def head(self, hidden: Tensor, ids: Tensor | None = None) -> Tensor:
        """Logits for each row of `hidden`: for the whole vocabulary, or only for that row of `ids`."""
        weight, hidden = self.model.lm_head.weight, self.model.model.norm(hidden)
        if ids is None:
            return (hidden @ weight.T).float()
        return (weight[ids].float() * hidden[:, None].float()).sum(-1)

    def _weights(self, name: str) -> dict[str, Tensor]:
        return get_peft_model_state_dict(self._peft, adapter_name=name, save_embedding_layers=False)

    def _attach(self, name: str, config: Any) -> None:
        # PEFT warns when a saved name differs from the cache folder that we loaded the model from.
        config.inference_mode, config.base_model_name_or_path = False, None
        if self._peft is None:
            self._peft = get_peft_model(self.model, config, adapter_name=name)
        else:
            self._peft.add_adapter(name, config)
        self._survey()

    def _survey(self) -> None:
        adapted = {path: module for path, module in self.model.named_modules() if isinstance(module, BaseTunerLayer)}
        self._adapted = list(adapted.values())
        cut = min(int(found[1]) if (found := re.search(r"\.layers\.(\d+)\.", path)) else 0 for path in adapted)
        for path, weight in self.model.named_parameters():
            weight.requires_grad_(".lora_" in path)
        self.trunk, self.top = range(cut), range(cut, self.config.num_hidden_layers)
        self._set_modes()
