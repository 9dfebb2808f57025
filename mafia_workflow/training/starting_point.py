"""The weights that a run starts from: step 0, the frozen auxiliary and the KL reference.

Where `model.path` is an adapter or a run, the new run goes on training that adapter. Merging it into the base is the
last resort, because bfloat16 rounds most of a small merged update away.
"""

import json
import re

import safetensors

from mafia_workflow.checkpoint_format import Adapter, step_folder
from mafia_workflow.config import Config
from mafia_workflow.config.schema import Lora, Style
from mafia_workflow.errors import BadInput
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.workflow.player_names import PlayerName, run_and_step
from mafia_workflow.workflow.specs import PlayerSpec, player_spec
from mafia_workflow.workflow.starting_weights import (
    INITIAL_ADAPTER,
    INITIAL_MODEL,
    is_in_a_run,
    names_trained_weights,
    step_zero,
)

_IN_A_LAYER = re.compile(r"\.(\d+)\.(?!.*experts).*\.lora_[AB]\.weight$")
_LEAST_KEPT = 0.9


def starting_path(config: Config) -> str:
    """The model or the adapter's folder of step 0. A new run's `initial_model` has yet to be written."""
    path, folder = config.model.path, RunFolder(config)
    if not PlayerName.parse(path).is_a_bare_path and not names_trained_weights(path):
        raise BadInput(f"model.path must be a model, an adapter or run:RUN_DIR, not the player '{path}'.")
    is_resuming = folder.holds_a_run() and folder.stored_config().model.path == folder.config.model.path
    # A Tinker service holds the base itself, and knows it only by its name.
    if is_resuming and not config.cluster.tinker:
        return step_zero(folder.path)
    if not names_trained_weights(path):
        return path
    source = starting_player(config)
    if reason_to_merge(config, source):
        if config.backbone == "trinity" and source.adapter and not config.cluster.tinker:
            _refuse_to_round_away(source.model, source.adapter)
        return str(folder.path.absolute() / INITIAL_MODEL)
    if source.adapter is None:
        return source.model
    if not path.startswith("run:"):
        return path
    run_dir, step = run_and_step(source.name.source)
    return str(step_folder(run_dir, step) if step else run_dir / INITIAL_ADAPTER)


def starting_player(config: Config) -> PlayerSpec:
    """The weights that `model.path` names, where they lie now."""
    path = config.model.path
    try:
        return player_spec(PlayerName.of_weights(path), config.model.sampling, Style())
    except BadInput as error:
        raise BadInput(f"model.path: {error}") from None


def reason_to_merge(config: Config, source: PlayerSpec) -> str | None:
    """Why the run needs these weights as a whole model of its own, if it does."""
    if config.backbone == "debug":
        return None
    if config.backbone == "trinity" or config.lora is None:
        return "Trinity starts only from whole weights"
    if source.adapter is None:
        return "it has no adapter"
    if is_in_a_run(source.model):
        return "its base exists only inside a run folder"
    return _misfit(source.adapter, config.lora)


def _refuse_to_round_away(base: str, adapter: Adapter) -> None:
    from mafia_workflow.engines.rounding import share_kept

    if (kept := share_kept(base, adapter)) < _LEAST_KEPT:
        raise BadInput(
            f"model.path: Trinity must merge this adapter into bfloat16 weights, which would keep only {kept:.0%} of "
            "what it learnt. Continue it with backbone: local, or raise algorithm.total_steps in its own run."
        )


def _misfit(adapter: Adapter, lora: Lora) -> str | None:
    """Why an adapter of the shape `lora` cannot hold this one."""
    try:
        matches = [_IN_A_LAYER.search(key) for key, _ in safetensors.deserialize(adapter.weights)]
    except safetensors.SafetensorError as error:
        raise BadInput(f"model.path: the adapter's weights cannot be read: {error}") from None
    layers = [int(match[1]) for match in matches if match]
    settings = json.loads(adapter.config)
    if not layers or len(layers) < len(matches):
        return "it adapts more than the linear maps of the decoder's layers"
    if settings.get("rank_pattern") or settings.get("alpha_pattern"):
        return "its modules differ in rank or alpha"
    depth = max(layers) - min(layers) + 1
    needs = []
    if lora.rank < adapter.rank:
        needs.append(f"lora.rank={adapter.rank}")
    if lora.top_layers and lora.top_layers < depth:
        needs.append(f"lora.top_layers={depth}")
    return f"training it further would need {' '.join(needs)}" if needs else None
