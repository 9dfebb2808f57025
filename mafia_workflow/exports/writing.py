"""Rows from trace files, into one JSONL file."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mafia_workflow.exports.rows import Row
from mafia_workflow.exports.selection import Selection
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.traces.trace import Trace, traces_with_ids

log = logging.getLogger(__name__)

RowsOf = Callable[[str, Trace, Selection], Iterator[Row]]


def write_rows(sources: Sequence[Path], rows_of: RowsOf, selection: Selection, path: Path) -> int:
    """Returns how many there are."""
    phases: Counter[str | None] = Counter()
    games = (game for source in sources for game in traces_with_ids(source))
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in (row for game_id, trace in games for row in rows_of(game_id, trace, selection)):
            file.write(json.dumps(row, ensure_ascii=False) + "\n")
            phases[row["phase"]] += 1
    if phases[RunPhase.EVAL] and selection.phase is None:
        log.warning(
            "%d of these %d rows are from held-out games, and have the phase `eval`. Do not train on those. "
            "--phase picks one kind.",
            phases[RunPhase.EVAL],
            phases.total(),
        )
    return phases.total()
