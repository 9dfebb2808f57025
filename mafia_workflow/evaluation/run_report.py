"""A run's report: its rows as report.jsonl keeps them, and the held-out figures that they make."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mafia_workflow import migrations
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.measures.talk import commonest_speeches
from mafia_workflow.evaluation.report import HELD_OUT_MEASURES, Row, change_between, lowest
from mafia_workflow.rules import Side
from mafia_workflow.workflow.lineup import Purpose
from mafia_workflow.workflow.player_names import AUXILIARY
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.traces.trace import Link, Trace, game_id, lines_of, parse_trace

REPORT = "report.jsonl"
# A few games of each probe, which its row links to.
PROBE_GAMES = "probe_games.jsonl"
_VERSION = 1


def line_of(row: Row) -> str:
    return json.dumps({"version": _VERSION, **row.to_json()}, separators=(",", ":")) + "\n"


def read_rows(folder: Path) -> Sequence[Row]:
    """Each row of a run. One that was played again replaces the earlier."""
    # These are written after each row, so the run is read again only then.
    files = [path.stat() for path in (folder / REPORT, folder / "held_out.json") if path.exists()]
    return _read_rows(folder.resolve(), tuple((file.st_size, file.st_mtime_ns) for file in files))


@lru_cache(maxsize=64)
def _read_rows(folder: Path, _written: object) -> tuple[Row, ...]:
    return tuple({row.key: row for row in rows_as_written(folder)}.values())


def rows_as_written(folder: Path) -> Iterator[Row]:
    return _stored_rows(folder / REPORT) if (folder / REPORT).exists() else _rows_from_games(folder)


def _stored_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(lines_of(path), 1):
        if not line.endswith(b"\n"):
            return  # The run is in the middle of this line, or was killed there.
        try:
            stored = json.loads(line)
            if stored["version"] > _VERSION:
                raise BadInput(f"{path}: format {stored['version']} is newer than this release reads.")
            yield Row.from_json(stored)
        except BadInput:
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            raise BadInput(f"{path}, line {number}: this is not a row of a report.") from None


def _rows_from_games(folder: Path) -> Iterator[Row]:
    """For a run with no report.jsonl, which has all its held-out games among its others."""
    path, figures = folder / "games.jsonl", folder / "held_out.json"
    by_row: dict[tuple[str, Side, int], list[tuple[Trace, Link]]] = defaultdict(list)
    offset = 0
    for number, line in enumerate(lines_of(path) if path.exists() else (), 1):
        trace = parse_trace(line, f"{path}, line {number}") if b'"eval"' in line[:256] else None
        if trace and (context := trace["context"]).get("phase") == RunPhase.EVAL:
            key = context.get("opponent", AUXILIARY), Side(context["side"]), context["step"]
            by_row[key].append((trace, Link(game_id(line), offset)))
        offset += len(line)
    judges = migrations.held_out_judges(figures.read_bytes() if figures.exists() else b"")
    for (name, side, step), games in by_row.items():
        traces, links = zip(*games, strict=True)
        row = Row(Purpose.HELD_OUT, name, side, step, speeches=commonest_speeches(traces, links))
        kept = {"judges": judges[step]} if name == AUXILIARY and judges.get(step) else {}
        yield replace(row.counting(traces, HELD_OUT_MEASURES), stored_figures=kept)


def curves(rows: Sequence[Row]) -> dict[Side, list[Row]]:
    """Each trained side's held-out rows against the auxiliary, by step."""
    usual = [row for row in rows if (row.purpose, row.name) == (Purpose.HELD_OUT, AUXILIARY)]
    by_side = {side: sorted((row for row in usual if row.side is side), key=lambda row: row.step) for side in Side}
    return {side: curve for side, curve in by_side.items() if curve}


def held_out_summary(rows: Sequence[Row]) -> dict[str, Any]:
    """What held_out.json and summary.json say. A change is from the first evaluation to the last."""
    by_side = curves(rows)
    changes = {side: change_between(curve[0], curve[-1]) for side, curve in by_side.items()}
    no_games = Row(Purpose.HELD_OUT, AUXILIARY, Side.TOWN)
    headline = change_between(no_games, no_games)
    if len(changes) == 1:
        (headline,) = changes.values()
    elif changes:
        # One side's win is the other's loss, so their games are never pooled.
        headline["verdict"] = " ".join(f"As {side.title()}, {change['verdict']}" for side, change in changes.items())
        headline["games"] = max(change["games"] for change in changes.values())
    evaluated = sorted((row for curve in by_side.values() for row in curve), key=lambda row: row.step)
    return headline | {
        "evaluations": [_evaluation(row, rows) for row in evaluated],
        "controls": [
            {"player": row.name, "side": row.side} | row.figures() for row in rows if row.purpose is Purpose.CONTROL
        ],
        "tables": [
            {"table": table, "side": side} | change_between(curve[0], last)
            for side, curve in by_side.items()
            for table, last in curve[-1].by_table().items()
        ],
        "sides": [{"side": side} | change for side, change in changes.items()],
    }


def _evaluation(usual: Row, rows: Sequence[Row]) -> dict[str, Any]:
    alike = (row for row in rows if (row.purpose, row.side, row.step) == (usual.purpose, usual.side, usual.step))
    results = [{"side": row.side, "opponent": row.name} | row.results() for row in alike]
    figures = {"step": usual.step, "side": usual.side} | usual.figures()
    return figures | {"opponents": results, "worst": lowest(results, of_each="side")}


def of_side(metrics: Mapping[str, Any], name: str, side: Side) -> float | None:
    """A side's `win_rate` or `reward` in a line of metrics.jsonl. In self-play, each side has its own."""
    return metrics.get(f"side_{name}/{side}", metrics.get(name))
