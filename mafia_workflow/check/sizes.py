"""How large a run's models and checkpoints are, from their shapes alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from mafia_workflow.config.schema import Lora
from mafia_workflow.engines import lora, pretrained
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.starting_point import starting_player
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.starting_weights import INITIAL_MODEL

GB = 10**9
# For each weight that is tuned: itself and Adam's two moments, in float32. verl also saves whole weights to play.
_LORA_BYTES = 12
_FULL_BYTES = 16
# Most published weights are in bfloat16.
_DOWNLOAD_BYTES = 2


@dataclass(frozen=True)
class Sizes:
    """The number of weights of each model, and the bytes that a run downloads and saves."""

    parameters: Mapping[str, int]
    policy_parameters: int
    downloads: int
    checkpoint: int
    all_checkpoints: int

    @classmethod
    def of(cls, plan: Plan) -> "Sizes":
        config, players = plan.config, plan.players
        policy = base_model_of(players.policy, plan)
        others = [base_model_of(spec, plan) for spec in players.frozen if spec.kind == "local"]
        models = {path: pretrained.without_weights(path) for path in dict.fromkeys([policy, *others])}
        parameters = {path: model.num_parameters() for path, model in models.items()}
        missing = [] if config.cluster.tinker else [path for path in models if not _is_at_hand(path)]
        if config.lora:
            checkpoint = _LORA_BYTES * _adapter_parameters(models[policy], config.lora)
        else:
            checkpoint = _FULL_BYTES * parameters[policy]
        downloads = _DOWNLOAD_BYTES * sum(parameters[path] for path in missing)
        return cls(parameters, parameters[policy], downloads, checkpoint, checkpoint * _checkpoints_kept(plan))


def base_model_of(spec: PlayerSpec, plan: Plan) -> str:
    """The model whose shape a player has. A merged model that has yet to be written will have that of its source."""
    is_unwritten = Path(spec.model).name == INITIAL_MODEL and not Path(spec.model).is_dir()
    if is_unwritten and spec.model == plan.players.policy.model:
        return starting_player(plan.config).model
    return spec.model


def _is_at_hand(path: str) -> bool:
    if Path(path).is_dir():
        return True
    names = "model.safetensors", "model.safetensors.index.json"
    return any(isinstance(try_to_load_from_cache(path, name), str) for name in names)


def _adapter_parameters(model: Any, settings: Lora) -> int:
    adapted = lora.linear_layer_names(model)
    modules = model.get_decoder().named_modules()
    widths = sum(sum(module.weight.shape) for path, module in modules if path.rpartition(".")[2] in adapted)
    layers = model.config.get_text_config().num_hidden_layers
    return settings.rank * widths * min(layers, settings.top_layers or layers) // layers


def _checkpoints_kept(plan: Plan) -> int:
    algorithm = plan.config.algorithm
    saved = plan.times_due(algorithm.save_interval_steps)
    # A new one is written before the oldest is removed.
    return min(saved, algorithm.keep_checkpoints + 1) if algorithm.keep_checkpoints else saved
