"""Every measure counts things in each finished game. Its figures are then functions of those counts."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from mafia_workflow.rules import Side
from mafia_workflow.workflow.traces.trace import Trace

# By name. A name that is absent counts as 0. A void game has no counts.
Counts = Mapping[str, float]
# The counts of a game, for the side whose result it is.
Measure = Callable[[Trace, Side], Counts]


def totals(games: Iterable[Counts]) -> Counter[str]:
    total: Counter[str] = Counter()
    for counts in games:
        total.update(counts)
    return total


def share(total: Counts, part: str, whole: str) -> float | None:
    return total.get(part, 0) / total[whole] if total.get(whole) else None


def under(prefix: str, counts: Counts) -> dict[str, float]:
    """The counts whose names begin with `prefix/`, by the rest of their names."""
    return {name.removeprefix(f"{prefix}/"): count for name, count in counts.items() if name.startswith(f"{prefix}/")}
