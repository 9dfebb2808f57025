"""The trace format: one JSON line per game, described in docs/formats.md."""

import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from mafia_workflow.errors import BadInput
from mafia_workflow.models.backend import Message
from mafia_workflow.players.player import Call
from mafia_workflow.rules import Action, Game, Move, Role, Rules, replay
from mafia_workflow.rules.settings import RULES_VERSION
from mafia_workflow.workflow.episode import Decision, Episode
from mafia_workflow.workflow.reward import rewards
from mafia_workflow.workflow.trace_shape import flaw

log = logging.getLogger(__name__)

TRACE_FORMAT = "mafia-trace"
TRACE_VERSION = 1

MAX_LINE_BYTES = 256 * 2**20
_OPENING = b'{"format":"mafia-trace"'

Trace = dict[str, Any]


def trace_of(episode: Episode) -> Trace:
    match, game = episode.match, episode.game
    return {
        "format": TRACE_FORMAT,
        "version": TRACE_VERSION,
        "seed": match.seed,
        "context": dict(match.context),
        "stop": episode.stop,
        "outcome": game.outcome,
        "outage": episode.outage,
        "rewards": rewards(episode),
        "rules_version": RULES_VERSION,
        "rules": {field.name: getattr(match.rules, field.name) for field in fields(Rules)},
        "seats": [
            {
                "name": name,
                "role": role,
                "player": match.player(name, role).label,
                "trainable": role in match.trainable,
            }
            for name, role in game.roles.items()
        ],
        "ties": game.ties,
        "orders": game.orders,
        "events": [event.to_json() for event in game.events],
        "decisions": [_decision(decision) for decision in episode.decisions],
    }


def _decision(decision: Decision) -> dict[str, Any]:
    return {
        "player": decision.player,
        "ask": decision.ask,
        "at": decision.at,
        "action": decision.action and decision.action.to_json(),
        "ruling": decision.ruling,
        "mistake": decision.mistake,
        "call": decision.call and _call(decision.call),
    }


def _call(call: Call) -> dict[str, Any]:
    completion = call.completion
    masks = completion.tokens and completion.tokens.allowed
    details = {
        "labels": call.labels,
        "chances": completion.chances,
        "tokens": completion.pieces,
        "forced": [at for at, allowed in enumerate(masks or ()) if len(allowed) == 1],
    }
    return {
        "kept": call.kept,
        "prompt": call.added,
        "reply": completion.text,
        "reasoning": completion.reasoning,
        "cut_off": completion.cut_off,
        "prompt_tokens": completion.prompt_tokens,
        "reply_tokens": completion.reply_tokens,
        "logprob": round(sum(completion.tokens.logprobs), 5) if completion.tokens else None,
        **{name: detail for name, detail in details.items() if detail},
    }


def append_traces(path: Path, traces: Iterable[Trace]) -> None:
    lines = "".join(json.dumps(trace, ensure_ascii=False, separators=(",", ":")) + "\n" for trace in traces)
    # A lone surrogate becomes its JSON escape.
    with path.open("ab") as file:
        file.write(lines.encode("utf-8", errors="backslashreplace"))


def read_traces(path: str | Path) -> Iterator[Trace]:
    """Each game of a trace file. A last line that a crash cut short is skipped, with a notice."""
    for number, line in enumerate(lines_of(path), 1):
        if line.strip():
            if trace := parse_trace(line, f"{path}, line {number}"):
                yield trace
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
    """None for a last line that was cut short."""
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
    moves = (
        Move(d["player"], Action.from_json(d["action"]) if d["action"] else None, d["mistake"])
        for d in trace["decisions"]
    )
    return replay(Rules(**trace["rules"]), roles_of(trace), moves, trace["ties"], trace["orders"])
