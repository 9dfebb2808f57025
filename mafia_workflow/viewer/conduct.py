"""What a run trained, whom it met, and what it says most often before and after.

All of it is read from the run's settings and held-out games, so it is there for a run of any release.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from mafia_workflow.config import Config
from mafia_workflow.evaluation.probes.results import with_roles_for_names
from mafia_workflow.players.scripted.delegation import who_decides
from mafia_workflow.rules import Ask, Role, Ruling
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.specs import AUXILIARY, PAST, SELF
from mafia_workflow.workflow.traces.trace import Trace, game_id, lines_of, parse_trace, roles_of

_COMMONEST = 3
_HELD_OUT_STEP = re.compile(rb'"context": ?\{"phase": ?"eval", ?"step": ?(\d+)')
_HEAD_BYTES = 256


class _HeldOutGame(NamedTuple):
    trace: Trace
    id: str
    # Where its line begins in the run's games.jsonl.
    offset: int


def conduct(folder: Path, config: Config, metrics: Sequence[dict[str, Any]], steps: Sequence[int]) -> dict[str, Any]:
    """`steps` are those that have held-out games."""
    names = _names_in_words(config)
    path, marker = folder / "games.jsonl", folder / "held_out.json"
    rivals: list[str] = []
    speeches: list[dict[str, Any]] = []
    if steps and path.exists() and marker.exists():
        rivals, speeches = _read(path, steps[0], steps[-1], marker.stat().st_mtime_ns)
    sides, cast = config.trainable_sides, config.game_rules.roles
    return {
        "sides": sides,
        "roles": [role for role in cast if role in config.trainable_roles],
        "untrained_roles": [role for role in cast if role.side in sides and role not in config.trainable_roles],
        "auxiliary": names[AUXILIARY],
        "held_out_opponents": [names.get(name, name) for name in rivals],
        "training_opponents": [names.get(name, name) for name in _met(metrics, "win_rate/")],
        "partners": [names.get(name, name) for name in _met(metrics, "partner_win_rate/")],
        "who_decides": who_decides(config.workflow_args, config.trainable_roles),
        "speeches": speeches,
    }


def _met(metrics: Sequence[dict[str, Any]], prefix: str) -> list[str]:
    """The players that a metric names, as `win_rate/town/bluff` names `bluff`."""
    return list(dict.fromkeys(key.split("/", 2)[2] for line in metrics for key in line if key.startswith(prefix)))


def _names_in_words(config: Config) -> dict[str, str]:
    frozen_copy = "a frozen copy of the starting model"
    return {
        AUXILIARY: config.auxiliary_model.path or frozen_copy,
        f"hf:{config.model.path}": frozen_copy,
        SELF: "itself",
        f"mimic:{SELF}": "its own mimic",
        f"impostor:{SELF}": "its own impostor",
        PAST: "its own earlier checkpoints",
    }


@lru_cache(maxsize=64)
def _read(path: Path, first: int, last: int, _evaluated_at: int) -> tuple[list[str], list[dict[str, Any]]]:
    """The other side's players, and the commonest speeches. The file is read again only after an evaluation."""
    when = {last: "after", first: "before"}
    rivals: dict[str, None] = {}
    # By role and step, and then by text: an example of each time that it was said.
    said: dict[tuple[Role, int], dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for trace, game, offset in _held_out_games(path, set(when)):
        context = trace["context"]
        far_seats = [seat for seat in trace["seats"] if Role(seat["role"]).side != context["side"]]
        rivals.update(dict.fromkeys(seat["player"] for seat in far_seats))
        for role, text, at in _turns_to_speak(trace):
            said[role, context["step"]][text].append({"id": game, "offset": offset, "at": at})
    speeches = []
    for (role, step), by_text in said.items():
        turns = sum(map(len, by_text.values()))
        about = {"side": role.side, "role": role, "when": when[step], "step": step, "turns": turns}
        about["silent_turns"] = len(by_text.get("", ()))
        for text in sorted(by_text, key=lambda text: -len(by_text[text]))[:_COMMONEST]:
            speeches.append(about | {"text": text, "share": len(by_text[text]) / turns, **by_text[text][0]})
    return list(rivals), speeches


def _held_out_games(path: Path, steps: set[int]) -> Iterator[_HeldOutGame]:
    """The finished games at these steps that the headline win rate counts."""
    offset = 0
    for number, line in enumerate(lines_of(path), 1):
        found = _HELD_OUT_STEP.search(line, 0, _HEAD_BYTES)
        trace = parse_trace(line, f"{path}, line {number}") if found and int(found[1]) in steps else None
        if trace and trace["stop"] == Stop.FINISHED and "opponent" not in trace["context"]:
            yield _HeldOutGame(trace, game_id(line), offset)
        offset += len(line)


def _turns_to_speak(trace: Trace) -> Iterator[tuple[Role, str, int]]:
    """Each of the trained model's turns to speak: its role, its words, and the place in the log. Silence is ""."""
    roles = roles_of(trace)
    trained = {seat["name"] for seat in trace["seats"] if seat["trainable"]}
    for decision in trace["decisions"]:
        speaker = decision["player"]
        is_the_models = speaker in trained and decision["call"]
        if is_the_models and decision["ask"] in (Ask.SPEECH, Ask.FLOOR) and decision["ruling"] != Ruling.WARNED:
            text = decision["action"].get("text", "") if decision["ruling"] == Ruling.ACCEPTED else ""
            yield roles[speaker], with_roles_for_names(text, speaker, roles), decision.get("heard_at", decision["at"])
