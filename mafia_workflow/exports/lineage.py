"""Where a model's weights came from: the published model, and each run that has trained them since."""

import json
from pathlib import Path
from typing import NamedTuple

from mafia_workflow.checkpoint_format import is_checkpoint, step_of
from mafia_workflow.config import Config, parse_config
from mafia_workflow.engines.model_identity import hub_name
from mafia_workflow.players.scripted.delegation import who_decides
from mafia_workflow.workflow.specs import run_and_step
from mafia_workflow.workflow.starting_weights import INITIAL_MODEL, adapter_in, is_adapter_folder, step_zero

# It lies beside the weights, in an export and in a run's copy of the weights that it continued from.
_FILE = "lineage.json"
_VERSION = 1


class Lineage(NamedTuple):
    # A name on the Hub, or a folder's last name.
    base: str
    is_on_the_hub: bool
    # What each run did, oldest first.
    stages: tuple[str, ...] = ()

    def then(self, stage: str) -> "Lineage":
        return self._replace(stages=(*self.stages, stage))

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps({"version": _VERSION, **self._asdict()}, indent=2) + "\n")


def lineage_of(player: str) -> Lineage:
    """The lineage of `run:RUN_DIR@STEP`, or of a model's name or folder."""
    if player.startswith("run:"):
        run_dir, step = run_and_step(player.removeprefix("run:"))
        config = parse_config(run_dir / "config.yaml")
        start = lineage_of(step_zero(run_dir))
        return start.then(_stage(config, step)) if step else start
    folder = Path(player.removeprefix("hf:")).expanduser()
    if (folder / _FILE).is_file():
        stored = json.loads((folder / _FILE).read_bytes())
        return Lineage(stored["base"], stored["is_on_the_hub"], tuple(stored["stages"]))
    run_dir = folder.resolve().parent.parent
    if is_checkpoint(folder) and folder.name.startswith("step-") and (run_dir / "config.yaml").is_file():
        return lineage_of(f"run:{run_dir}@{step_of(folder)}")
    if is_adapter_folder(str(folder)):
        base, _ = adapter_in(str(folder))
        return lineage_of(base).then(f"The adapter `{folder.name}`, whose training is not recorded.")
    if folder.name == INITIAL_MODEL:
        return Lineage("a model that was not recorded", False, ("An earlier run, which was not recorded.",))
    name = hub_name(folder) or player.removeprefix("hf:")
    return Lineage(last_name(name), is_on_the_hub=last_name(name) == name)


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
