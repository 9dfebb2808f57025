"""The first half of reading a reply: cut away everything private, and keep what is meant as the answer.

Where a reply could be read two ways, this keeps less. A lost sentence costs a little, and a leaked role
costs the game.
"""

import re
from typing import NamedTuple

from mafia_workflow.players.clauses import bare
from mafia_workflow.players.fields import ANSWER, CHOICE, PRIVATE, SILENT, SPEECH, as_text, find_object
from mafia_workflow.players.names import names_in

_TAG = rf"(?:\w{{1,20}}[:_])?(?:{'|'.join(PRIVATE)})"
_OPEN = re.compile(
    rf"[<◁‹]\s*{_TAG}(?:\s[^<>]{{0,80}})?[>▷›]|\[THINK\]|<\|begin_of_thought\|>"
    r"|<\|channel\|>analysis|\A(?-i:analysis(?=[A-Z]))|<\|channel>|<\|START_THINKING\|>|<\|inner_prefix\|>",
    re.IGNORECASE,
)
# Without a close, "[Reasoning]" is a label.
_OPEN_BEFORE_A_CLOSE = re.compile(rf"{_OPEN.pattern}|\[{_TAG}\]", re.IGNORECASE)
_CLOSE = re.compile(
    rf"[<◁‹]\s*/\s*{_TAG}\s*[>▷›]|\[/{_TAG}\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|assistantfinal"
    r"|<channel\|>|<\|END_THINKING\|>|<\|inner_suffix\|>",
    re.IGNORECASE,
)

_LINE = r"^[ \t>#*_`]{0,12}"
_NUMBER = r"(?:(?:(?:step )?[(（]?(?:\d{1,2}[.):、）]|(?:[a-z]|[iv]{2,3}|[一二三四五])[.)、）])|[①-⑨])[ \t*_]{0,4})?"
_LIST_ITEM = rf"[ \t>#*_`\-•]{{0,12}}{_NUMBER}"
_SENTENCE = rf"(?:^{_LIST_ITEM}|(?<=[.!?。！？{{(（\[])[ \t>#*_`\-]{{0,12}})"


def _label(start: str, words: tuple[str, ...], owners: str, more: str = "") -> re.Pattern[str]:
    """`Word:` at the given start. On a line's own, also `Word -`, `【Word】`, and `Word` as a heading."""
    word = rf"(?:(?:{owners})[ _]?){{0,2}}(?:{'|'.join(words)})(?:[ _](?:process|steps?)|过程)?"
    colon = rf"{start}{word}[*_`]{{0,3}}(?: ?[(（][^()\n]{{0,40}}[)）])?[*_`]{{0,3}}[ \t]?[:：=](?:\*\*|__)?"
    alone = rf"{_LINE}{_NUMBER}(?:{word}[*_]{{0,3}}(?: [-–—] |[ \t]*\n)|[【\[]{word}[】\]][:：]?)"
    return re.compile(f"{colon}|{alone}{more}", re.IGNORECASE | re.MULTILINE)


# Our own two labels count anywhere, unless the reply is only quoting them.
_OUR_REASONING = r"|(?-i:\b(?:Reasoning|REASONING))[*_]{0,3}:"
_PRIVATE = _label(_SENTENCE, PRIVATE, "my|private|inner|internal|我的", _OUR_REASONING)
_ANSWER = _label(
    _SENTENCE,
    ANSWER,
    "my|final|最终|我的",
    r"|(?<![\"'“‘`])(?:(?-i:\b(?:Answer|ANSWER))[*_]{0,3}:(?:\*\*)?|回答[:：])"
    r"|\bfinal answer(?: is)? ?:|\bfinal answer is\b|<answer>",
)
# Other labels are trusted only at the start of a line, since reasoning is full of them.
_SPEECH = _label(_LINE, SPEECH, "final|public")
_CHOICE = _label(_LINE, SPEECH + CHOICE, "my|final")
# Inside a marked answer, "my reasoning:" is part of what the player says.
_ASIDE = _label(_SENTENCE, PRIVATE, "private|inner|internal", _OUR_REASONING)
_PRIVATE_LINE = re.compile(rf"\n(?:{_PRIVATE.pattern})", _PRIVATE.flags)
_OUR_LABEL = re.compile(r"\W*(?:(?:Answer|ANSWER)\W*|回答[:：]|<answer>)")
# What ends a speech of several lines: a line that is blank or ruled, a line with any label, or an aside.
_BLANK_LINE = re.compile(r"\n[ \t\-=*_]*\n")
_LABELLED_LINE = re.compile(rf"(?i)\n{_LIST_ITEM}((?:[a-z]+[ _]){{0,2}}[a-z]+ ?|[一-鿿]{{1,5}})[*_]{{0,3}}[:：]")
# An aside is a bracket that opens a sentence, or in which the speaker speaks of themselves.
_BRACKETED = re.compile(
    r"(?:\n|(?<=[.!?。！？\"”]))[ \t*_]{0,4}[(（\[【]|[(（\[【][^()（）\[\]\n]{0,80}(?:\bI\b|\b[Mm]y\b|我)"
)
_QUOTED = r'(?:"[^"]*"|“[^”]*”)'
_QUOTATIONS = re.compile(rf"[*_]{{0,3}}{_QUOTED}(?:[ \t]*\n?{_QUOTED})*(?=[ \t*_]*(?:\n|$))")
# As in "my Answer: line", where reasoning talks about the label.
_BEFORE_A_MENTION = re.compile(r"(?:\b(?:my|the|an?|this|that|your|with|after|under|in|as|of)\s|的)[*_]{0,3}\Z")
# A line that is a move in itself: a quotation, perhaps with its lead-in, or a pass.
_MOVE_ON_A_LATER_LINE = re.compile(
    rf"\n[ \t>*_]{{0,12}}(?:(?:[^\n\"“]{{0,60}}[:：,，][ *_]{{0,3}})?{_QUOTED}|{SILENT.pattern})[ \t*_.。]{{0,6}}$",
    re.IGNORECASE | re.MULTILINE,
)


class Statement(NamedTuple):
    text: str
    # Whether the reply gave this under `Answer:`, or in a whole JSON object.
    marked: bool
    # The same, or under another label, such as `Vote:`.
    labelled: bool = True


def statement(reply: str, spoken: bool, players: tuple[str, ...]) -> Statement | None:
    """None if the reply holds reasoning and no answer, or leaves in doubt which is which."""
    visible = _without_think_blocks(reply)
    thought = visible.strip() != reply.strip()
    visible = re.sub(r"```(?:[A-Za-z]*[ \t]*\n|json)?", "", visible)
    data = find_object(visible)
    labels = [label for label in _ANSWER.finditer(visible) if not data or not data.start < label.end() <= data.end]
    if spoken:
        labels = [label for label in labels if not _is_only_mentioned(visible, label)]
    # A reply that ends on a bare `Answer:` may have made its move already.
    ends_on_a_label = bool(labels) and not bare(visible[labels[-1].end() :])
    if ends_on_a_label:
        visible, labels = visible[: labels[-1].start()], labels[:-1]
    if labels:
        label = _answer_label(visible, labels, spoken)
        return label and _section(visible[label.end() :], spoken, players, marked=True)
    if ends_on_a_label:
        return _before_an_empty_label(visible, spoken, players)
    if data and not _PRIVATE.search(visible[: data.start].rpartition("\n")[2]):
        return _from_fields(as_text(data.fields, spoken))
    if labels := list((_SPEECH if spoken else _CHOICE).finditer(visible)):
        return _section(visible[labels[-1].end() :], spoken, players, marked=False)
    if private := _PRIVATE.search(visible):
        visible, thought = visible[: private.start()], True
    # Fields that we could not read may be private ones.
    if (spoken and re.search(r"\{\s*[\"']", visible)) or (thought and not re.search(r"\w", visible)):
        return None
    # What comes before such a move is the plan for it.
    if spoken and _MOVE_ON_A_LATER_LINE.search(visible.strip()) and not _QUOTATIONS.fullmatch(visible.strip()):
        return None
    return Statement(visible.strip(), marked=False, labelled=False)


def without_marks(text: str) -> str:
    """Less the tags of think blocks, and the labels of reasoning and answers."""
    for mark in (_OPEN, _CLOSE, _PRIVATE, _ANSWER):
        text = mark.sub("", text)
    return text.strip()


def _is_only_mentioned(text: str, label: re.Match[str]) -> bool:
    """Whether a label in the middle of a line of reasoning is a word of that reasoning."""
    start = label.start()
    if start == 0 or text[start - 1] == "\n" or not _PRIVATE.search(text, 0, start):
        return False
    return bool(_BEFORE_A_MENTION.search(text[max(0, start - 12) : start]) or _SPEECH.search(text, label.end()))


def _before_an_empty_label(text: str, spoken: bool, players: tuple[str, ...]) -> Statement | None:
    earlier = statement(text, spoken, players)
    if earlier is None or not bare(earlier.text):
        return Statement("", marked=True)
    # Words with no label may have been meant for the table, or may be private.
    return None if spoken and not earlier.labelled else earlier


def _answer_label(text: str, labels: list[re.Match[str]], spoken: bool) -> re.Match[str] | None:
    """The last one, leaving out those that are only words inside the reasoning."""
    on_own_line = [label for label in labels if label.start() == 0 or text[label.start() - 1] == "\n"]
    first = (on_own_line or labels)[0]
    reasoning_after = _PRIVATE.search(text, first.end())
    if reasoning_after:
        # An answer after the reasoning that follows an answer may be a correction, or a private plan.
        again = [label for label in on_own_line if label.start() > reasoning_after.start()]
        if again:
            return None if spoken else again[-1]
        labels = [label for label in labels if label.start() < reasoning_after.start()]
    last = labels[-1]
    is_inside_reasoning = not on_own_line and _PRIVATE.search(text, 0, last.start())
    return None if spoken and is_inside_reasoning and not _OUR_LABEL.fullmatch(last[0]) else last


def _section(text: str, spoken: bool, players: tuple[str, ...], marked: bool) -> Statement | None:
    """What follows a label: one JSON object, one line, or for a speech, the lines that belong together."""
    first_line, _, rest = text.partition("\n")
    if not first_line.strip() and _PRIVATE.match(rest.lstrip()):
        return Statement("", marked)
    text = text.lstrip().partition("</answer>")[0]
    if text.startswith("{") and (data := find_object(text)):
        return _from_fields(as_text(data.fields, spoken))
    return Statement(_speech(text, players) if spoken else _before_aside(text.partition("\n")[0]), marked)


def _speech(text: str, players: tuple[str, ...]) -> str:
    """Lines after a quotation or a pass are about it, and no part of it."""
    first_line = text.partition("\n")[0]
    is_exclaimed = first_line.rstrip().endswith("!")  # "Wait!" begins a speech.
    if SILENT.fullmatch(bare(first_line)) and not is_exclaimed:
        return first_line.strip()
    if quotations := _QUOTATIONS.match(text):
        return " ".join(_before_aside(quotations[0]).split("\n"))
    text = _before_aside(_BLANK_LINE.split(text, maxsplit=1)[0])
    labels = (line for line in _LABELLED_LINE.finditer(text) if not names_in(line[1], players))
    ends = [
        found.start() for found in (next(labels, None), _BRACKETED.search(text), _PRIVATE_LINE.search(text)) if found
    ]
    lines = text[: min(ends, default=len(text))].split("\n")
    return " ".join(line.strip() for line in lines).strip()


def _from_fields(text: str | None) -> Statement | None:
    return None if text is None else Statement(_before_aside(text), True)


def _before_aside(text: str) -> str:
    aside = _ASIDE.search(text)
    return (text[: aside.start()].rstrip("(（[, ") if aside else text).strip()


def _without_think_blocks(reply: str) -> str:
    """An unclosed block runs to the end. A close with no opening means the template opened it."""
    closes = list(_CLOSE.finditer(reply))
    before = ""
    if closes:
        opened = _OPEN_BEFORE_A_CLOSE.search(reply, 0, closes[0].end())
        before, reply = reply[: opened.start()] if opened else "", reply[closes[-1].end() :]
    after = _OPEN.split(reply, maxsplit=1)[0]
    return after if after.strip() else before
