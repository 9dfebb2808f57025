"""`mafia prepare-data`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Split(StrEnum):
    TRAIN = "train"
    EVAL = "eval"


def prepare_data(
    num_seeds: Annotated[int, typer.Option("--num_seeds", "--num-seeds", help="Seeds in each file.")] = 300,
    output_dir: Annotated[Path, typer.Option("--output_dir", "--output-dir", help="Where to write.")] = Path("data"),
    split: Annotated[Split | None, typer.Option(case_sensitive=False, help="Write only this file.")] = None,
    preset: Annotated[
        list[str] | None, typer.Option(help="Give each seed a row for this preset. Repeat it for a mix of tables.")
    ] = None,
) -> None:
    """Write the seed files train.jsonl and eval.jsonl. Their seeds never overlap."""
    from mafia_workflow.seeds import write_seeds

    for name in [split] if split else Split:
        print(f"Wrote {num_seeds} seeds to {write_seeds(output_dir, name.value, num_seeds, preset or ())}")
    if preset:
        print("To play each row by its own preset, set dataset.rules_by_row=true.")
