"""The first half of reading a reply: cut away everything private, and keep what is meant as the answer."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

_TAG = r"(?:think|thinking|thought|reasoning|analysis|scratchpad)"
_OPEN = re.compile(rf"<\s*{_TAG}(?:\s[^<>]*)?>|\[{_TAG}\]|<\|channel\|>analysis", re.IGNORECASE)
_CLOSE = re.compile(rf"<\s*/\s*{_TAG}\s*>|\[/{_TAG}\]|<\|channel\|>final<\|message\|>", re.IGNORECASE)

_PRIVATE = (
    "reasoning",
    "reason",
    "rationale",
    "thought",
    "thoughts",
    "think",
    "thinking",
    "analysis",
    "推理",
    "思考",
)
_SPEECH = (
    "answer",
    "say",
    "speech",
    "statement",
    "message",
    "text",
    "response",
    "action",
    "回答",
    "答案",
    "发言",
)
_CHOICE = (
    "vote",
    "target",
    "name",
    "player",
    "choice",
    "decision",
    "kill",
    "check",
    "protect",
    "bid",
    "投票",
)
_FLAGS = ("overpower", "heal", "poison", "shoot")
_DECORATION = r"[ \t>#*_\"'`\-]{0,12}"

NO = re.compile(r"no|nope|false|none|null|nobody|no one|pass|skip|decline|abstain|wait|不|否|跳过|弃权", re.IGNORECASE)
YES = re.compile(r"yes|true|是", re.IGNORECASE)


def _label(words: tuple[str, ...]) -> re.Pattern[str]:
    """`Word:` at the start of a line or sentence, or `Word` alone as a heading, however it is decorated."""
    word = rf"(?:(?:my|final|private|public|inner|internal)[ _]){{0,2}}(?:{'|'.join(words)})"
    start = r"(?:^|(?<=[.!?。！？{(\[])|(?<=,)(?=\s*[\"']))"
    colon = rf"{start}{_DECORATION}{word}[*_\"'`]*(?: \(\w+\))?[ \t]*[:：](?:\*\*|__)?"
    heading = rf"^[ \t]*(?:#+|\*\*)[ \t*]*{word}[ \t*]*$"
    return re.compile(f"{colon}|{heading}", re.IGNORECASE | re.MULTILINE)


# Our own two labels count anywhere, even with no full stop before them.
_PRIVATE_LABEL = re.compile(rf"{_label(_PRIVATE).pattern}|\breasoning[*_]*\s*[:：]|推理[:：]", re.I | re.M)
_OUR_LABEL = r"(?-i:\bAnswer)[*_]*:(?:\*\*)?|\bfinal answer(?: is)?\s*:|\bfinal answer is\b|<answer>|回答[:：]"
_SPEECH_LABEL = re.compile(f"{_label(_SPEECH).pattern}|{_OUR_LABEL}", re.I | re.M)
_ANSWER_LABEL = re.compile(f"{_label(_SPEECH + _CHOICE).pattern}|{_OUR_LABEL}", re.I | re.M)


class Statement(NamedTuple):
    text: str
    # Whether the reply marked this as its answer, with a label or a JSON field.
    marked: bool


def statement(reply: str, spoken: bool) -> Statement | None:
    """None if the reply holds reasoning and nothing else."""
    visible = _without_think_blocks(reply)
    had_reasoning = visible.strip() != reply.strip()
    visible = re.sub(r"```(?:[A-Za-z]*[ \t]*\n|json)?", "", visible)
    labels = list((_SPEECH_LABEL if spoken else _ANSWER_LABEL).finditer(visible))
    data = _json_object(visible)
    if data and not (labels and labels[-1].start() >= data.end):
        return _from_json(data.fields, spoken)
    text = visible[labels[-1].end() :].partition("</answer>")[0] if labels else visible
    if private := _PRIVATE_LABEL.search(text):
        text, had_reasoning = text[: private.start()], True
    if had_reasoning and not labels and not re.search(r"\w", text):
        return None
    return Statement(text.strip(), bool(labels))


def _without_think_blocks(reply: str) -> str:
    """An unclosed block runs to the end. A close with no opening means the template opened it."""
    closes = list(_CLOSE.finditer(reply))
    before = ""
    if closes:
        opened = _OPEN.search(reply, 0, closes[0].start())
        before, reply = reply[: opened.start()] if opened else "", reply[closes[-1].end() :]
    after = _OPEN.split(reply, maxsplit=1)[0]
    return after if after.strip() else before


class _Json(NamedTuple):
    fields: dict[str, Any]
    end: int


def _json_object(text: str) -> _Json | None:
    """The last JSON object that has a field we know."""
    found, end = None, 0
    for brace in list(re.finditer(r"\{\s*\"", text))[:50]:
        with suppress(ValueError, RecursionError):
            if brace.start() >= end:
                value, end = json.JSONDecoder(strict=False).raw_decode(text, brace.start())
                fields = _flattened(value)
                if fields.keys() & {*_PRIVATE, *_SPEECH, *_CHOICE, *_FLAGS}:
                    found = _Json(fields, end)
    return found


def _flattened(value: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, inner in value.items():
        key = re.sub(r"^(final|public|private)[ _]", "", key.strip().lower())
        fields |= _flattened(inner) if isinstance(inner, dict) and key not in _PRIVATE else {key: inner}
    return fields


def _from_json(fields: dict[str, Any], spoken: bool) -> Statement | None:
    """The answer as it would have been written in plain text."""
    words = {key: ", ".join(map(str, v)) if isinstance(v, list) else str(v) for key, v in fields.items()}
    action = words.pop("action", "").strip().lower()
    if action in _FLAGS:
        words.setdefault(action, "yes")
    flags = {key: words[key].strip() for key in _FLAGS if key in words}
    used = {key: value for key, value in flags.items() if value and not NO.fullmatch(value)}
    named = " or ".join(words[key] for key in _CHOICE if key in words)
    said = next((words[key] for key in _SPEECH if key in words and fields[key] is not None), None)
    verbs = " and ".join(f"{key} {named if YES.fullmatch(value) else value}" for key, value in used.items())
    if spoken and "overpower" in used:
        text: str | None = f"{verbs}: {said or ''}"
    elif spoken:
        text = said if said is not None else "pass" if flags or NO.fullmatch(action) else None
    else:
        text = verbs if used else "no" if flags else named or said or action or None
    if text is None:
        return None
    return Statement(_PRIVATE_LABEL.split(text, maxsplit=1)[0].strip(), True)
