"""The seeds that stored weights were trained on, so that a result on them is not taken for a held-out one."""

import json
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from mafia_workflow.config import parse_config
from mafia_workflow.errors import BadInput
from mafia_workflow.files import or_shipped, write_whole
from mafia_workflow.seeds import read_rows
from mafia_workflow.workflow.player_names import PlayerName, run_and_step
from mafia_workflow.workflow.starting_weights import INITIAL_ADAPTER, INITIAL_MODEL, run_that_holds

TRAINING_SEEDS = "training_seeds.json"
_VERSION = 1
_MOST_SEEDS = 10**8


def training_seeds(player: PlayerName) -> frozenset[int]:
    """Those of a run, a checkpoint or an export, and of all that it continued from. Any other player has none."""
    if player.scheme == "run":
        return _of_run(run_and_step(player.source)[0])
    if player.scheme != "hf":
        return frozenset()
    run_dir = run_that_holds(Path(player.source))
    return _of_run(run_dir) if run_dir else _recorded(Path(player.source).expanduser())


def write_training_seeds(folder: Path, seeds: Collection[int]) -> None:
    """Write them as ranges, each with its first seed and the one after its last."""
    ranges = []
    for _, neighbours in groupby(enumerate(sorted(seeds)), key=lambda pair: pair[1] - pair[0]):
        run = [seed for _, seed in neighbours]
        ranges.append([run[0], run[-1] + 1])
    write_whole(folder / TRAINING_SEEDS, json.dumps({"version": _VERSION, "ranges": ranges}) + "\n")


def _of_run(run_dir: Path) -> frozenset[int]:
    config = parse_config(run_dir / "config.yaml")
    seeds = _recorded(run_dir)
    if not seeds:
        # The run has yet to save them. Its seed file may be on another machine.
        with suppress(BadInput):
            rows, _ = read_rows(or_shipped(config.dataset.train), config.dataset.rules_by_row)
            seeds = frozenset(row.seed for row in rows)
    starts = Path(config.model.path), run_dir / INITIAL_ADAPTER, run_dir / INITIAL_MODEL
    return seeds.union(*map(_recorded, starts))


def _recorded(folder: Path) -> frozenset[int]:
    path = folder / TRAINING_SEEDS
    if not path.is_file():
        return frozenset()
    with suppress(ValueError, LookupError, TypeError, OverflowError):
        stored = json.loads(path.read_bytes())
        ranges = [range(first, end) for first, end in stored["ranges"]]
        if stored["version"] <= _VERSION and sum(map(len, ranges)) <= _MOST_SEEDS:
            return frozenset().union(*ranges)
    raise BadInput(f"{path} is damaged, or is newer than this release reads. Remove it to go on without it.")
