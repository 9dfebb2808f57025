"""The names that models give the parts of a reply, and replies that come as a JSON or Python object."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

PRIVATE = (
    *("reasoning", "reason", "rationale", "thought", "thoughts", "think", "thinking", "analysis", "explanation"),
    *("strategy", "plan", "note", "notes", "monologue", "scratchpad", "reflection", "justification", "private"),
    *("chain of thought", "推理", "思考", "分析", "理由", "策略", "内心", "心理"),
)
ANSWER = ("answer", "回答", "答案")
SPEECH = ("say", "speech", "statement", "message", "发言")
CHOICE = ("vote", "target", "choice", "decision", "action", "kill", "check", "protect", "bid", "投票")

NO = re.compile(r"no|nope|false|none|null|nobody|no one|pass|skip|decline|abstain|wait|不|否|跳过|弃权", re.IGNORECASE)
YES = re.compile(r"yes|true|是", re.IGNORECASE)
SILENT = re.compile(
    r"(I( will|['’]ll)? )?(pass|wait|silence|silent|nothing|say nothing|stay silent)|我?(跳过|不抢话|不发言)",
    re.IGNORECASE,
)

# These are clear as keys of an object, but too common to trust as labels in prose.
_SAID_KEYS = (*ANSWER, *SPEECH, "text", "content", "response")
_NAMED_KEYS = (*CHOICE, "name", "player")
_FLAGS = ("overpower", "heal", "poison", "shoot")
_MOST_TRIES = 20


class Found(NamedTuple):
    fields: dict[str, Any]
    start: int
    end: int


def find_object(text: str) -> Found | None:
    """The last object in the text that has a field we know."""
    found, end = None, 0
    for brace in list(re.finditer(r"\{\s*[\"']", text))[:_MOST_TRIES]:
        if brace.start() >= end and (parsed := _parsed(text, brace.start())):
            fields, end = _flattened(parsed[0]), parsed[1]
            if fields.keys() & {*PRIVATE, *_SAID_KEYS, *_NAMED_KEYS, *_FLAGS}:
                found = Found(fields, brace.start(), end)
    return found


def _parsed(text: str, start: int) -> tuple[dict[Any, Any], int] | None:
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder(strict=False, parse_int=str).raw_decode(text, start)
    end = text.rfind("}") + 1
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value = ast.literal_eval(text[start:end])
        # `str` refuses a number of thousands of digits.
        if isinstance(value, dict) and str(value):
            return value, end
    return None


def _flattened(value: dict[Any, Any], depth: int = 3) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, inner in value.items():
        name = re.sub(r"^(final|public)[ _]", "", str(key).strip().lower())
        opens = isinstance(inner, dict) and depth and name in (*ANSWER, "action", "arguments", "parameters", "response")
        fields |= _flattened(inner, depth - 1) if opens else {name: inner}
    return fields


def as_text(fields: dict[str, Any], spoken: bool) -> str | None:
    """The answer as it would have been written in plain text. None if the object holds none."""
    words = {key: ", ".join(map(str, v)) if isinstance(v, list) else str(v) for key, v in fields.items()}
    action = (words.pop("action", "") or words.pop("potion", "")).strip()
    if action.lower() in _FLAGS:
        words.setdefault(action.lower(), "yes")
    flags = {key: words[key].strip() for key in _FLAGS if key in words}
    used = {key: value for key, value in flags.items() if value and not NO.fullmatch(value)}
    named = " or ".join(words[key] for key in _NAMED_KEYS if key in words)
    said = next((words[key] for key in _SAID_KEYS if isinstance(fields.get(key), str | int)), None)
    verbs = " and ".join(f"{key} {named if YES.fullmatch(value) else value}" for key, value in used.items())
    if not spoken:
        if flags or NO.fullmatch(action):
            return verbs or "no"
        # Beside an answer, `name` or `player` may be the one who gives it.
        return named if named and words.keys() & set(CHOICE) else said or named or action or None
    if "overpower" in used:
        return f"{verbs}: {said or ''}"
    return said if said is not None else "pass" if flags or NO.fullmatch(action) else None
