"""Where a model's weights came from: the published model, and each run that has trained them since."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from mafia_workflow.checkpoint_format import is_checkpoint, step_of
from mafia_workflow.config import Config, parse_config
from mafia_workflow.engines.model_identity import hub_name
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.players.scripted.delegation import who_decides
from mafia_workflow.workflow.lineup import roles_for_a_partner
from mafia_workflow.workflow.player_names import PlayerName, run_and_step
from mafia_workflow.workflow.starting_weights import (
    INITIAL_MODEL,
    adapter_in,
    is_adapter_folder,
    names_trained_weights,
    step_zero,
)

# It lies beside the weights, in an export and in a run's copy of the weights that it continued from.
_FILE = "lineage.json"
_VERSION = 1


class Lineage(NamedTuple):
    # A name on the Hub, or a folder's last name.
    base: str
    is_on_the_hub: bool
    # What each run did, oldest first.
    stages: tuple[str, ...] = ()
    # The scripts that those runs trained with, or None where that was not recorded.
    met: tuple[str, ...] | None = ()

    def then(self, stage: str, met: Collection[str] | None) -> "Lineage":
        all_met = None if met is None or self.met is None else tuple(sorted({*self.met, *met}))
        return self._replace(stages=(*self.stages, stage), met=all_met)

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps({"version": _VERSION, **self._asdict()}, indent=2) + "\n")


def lineage_of(player: PlayerName) -> Lineage:
    """The lineage of `run:RUN_DIR@STEP`, or of a model's name or folder."""
    if player.scheme == "run":
        run_dir, step = run_and_step(player.source)
        config = parse_config(run_dir / "config.yaml")
        start = lineage_of(PlayerName(step_zero(run_dir), "hf"))
        return start if step == 0 else start.then(_stage(config, step or config.last_step), _scripts_in(config))
    folder = Path(player.source).expanduser()
    if (folder / _FILE).is_file():
        stored = json.loads((folder / _FILE).read_bytes())
        met = tuple(stored["met"]) if stored.get("met") is not None else None if stored["stages"] else ()
        return Lineage(stored["base"], stored["is_on_the_hub"], tuple(stored["stages"]), met)
    run_dir = folder.resolve().parent.parent
    if is_checkpoint(folder) and folder.name.startswith("step-") and (run_dir / "config.yaml").is_file():
        return lineage_of(PlayerName(f"{run_dir}@{step_of(folder)}", "run"))
    if is_adapter_folder(str(folder)):
        base, _ = adapter_in(str(folder))
        stage = f"The adapter `{folder.name}`, whose training is not recorded."
        return lineage_of(PlayerName(base, "hf")).then(stage, met=None)
    if folder.name == INITIAL_MODEL:
        return Lineage("a model that was not recorded", False, ("An earlier run, which was not recorded.",), None)
    name = hub_name(folder) or player.source
    return Lineage(last_name(name), is_on_the_hub=last_name(name) == name)


def scripts_met(config: Config) -> tuple[str, ...] | None:
    """The scripts that a run trains with, and those that its starting weights did."""
    run_dir = Path(config.run_dir)
    has_begun = (run_dir / "config.yaml").is_file() and names_trained_weights(config.model.path)
    start = PlayerName(f"{run_dir}@0", "run") if has_begun else PlayerName.of_weights(config.model.path)
    return lineage_of(start).then("", _scripts_in(config)).met


def _scripts_in(config: Config) -> set[str]:
    """Every script that takes a seat in a run's training games: as an opponent, a partner, a teacher or a delegate."""
    mixes = [config.opponents.mix, *(stage.mix for stage in config.opponents.curriculum)]
    # Rows that bring their own rules may have a role for a partner, where the usual table has none.
    if roles_for_a_partner(config.trainable_roles) or config.dataset.rules_by_row:
        mixes.append(config.partners.mix)
    names = [name for mix in mixes for name, weight in mix.items() if weight]
    names += [config.auxiliary_model.path or "", *config.auxiliary_model.roles.values()]
    if config.warm_start:
        names += [*config.warm_start.control, config.warm_start.player or ""]
    if any(map(config.workflow_args.delegates, config.trainable_roles)):
        names += config.workflow_args.delegate
    return {player.source for player in map(PlayerName.parse, names) if player.word in CONTROLS}


def last_name(player: str) -> str:
    """A player's name for a card, which others will read. A folder or an endpoint keeps only its last name."""
    is_plain = player.count("/") <= 1 and not any(mark in player for mark in ":~") and not Path(player).exists()
    return player if is_plain else player.partition("@http")[0].rstrip("/").rpartition("/")[2]


def _stage(config: Config, step: int) -> str:
    arguments, algorithm = config.workflow_args, config.algorithm
    sides = " and ".join(side.title() for side in config.trainable_sides)
    sentences = [f"{step} steps of mafia-workflow, as {sides} in `{arguments.preset}`."]
    if config.warm_steps:
        sentences.append(f"The first {min(step, config.warm_steps)} were a supervised warm start.")
    if step > config.warm_steps:
        judges = [f"`{name.rpartition(':')[2]}`" for name, weight in config.reward.judges.items() if weight]
        if algorithm.policy_coefficient and judges:
            sentences.append(f"GRPO learnt from the reward {' and '.join(judges)}.")
        if algorithm.listening_coefficient:
            sentences.append("The listening loss supervised Town's votes with the true roles.")
    sentences.append(who_decides(arguments, config.trainable_roles))
    return " ".join(sentences)
