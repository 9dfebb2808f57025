"""The tags that model families put around their private reasoning."""

import re

from mafia_workflow.players.reading.fields import PRIVATE

_TAG = rf"(?:\w{{1,20}}[:_])?(?:{'|'.join(PRIVATE)})"
THINK_OPEN = re.compile(
    rf"[<◁‹]\s*{_TAG}(?:\s[^<>]{{0,80}})?[>▷›]|\[THINK\]|<\|begin_of_thought\|>"
    r"|<\|channel\|>analysis|\A(?-i:analysis(?=[A-Z]))|<\|channel>|<\|START_THINKING\|>|<\|inner_prefix\|>",
    re.IGNORECASE,
)
# Without a close, "[Reasoning]" is a label.
_OPEN_BEFORE_A_CLOSE = re.compile(rf"{THINK_OPEN.pattern}|\[{_TAG}\]", re.IGNORECASE)
THINK_CLOSE = re.compile(
    rf"[<◁‹]\s*/\s*{_TAG}\s*[>▷›]|\[/{_TAG}\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|assistantfinal"
    r"|<channel\|>|<\|END_THINKING\|>|<\|inner_suffix\|>",
    re.IGNORECASE,
)


def without_think_blocks(reply: str) -> str:
    """An unclosed block runs to the end. A close with no opening means the template opened it."""
    closes = list(THINK_CLOSE.finditer(reply))
    before = ""
    if closes:
        opened = _OPEN_BEFORE_A_CLOSE.search(reply, 0, closes[0].end())
        before, reply = reply[: opened.start()] if opened else "", reply[closes[-1].end() :]
    after = THINK_OPEN.split(reply, maxsplit=1)[0]
    return after if after.strip() else before
