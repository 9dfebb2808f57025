"""A trace file as datasets of games, found without reading each game in full, and kept up with as it grows."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Role, Rules, Ruling, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.traces.trace import TRACE_FORMAT, TRACE_VERSION, Trace, game_id, lines_of, parse_trace

# As we write a trace, all that a row needs comes before this. Inside a JSON string, its quotes would be escaped.
_END_OF_HEAD = b',"ties":'
_WARNED = Ruling.WARNED.encode()
_RULED_WARNED = re.compile(rb'"ruling": ?"%b"' % _WARNED)
ALL_SEEING = "*"
WARM_START = "warm start"
PROBES = "probes"
_SIDES = {role.value: role.side for role in Role}


class Company(NamedTuple):
    """When a run's game was played, and with whom. Each is empty where it does not apply."""

    step: str
    opponent: str
    partner: str


class Row(NamedTuple):
    seed: str  # As text, because a browser rounds whole numbers past 2**53.
    result: str
    illegal: bool
    note: str
    # It follows from the game's content, so a link still finds it in a longer file or in an export.
    id: str
    # The same for games under the same rules.
    rules: str
    company: Company
    line: int
    offset: int


@dataclass
class Dataset:
    name: str
    rows: list[Row] = field(default_factory=list)
    _copies: Counter[str] = field(default_factory=Counter)

    def add(self, row: Row) -> None:
        """A game that comes twice gets a second id."""
        self._copies[row.id] += 1
        copies = self._copies[row.id]
        self.rows.append(row if copies == 1 else row._replace(id=f"{row.id}-{copies}"))


class TraceFile:
    """The games from byte `start` on, and those before it whose lines begin at the offsets in `earlier`."""

    def __init__(self, path: Path, start: int = 0, earlier: Collection[int] = ()) -> None:
        self.path, self._start = path, start
        self.is_whole = start == 0
        self._earlier = sorted({offset for offset in earlier if offset < start})
        self._forget()
        self.refresh()

    def _forget(self) -> None:
        self.datasets: dict[str, Dataset] = {}
        self.notice: str | None = None
        self._read, self._lines, self._last = self._start, 0, b""
        for offset in self._earlier:
            self._add(next(lines_of(self.path, offset)), offset)

    def refresh(self) -> None:
        # A run that resumes cuts its file back, and writes on from there.
        if self._last and next(lines_of(self.path, self._read - len(self._last)), b"") != self._last:
            self._forget()
        self.notice = None
        for line in lines_of(self.path, self._read):
            if line.strip() and not self._add(line, self._read):
                self.notice = f"The last line of {self.path.name} is cut short, so that game is left out."
                return
            self._read, self._lines, self._last = self._read + len(line), self._lines + 1, line

    def _add(self, line: bytes, offset: int) -> bool:
        """Put a game in its dataset. Returns False for a torn last line."""
        entry = self._entry(line, offset)
        if entry:
            name, row = entry
            self.datasets.setdefault(name, Dataset(name)).add(row)
        return entry is not None

    def _entry(self, line: bytes, offset: int) -> tuple[str, Row] | None:
        """A game's dataset and row, or None for a torn last line."""
        illegal = _WARNED in line and bool(_RULED_WARNED.search(line))
        place = game_id(line), self._lines + 1, offset
        if self.datasets and line.endswith(b"}\n") and (end := line.find(_END_OF_HEAD)) > 0:
            try:
                head = json.loads(line[:end] + b"}")
                if (head["format"], head["version"]) == (TRACE_FORMAT, TRACE_VERSION):
                    return _dataset_name(head), _row(head, illegal, *place)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                pass  # The full reader says what is wrong.
        trace = parse_trace(line, f"{self.path}, line {self._lines + 1}")
        return None if trace is None else (_dataset_name(trace), _row(trace, illegal, *place))

    def game(self, row: Row) -> Trace:
        where = f"{self.path}, line {row.line}"
        if (trace := parse_trace(next(lines_of(self.path, row.offset), b""), where)) is None:
            raise BadInput(f"{where}: the game is no longer there.")
        return trace

    def matching(self, dataset: Dataset, text: str, perspective: str) -> Iterator[int]:
        """The places of the games in which a speech or a reply that the perspective knows holds this text."""
        wanted = text.lower()
        written = json.dumps(wanted, ensure_ascii=False)[1:-1]
        with self.path.open("rb") as file:
            for place, row in enumerate(dataset.rows):
                file.seek(row.offset)
                line = file.readline().decode(errors="replace")
                may_hold_it = written in line.lower() or "\\u" in line
                if may_hold_it and wanted in _words(json.loads(line), perspective).lower():
                    yield place


def newest_part(path: Path, size: int, earlier: Collection[int]) -> TraceFile:
    """The games in about the last `size` bytes, and at least one, with the games at the offsets in `earlier`."""
    end = path.stat().st_size
    while (start := end - size) > 0:
        if (start := start + len(next(lines_of(path, start)))) < end:
            return TraceFile(path, start, earlier)
        size *= 2
    return TraceFile(path)


def _words(trace: Trace, perspective: str) -> str:
    """`perspective` is a seat's name, `ALL_SEEING`, or anything else for the public."""
    knows_all = perspective == ALL_SEEING
    events = [each for each in trace["events"] if knows_all or perspective in each.get("audience", [perspective])]
    calls = [
        each["call"] for each in trace["decisions"] if each["call"] and (knows_all or each["player"] == perspective)
    ]
    return "\n".join([*(event.get("text", "") for event in events), *(call["reply"] for call in calls)])


def _dataset_name(head: dict[str, Any]) -> str:
    context = head["context"]
    if context.get("phase") == RunPhase.EVAL:
        against = f", against {context['opponent']}" if "opponent" in context else ""
        return f"held out, step {context.get('step')}, as {context.get('side')}{against}"
    if context.get("phase") == RunPhase.PROBE:
        return f"{PROBES}, as {context.get('side')}"
    if "arm" in context:
        return str(context["arm"]).replace("_", " ")
    if "phase" in context:
        return WARM_START if context["phase"] == RunPhase.WARM_START else "training"
    return _pairing(frozenset([(_SIDES[seat["role"]], seat["player"]) for seat in head["seats"]]))


@lru_cache(maxsize=256)
def _pairing(players: frozenset[tuple[Side, str]]) -> str:
    return " against ".join(" and ".join(sorted(name for own, name in players if own is side)) for side in Side)


def _row(head: dict[str, Any], illegal: bool, digest: str, line: int, offset: int) -> Row:
    context = head["context"]
    note = ", ".join(
        f"{key} {context[key]}" for key in ("step", "group", "rollout") if "group" in context and key in context
    )
    note = note or str(context.get("probe", ""))
    result = head["outcome"] if head["stop"] == Stop.FINISHED else head["stop"]
    company = _company(head)
    met = [f"against {company.opponent}", company.partner and f"with {company.partner}"]
    is_mixed = context.get("phase") in (RunPhase.TRAIN, RunPhase.PROBE) and company.opponent
    note = ", ".join(filter(None, [note, str(context.get("table", "")), *(met if is_mixed else ())]))
    note = f"sample {context['sample']}" if "sample" in context else note
    rules = _rules_digest(*head["rules"].items())
    return Row(str(head["seed"]), result, illegal, note, digest, rules, company, line, offset)


def _company(head: dict[str, Any]) -> Company:
    """A training game's context names its opponent and its partner. Other games show them only in their seats."""
    context = head["context"]
    step = str(context.get("step", ""))
    if "side" not in context:
        return Company(step, str(context.get("opponent", "")), str(context.get("partner", "")))
    others = [
        (_SIDES[seat["role"]] == context["side"], seat["player"]) for seat in head["seats"] if not seat["trainable"]
    ]
    opponents, partners = (sorted({name for is_own, name in others if is_own is wanted}) for wanted in (False, True))
    return Company(step, " and ".join(opponents), " and ".join(partners))


@lru_cache(maxsize=256)
def _rules_digest(*settings: tuple[str, Any]) -> str:
    """Through `Rules`, which fills in the settings that an older trace lacks."""
    return hashlib.sha256(repr(Rules(**dict(settings))).encode()).hexdigest()[:6]
