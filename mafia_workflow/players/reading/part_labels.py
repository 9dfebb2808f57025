"""The labels that mark the parts of a reply, such as `Reasoning:` and `**Final answer:**`."""

import re

from mafia_workflow.players.reading.fields import ANSWER, CHOICE, PRIVATE, SPEECH

# The start of a line, with any Markdown marks.
_LINE = r"^[ \t>#*_`]{0,12}"
# An optional number of a list, such as "1.", "(a)", "Step 2:" or "①".
_NUMBER = r"(?:(?:(?:step )?[(（]?(?:\d{1,2}[.):、）]|(?:[a-z]|[iv]{2,3}|[一二三四五])[.)、）])|[①-⑨])[ \t*_]{0,4})?"
LIST_ITEM = rf"[ \t>#*_`\-•]{{0,12}}{_NUMBER}"
# The start of a list item, or the place after the end of a sentence or an opening bracket.
_SENTENCE = rf"(?:^{LIST_ITEM}|(?<=[.!?。！？{{(（\[])[ \t>#*_`\-]{{0,12}})"
_EMPHASIS = r"[*_`]{0,3}"
# As in "Reasoning (private):".
_REMARK = r"(?: ?[(（][^()\n]{0,40}[)）])?"


def _label(start: str, words: tuple[str, ...], owners: str, more: str = "") -> re.Pattern[str]:
    """One of the `words` as a label. Up to two `owners` may come before it, as in "my final answer"."""
    word = rf"(?:(?:{owners})[ _]?){{0,2}}(?:{'|'.join(words)})(?:[ _](?:process|steps?)|过程)?"
    with_colon = rf"{start}{word}{_EMPHASIS}{_REMARK}{_EMPHASIS}[ \t]?[:：=](?:\*\*|__)?"
    with_dash_or_as_heading = rf"{word}[*_]{{0,3}}(?: [-–—] |[ \t]*\n)"
    in_brackets = rf"[【\[]{word}[】\]][:：]?"
    opening_a_line = rf"{_LINE}{_NUMBER}(?:{with_dash_or_as_heading}|{in_brackets})"
    return re.compile(f"{with_colon}|{opening_a_line}{more}", re.IGNORECASE | re.MULTILINE)


# Our own two labels count anywhere, unless the reply is only quoting them.
_OUR_REASONING = r"|(?-i:\b(?:Reasoning|REASONING))[*_]{0,3}:"
_OUR_ANSWER = r"|(?<![\"'“‘`])(?:(?-i:\b(?:Answer|ANSWER))[*_]{0,3}:(?:\*\*)?|回答[:：])"
_FINAL_ANSWER = r"|\bfinal answer(?: is)? ?:|\bfinal answer is\b|<answer>"
PRIVATE_LABEL = _label(_SENTENCE, PRIVATE, "my|private|inner|internal|我的", _OUR_REASONING)
ANY_ANSWER_LABEL = _label(_SENTENCE, ANSWER, "my|final|最终|我的", _OUR_ANSWER + _FINAL_ANSWER)
# Other labels are trusted only at the start of a line, since reasoning is full of them.
SPEECH_LABEL = _label(_LINE, SPEECH, "final|public")
CHOICE_LABEL = _label(_LINE, SPEECH + CHOICE, "my|final")
# Inside a marked answer, "my reasoning:" is part of what the player says.
ASIDE_LABEL = _label(_SENTENCE, PRIVATE, "private|inner|internal", _OUR_REASONING)

_OUR_LABEL = re.compile(r"\W*(?:(?:Answer|ANSWER)\W*|回答[:：]|<answer>)")
# As in "my Answer: line", where reasoning talks about the label.
_BEFORE_A_MENTION = re.compile(r"(?:\b(?:my|the|an?|this|that|your|with|after|under|in|as|of)\s|的)[*_]{0,3}\Z")


def is_only_mentioned(text: str, label: re.Match[str]) -> bool:
    """Whether a label in the middle of a line of reasoning is a word of that reasoning."""
    start = label.start()
    if start == 0 or text[start - 1] == "\n" or not PRIVATE_LABEL.search(text, 0, start):
        return False
    return bool(_BEFORE_A_MENTION.search(text[max(0, start - 12) : start]) or SPEECH_LABEL.search(text, label.end()))


def answer_label(text: str, labels: list[re.Match[str]], spoken: bool) -> re.Match[str] | None:
    """The last one, leaving out those that are only words inside the reasoning."""
    on_own_line = [label for label in labels if label.start() == 0 or text[label.start() - 1] == "\n"]
    first = (on_own_line or labels)[0]
    reasoning_after = PRIVATE_LABEL.search(text, first.end())
    if reasoning_after:
        # An answer after the reasoning that follows an answer may be a correction, or a private plan.
        again = [label for label in on_own_line if label.start() > reasoning_after.start()]
        if again:
            return None if spoken else again[-1]
        labels = [label for label in labels if label.start() < reasoning_after.start()]
    last = labels[-1]
    is_inside_reasoning = not on_own_line and PRIVATE_LABEL.search(text, 0, last.start())
    return None if spoken and is_inside_reasoning and not _OUR_LABEL.fullmatch(last[0]) else last


def before_aside(text: str) -> str:
    aside = ASIDE_LABEL.search(text)
    return (text[: aside.start()].rstrip("(（[, ") if aside else text).strip()
