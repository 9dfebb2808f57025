"""The seed dataset: one `{"seed": n}` per line, and one game per seed."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mafia_workflow.errors import BadInput
from mafia_workflow.files import read_text, write_whole
from mafia_workflow.rules import chance

# Held-out seeds start here, so that a training set of any allowed size stays clear of them.
EVAL_START = 1_000_000
MAX_SEEDS = EVAL_START
MAX_SEED = 2**63 - 1
MAX_FILE_BYTES = 256 * 2**20


def write_seeds(directory: Path, split: str, count: int) -> Path:
    if not 1 <= count <= MAX_SEEDS:
        raise BadInput(f"--num_seeds must be from 1 to {MAX_SEEDS}, not {count}.")
    start = EVAL_START if split == "eval" else 0
    path = directory / f"{split}.jsonl"
    if path.is_file() and (text := read_text(path, MAX_FILE_BYTES)) != _counted_from(start, text.count("\n")):
        raise BadInput(f"{path} holds seeds of your own, so it is kept. Move it, or choose another --output_dir.")
    write_whole(path, _counted_from(start, count))
    return path


def _counted_from(start: int, count: int) -> str:
    return "".join(f'{{"seed": {seed}}}\n' for seed in range(start, start + count))


def read_seeds(path: Path) -> list[int]:
    if not path.exists():
        raise BadInput(f"{path}: no such seed file. `mafia prepare-data` writes the default ones.")
    lines: dict[int, int] = {}
    for number, line in enumerate(read_text(path, MAX_FILE_BYTES).split("\n"), 1):
        # Files joined with `cat` carry a byte-order mark at each seam.
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            seed = _seed_of(line)
        except ValueError as error:
            raise BadInput(f"{path}, line {number}: {error}") from None
        if seed in lines:
            raise BadInput(f"{path}, line {number}: seed {seed} is already on line {lines[seed]}.")
        lines[seed] = number
    if not lines:
        raise BadInput(f"{path}: the file holds no seeds.")
    return list(lines)


class _Fields(list[tuple[str, Any]]):
    """A JSON object with its repeated keys kept."""


def _seed_of(line: str) -> int:
    try:
        row = json.loads(line, object_pairs_hook=_Fields)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, _Fields):
        raise ValueError(f'expected one JSON object such as {{"seed": 7}}, found {line[:60]!r}.')
    values = [value for key, value in row if key.strip().lower() == "seed"]
    if len(values) != 1:
        raise ValueError("the key 'seed' is repeated." if values else "there is no key 'seed'.")
    value = values[0]
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,19}\s*", value):
        value = int(value)
    # Past 2**53 a float no longer says which whole number was meant.
    if isinstance(value, float) and value.is_integer() and value < 2**53:
        value = int(value)
    if type(value) is not int or not 0 <= value <= MAX_SEED:
        raise ValueError(f"a seed is a whole number from 0 to {MAX_SEED}, not {str(values[0])[:40]!r}.")
    return value


def read_splits(train_path: Path, eval_path: Path) -> tuple[list[int], list[int]]:
    train, held_out = read_seeds(train_path), read_seeds(eval_path)
    if shared := sorted(set(train) & set(held_out)):
        raise BadInput(
            f"{train_path} and {eval_path} overlap in {len(shared)} seeds (the first is {shared[0]}). "
            "Held-out games must not be trained on."
        )
    return train, held_out


def seed_range(text: str) -> range:
    """`A:B`, which leaves B out, or one seed."""
    match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?::\s*([0-9]{1,18})\s*)?", text)
    if not match:
        raise BadInput(f"--seeds takes A:B with whole numbers from 0 up, such as 0:100, not {text!r}.")
    seeds = range(int(match[1]), int(match[2]) if match[2] else int(match[1]) + 1)
    if not seeds:
        raise BadInput(f"--seeds {text} holds no seeds: B is left out, so it must be above A.")
    return seeds


def game_seed(row_seed: int, epoch: int) -> int:
    """Later epochs deal new games, or names and speaking order would let a model memorise the roles."""
    return row_seed if epoch == 0 else chance.number(row_seed, "epoch", epoch)


def step_seeds(seeds: Sequence[int], step: int, batch_size: int) -> list[int]:
    """The game seeds of a step, counted from 1. Rows are taken in file order."""
    places = (divmod(index, len(seeds)) for index in range((step - 1) * batch_size, step * batch_size))
    return [game_seed(seeds[row], epoch) for epoch, row in places]
