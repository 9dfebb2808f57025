"""The trace format: one JSON line per game, described in docs/formats.md."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from mafia_workflow.engines.chat import Message
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Action, Game, Move, Role, Rules, replay
from mafia_workflow.rules.settings import RULES_VERSION
from mafia_workflow.workflow.episode import Episode
from mafia_workflow.workflow.traces.trace_shape import flaw
from mafia_workflow.workflow.traces.trajectory import CallRecord, DecisionRecord, ModelSettings, Seat, Trajectory

log = logging.getLogger(__name__)

TRACE_FORMAT = "mafia-trace"
TRACE_VERSION = 1

MAX_LINE_BYTES = 256 * 2**20
_OPENING = b'{"format":"mafia-trace"'
_OPTIONAL_IN_A_CALL = ("labels", "chances", "tokens", "forced", "model")

Trace = dict[str, Any]


class Link(NamedTuple):
    """A stored game's id, and where its line begins in its file."""

    id: str
    offset: int


def trace_of(episode: Episode) -> Trace:
    return stored(Trajectory.of(episode))


def stored(trajectory: Trajectory) -> Trace:
    """The trace of a trajectory. It is a new object each time, so its holder may change it."""
    beliefs = [belief._asdict() | {"suspects": dict(belief.suspects)} for belief in trajectory.beliefs]
    return {
        "format": TRACE_FORMAT,
        "version": TRACE_VERSION,
        "seed": trajectory.seed,
        "context": dict(trajectory.context),
        "stop": trajectory.stop,
        "outcome": trajectory.outcome,
        "outage": trajectory.outage,
        "rewards": dict(trajectory.outcome_rewards),
        "rules_version": RULES_VERSION,
        "rules": {field.name: getattr(trajectory.rules, field.name) for field in fields(Rules)},
        "seats": list(map(_seat, trajectory.seats)),
        "ties": trajectory.ties,
        "orders": trajectory.orders,
        "events": [event.to_json() for event in trajectory.events],
        "decisions": [_decision(decision) for decision in trajectory.decisions],
        **({"beliefs": beliefs} if beliefs else {}),
        **({"models": list(map(_model, trajectory.models))} if trajectory.models else {}),
    }


def _seat(seat: Seat) -> dict[str, Any]:
    return {name: value for name, value in seat._asdict().items() if value is not None and name != "is_policy"}


def _model(settings: ModelSettings) -> dict[str, Any]:
    return {
        "roles": list(settings.roles),
        "style": settings.style.model_dump(mode="json"),
        "sampling": dict(settings.sampling),
    }


def _decision(decision: DecisionRecord) -> dict[str, Any]:
    action = decision.action and decision.action.to_json()
    written = decision._asdict() | {"action": action, "call": decision.call and _call(decision.call)}
    if decision.heard_at is None:
        del written["heard_at"]
    return written


def _call(call: CallRecord) -> dict[str, Any]:
    written = {name: value for name, value in call._asdict().items() if value or name not in _OPTIONAL_IN_A_CALL}
    return written | {"prompt": tuple(map(dict, call.prompt))}


def append_traces(path: Path, traces: Iterable[Trace]) -> list[Link]:
    links = []
    with path.open("ab") as file:
        for trace in traces:
            # A lone surrogate becomes its JSON escape.
            line = json.dumps(trace, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
            links.append(Link(game_id(line), file.tell() if file.seekable() else 0))
            file.write(line + b"\n")
    return links


def read_traces(path: str | Path) -> Iterator[Trace]:
    """Each game of a trace file. A last line that a crash cut short is skipped, with a notice."""
    return (trace for _, trace in traces_with_ids(path))


def game_id(line: bytes) -> str:
    """The id of a stored game. It follows from the content, so it is the same in any file that has the game."""
    return hashlib.sha256(line.strip()).hexdigest()[:12]


def traces_with_ids(path: str | Path) -> Iterator[tuple[str, Trace]]:
    for number, line in enumerate(lines_of(path), 1):
        if line.strip():
            if trace := parse_trace(line, f"{path}, line {number}"):
                yield game_id(line), trace
            else:
                log.warning("%s, line %d is cut short, so that game is left out.", path, number)


def lines_of(path: str | Path, start: int = 0) -> Iterator[bytes]:
    try:
        with Path(path).open("rb", buffering=2**20) as file:
            if start:
                file.seek(start)
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise BadInput(f"{path}: a line is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB.")
                yield line
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None


def parse_trace(line: bytes, where: str) -> Trace | None:
    """Read and check one line of a trace file. It gives None for a last line that was cut short."""
    try:
        trace = json.loads(line)
    except (ValueError, RecursionError):
        if not line.endswith(b"\n") and _OPENING.startswith(line.replace(b" ", b"")[: len(_OPENING)]):
            return None
        trace = None
    if not isinstance(trace, dict) or trace.get("format") != TRACE_FORMAT:
        raise BadInput(f"{where}: this is not a game trace.")
    if isinstance(version := trace.get("version"), int) and version > TRACE_VERSION:
        raise BadInput(f"{where}: trace format {version} is newer than this release reads.")
    if problem := flaw(trace) if version == TRACE_VERSION else "it has no format version":
        raise BadInput(f"{where}: the trace is damaged: {problem}.")
    return trace


def roles_of(trace: Trace) -> dict[str, Role]:
    return {seat["name"]: Role(seat["role"]) for seat in trace["seats"]}


def conversations(trace: Trace) -> Iterator[tuple[dict[str, Any], list[Message]]]:
    """Each decision that called a model, with the whole prompt that the model got."""
    chats: dict[str, list[Message]] = {}
    for decision in trace["decisions"]:
        if call := decision["call"]:
            prompt = [*chats.get(decision["player"], [])[: call["kept"]], *call["prompt"]]
            chats[decision["player"]] = [*prompt, {"role": "assistant", "content": call["reply"]}]
            yield decision, prompt


def replay_trace(trace: Trace) -> Game:
    """The game again, from its deal, moves and draws alone."""
    return replay(Rules(**trace["rules"]), roles_of(trace), moves_of(trace), trace["ties"], trace["orders"])


def moves_of(trace: Trace) -> list[Move]:
    return [
        Move(each["player"], Action.from_json(each["action"]) if each["action"] else None, each["mistake"])
        for each in trace["decisions"]
    ]
