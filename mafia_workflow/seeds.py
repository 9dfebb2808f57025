"""The seed dataset: one `{"seed": n}` per line, and one game per seed."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mafia_workflow.errors import BadInput
from mafia_workflow.files import read_text, write_whole
from mafia_workflow.rules import chance, preset

# Held-out seeds start here, so that a training set of any allowed size stays clear of them.
EVAL_START = 1_000_000
MAX_SEEDS = EVAL_START
MAX_SEED = 2**63 - 1
MAX_FILE_BYTES = 256 * 2**20


class Row(NamedTuple):
    """A line of a seed file. `preset` and `rules` are read only under `dataset.rules_by_row`."""

    seed: int
    line: int
    preset: str | None
    rules: dict[str, Any]


def write_seeds(directory: Path, split: str, count: int, presets: Sequence[str] = ()) -> Path:
    """Write one split's seed file. With presets, each seed has a row for each."""
    if not 1 <= count <= MAX_SEEDS:
        raise BadInput(f"--num_seeds must be from 1 to {MAX_SEEDS}, not {count}.")
    for name in presets:
        preset(name)
    start = EVAL_START if split == "eval" else 0
    path = directory / f"{split}.jsonl"
    if path.is_file() and not _is_ours(read_text(path, MAX_FILE_BYTES), start):
        raise BadInput(f"{path} holds seeds of your own, so it is kept. Move it, or choose another --output_dir.")
    write_whole(path, _counted_from(start, count, list(dict.fromkeys(presets))))
    return path


def _counted_from(start: int, count: int, presets: Sequence[str]) -> str:
    tails = [f', "preset": "{name}"' for name in presets] or [""]
    return "".join(f'{{"seed": {seed}{tail}}}\n' for seed in range(start, start + count) for tail in tails)


def _is_ours(text: str, start: int) -> bool:
    presets = re.findall(rf'"seed": {start}, "preset": "(\w+)"', text)
    return text == _counted_from(start, text.count("\n") // max(1, len(presets)), presets)


def read_rows(path: Path, rules_by_row: bool) -> tuple[list[Row], set[str]]:
    """Read a seed file's rows, and the names of its ignored fields. A seed may repeat only under `rules_by_row`."""
    if not path.exists():
        raise BadInput(f"{path}: no such seed file. `mafia prepare-data` writes the default ones.")
    known = {"seed", "preset", "rules"} if rules_by_row else {"seed"}
    rows: list[Row] = []
    ignored: set[str] = set()
    lines: dict[int, int] = {}
    for number, line in enumerate(read_text(path, MAX_FILE_BYTES).split("\n"), 1):
        # Files joined with `cat` carry a byte-order mark at each seam.
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            fields = _fields_of(line)
            seed = _seed_of(fields)
            rows.append(Row(seed, number, *(_rules_of(fields) if rules_by_row else (None, {}))))
        except ValueError as error:
            raise BadInput(f"{path}, line {number}: {error}") from None
        names = {key for key, _ in fields}
        if seed in lines and not rules_by_row:
            hint = " For other rules, set dataset.rules_by_row: true." if names & {"preset", "rules"} else ""
            raise BadInput(f"{path}, line {number}: seed {seed} is already on line {lines[seed]}.{hint}")
        lines[seed] = number
        ignored |= names - known
    if not rows:
        raise BadInput(f"{path}: the file holds no seeds.")
    return rows, ignored


class _Fields(list[tuple[str, Any]]):
    """A JSON object with its repeated keys kept."""


def _fields_of(line: str) -> _Fields:
    try:
        row = json.loads(line, object_pairs_hook=lambda pairs: _Fields((k.strip().lower(), v) for k, v in pairs))
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, _Fields):
        raise ValueError(f'expected one JSON object such as {{"seed": 7}}, found {line[:60]!r}.')
    return row


def _field(fields: _Fields, name: str) -> Any:
    values = [value for key, value in fields if key == name]
    if len(values) > 1:
        raise ValueError(f"the key '{name}' is repeated.")
    return values[0] if values else None


def _rules_of(fields: _Fields) -> tuple[str | None, dict[str, Any]]:
    """A row's preset and rules. A null counts as left out, as in a file that was written from a table."""
    name, changes = _field(fields, "preset"), _field(fields, "rules")
    if not isinstance(name, str | None):
        raise ValueError(f"preset: must be a name such as mafia6, not {str(name)[:40]!r}.")
    if not isinstance(changes, _Fields | None):
        raise ValueError(f'rules: must be an object such as {{"players": 7}}, not {str(changes)[:40]!r}.')
    rules = {key: _field(changes, key) for key, value in changes if value is not None} if changes else {}
    return name and name.strip().lower(), rules


def _seed_of(fields: _Fields) -> int:
    if not any(key == "seed" for key, _ in fields):
        raise ValueError("there is no key 'seed'.")
    given = value = _field(fields, "seed")
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,19}\s*", value):
        value = int(value)
    # Past 2**53 a float no longer says which whole number was meant.
    if isinstance(value, float) and value.is_integer() and value < 2**53:
        value = int(value)
    if type(value) is not int or not 0 <= value <= MAX_SEED:
        raise ValueError(f"a seed is a whole number from 0 to {MAX_SEED}, not {str(given)[:40]!r}.")
    return value


def seed_range(text: str) -> range:
    """Read `A:B`, which leaves B out, or one seed."""
    match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?::\s*([0-9]{1,18})\s*)?", text)
    if not match:
        raise BadInput(f"--seeds takes A:B with whole numbers from 0 up, such as 0:100, not {text!r}.")
    seeds = range(int(match[1]), int(match[2]) if match[2] else int(match[1]) + 1)
    if not seeds:
        raise BadInput(f"--seeds {text} holds no seeds: B is left out, so it must be above A.")
    return seeds


def game_seed(row_seed: int, epoch: int) -> int:
    """The seed of a row's game. Later epochs deal new games, or a model could memorise the roles."""
    return row_seed if epoch == 0 else chance.number(row_seed, "epoch", epoch)


def step_places(rows: int, step: int, batch_size: int) -> list[tuple[int, int]]:
    """The epoch and the row of each of a step's groups. Steps count from 1, and rows are taken in file order."""
    return [divmod(index, rows) for index in range((step - 1) * batch_size, step * batch_size)]
