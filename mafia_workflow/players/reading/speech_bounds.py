"""Which lines of a reply are the speech, and which are the model's remarks about it."""

import re

from mafia_workflow.players.names import names_in
from mafia_workflow.players.reading.clauses import bare
from mafia_workflow.players.reading.fields import SILENT
from mafia_workflow.players.reading.part_labels import LIST_ITEM, PRIVATE_LABEL, before_aside

# What ends a speech of several lines: a line that is blank or ruled, a line with any label, or an aside.
_BLANK_LINE = re.compile(r"\n[ \t\-=*_]*\n")
_LABELLED_LINE = re.compile(rf"(?i)\n{LIST_ITEM}((?:[a-z]+[ _]){{0,2}}[a-z]+ ?|[一-鿿]{{1,5}})[*_]{{0,3}}[:：]")
# An aside is a bracket that opens a sentence, or in which the speaker speaks of themselves.
_BRACKETED = re.compile(
    r"(?:\n|(?<=[.!?。！？\"”]))[ \t*_]{0,4}[(（\[【]|[(（\[【][^()（）\[\]\n]{0,80}(?:\bI\b|\b[Mm]y\b|我)"
)
_QUOTED = r'(?:"[^"]*"|“[^”]*”)'
_QUOTATIONS = re.compile(rf"[*_]{{0,3}}{_QUOTED}(?:[ \t]*\n?{_QUOTED})*(?=[ \t*_]*(?:\n|$))")
_PRIVATE_LINE = re.compile(rf"\n(?:{PRIVATE_LABEL.pattern})", PRIVATE_LABEL.flags)
# A line that is a move in itself: a quotation, perhaps with its lead-in, or a pass.
_MOVE_ON_A_LATER_LINE = re.compile(
    rf"\n[ \t>*_]{{0,12}}(?:(?:[^\n\"“]{{0,60}}[:：,，][ *_]{{0,3}})?{_QUOTED}|{SILENT.pattern})[ \t*_.。]{{0,6}}$",
    re.IGNORECASE | re.MULTILINE,
)


def speech_in(text: str, players: tuple[str, ...]) -> str:
    """Lines after a quotation or a pass are about it, and no part of it."""
    first_line = text.partition("\n")[0]
    is_exclaimed = first_line.rstrip().endswith("!")  # "Wait!" begins a speech.
    if SILENT.fullmatch(bare(first_line)) and not is_exclaimed:
        return first_line.strip()
    if quotations := _QUOTATIONS.match(text):
        return " ".join(before_aside(quotations[0]).split("\n"))
    text = before_aside(_BLANK_LINE.split(text, maxsplit=1)[0])
    labels = (line for line in _LABELLED_LINE.finditer(text) if not names_in(line[1], players))
    ends = [
        found.start() for found in (next(labels, None), _BRACKETED.search(text), _PRIVATE_LINE.search(text)) if found
    ]
    lines = text[: min(ends, default=len(text))].split("\n")
    return " ".join(line.strip() for line in lines).strip()


def has_plan_before_move(text: str) -> bool:
    """Whether a later line of unlabelled text is the move, so that what comes before it may be private."""
    return bool(_MOVE_ON_A_LATER_LINE.search(text)) and not _QUOTATIONS.fullmatch(text)
