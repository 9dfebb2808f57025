"""The first half of reading a reply: cut away everything private, and keep what is meant as the answer.

Where a reply could be read two ways, this keeps less. A lost sentence costs a little, and a leaked role
costs the game.
"""

import re
from typing import NamedTuple

from mafia_workflow.players.fields import ANSWER, CHOICE, PRIVATE, SPEECH, as_text, find_object

_TAG = r"(?:\w+:)?(?:think|thinking|thoughts?|reason|reasoning|analysis|scratchpad|思考|推理)"
_OPEN = re.compile(
    rf"[<◁‹]\s*{_TAG}(?:\s[^<>]{{0,80}})?[>▷›]|\[{_TAG}\](?=.*\[/)|\[THINK\]|<\|begin_of_thought\|>"
    r"|<\|channel\|>analysis|\A(?-i:analysis(?=[A-Z]))",
    re.IGNORECASE | re.DOTALL,
)
_CLOSE = re.compile(
    rf"[<◁‹]\s*/\s*{_TAG}\s*[>▷›]|\[/{_TAG}\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|assistantfinal",
    re.IGNORECASE,
)

_LINE = r"^[ \t>#*_`]{0,12}"
_SENTENCE = r"(?:^|(?<=[.!?。！？{(（\[]))[ \t>#*_`\-]{0,12}"


def _label(start: str, words: tuple[str, ...], owners: str, more: str = "") -> re.Pattern[str]:
    """`Word:` at the given start. On a line's own, also `Word -`, `【Word】`, and `Word` as a heading."""
    word = rf"(?:(?:{owners})[ _]?){{0,2}}(?:{'|'.join(words)})(?:[ _](?:process|steps?)|过程)?"
    colon = rf"{start}{word}[*_`]{{0,3}}(?: ?[(（][^()\n]{{0,40}}[)）])?[*_`]{{0,3}}[ \t]?[:：](?:\*\*|__)?"
    alone = rf"{_LINE}(?:{word}[*_]{{0,3}}(?: [-–—] |[ \t]*\n)|[【\[]{word}[】\]][:：]?)"
    return re.compile(f"{colon}|{alone}{more}", re.IGNORECASE | re.MULTILINE)


# Our own two labels count anywhere, unless the reply is only quoting them.
_PRIVATE = _label(_SENTENCE, PRIVATE, "my|private|inner|internal|我的", r"|(?-i:\bReasoning)[*_]{0,3}:")
_ANSWER = _label(
    _SENTENCE,
    ANSWER,
    "my|final|最终|我的",
    r"|(?<![\"'“‘`])(?:(?-i:\bAnswer)[*_]{0,3}:(?:\*\*)?|回答[:：])"
    r"|\bfinal answer(?: is)? ?:|\bfinal answer is\b|<answer>",
)
# Other labels are trusted only at the start of a line, since reasoning is full of them.
_SPEECH = _label(_LINE, SPEECH, "final|public")
_CHOICE = _label(_LINE, SPEECH + CHOICE, "my|final")
# Inside a marked answer, "my reasoning:" is part of what the player says.
_ASIDE = _label(_SENTENCE, PRIVATE, "private|inner|internal", r"|(?-i:\bReasoning)[*_]{0,3}:")


class Statement(NamedTuple):
    text: str
    # Whether the reply gave this under `Answer:`, or in a whole JSON object.
    marked: bool


def statement(reply: str, spoken: bool) -> Statement | None:
    """None if the reply holds reasoning and no answer."""
    visible = _without_think_blocks(reply)
    thought = visible.strip() != reply.strip()
    visible = re.sub(r"```(?:[A-Za-z]*[ \t]*\n|json)?", "", visible)
    data = find_object(visible)
    labels = [label for label in _ANSWER.finditer(visible) if not data or not data.start < label.end() <= data.end]
    if labels:
        return _section(visible[labels[-1].end() :], spoken, marked=True)
    if data and not _PRIVATE.search(visible[: data.start].rpartition("\n")[2]):
        return _from_fields(as_text(data.fields, spoken))
    if labels := list((_SPEECH if spoken else _CHOICE).finditer(visible)):
        return _section(visible[labels[-1].end() :], spoken, marked=False)
    if private := _PRIVATE.search(visible):
        visible, thought = visible[: private.start()], True
    # Fields that we could not read may be private ones.
    if (spoken and re.search(r"\{\s*[\"']", visible)) or (thought and not re.search(r"\w", visible)):
        return None
    return Statement(visible.strip(), False)


def _section(text: str, spoken: bool, marked: bool) -> Statement | None:
    """What follows a label: one line, one quotation or one JSON object."""
    first_line, _, rest = text.partition("\n")
    if not first_line.strip() and _PRIVATE.match(rest.lstrip()):
        return Statement("", marked)
    text = text.lstrip().partition("</answer>")[0]
    if text.startswith("{") and (data := find_object(text)):
        return _from_fields(as_text(data.fields, spoken))
    quotation = re.match(r'"[^"]*\n[^"]*"|“[^”]*\n[^”]*”', text)
    return Statement(_before_aside(quotation[0] if quotation else text.partition("\n")[0]), marked)


def _from_fields(text: str | None) -> Statement | None:
    return None if text is None else Statement(_before_aside(text), True)


def _before_aside(text: str) -> str:
    aside = _ASIDE.search(text)
    return (text[: aside.start()].rstrip("(（[ ") if aside else text).strip()


def _without_think_blocks(reply: str) -> str:
    """An unclosed block runs to the end. A close with no opening means the template opened it."""
    closes = list(_CLOSE.finditer(reply))
    before = ""
    if closes:
        opened = _OPEN.search(reply, 0, closes[0].end())
        before, reply = reply[: opened.start()] if opened else "", reply[closes[-1].end() :]
    after = _OPEN.split(reply, maxsplit=1)[0]
    return after if after.strip() else before
