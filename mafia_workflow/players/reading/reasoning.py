"""A stored reply as its reasoning and its answer."""

import re

from mafia_workflow.players.reading.statement import statement, without_marks
from mafia_workflow.rules import Ask

_SPOKEN = (Ask.SPEECH, Ask.LAST_WORDS, Ask.FLOOR, Ask.INTERRUPT, Ask.TALK)
_BEFORE_AN_ANSWER = re.compile(r"(?:answer|回答)\W*\Z", re.IGNORECASE)


def reasoning_and_answer(reply: str, ask: str, players: tuple[str, ...]) -> tuple[str, str]:
    """The answer is what the reader takes for one. The reasoning is all the rest, without its labels."""
    said = statement(reply, ask in _SPOKEN, players)
    answer = said.text if said else ""
    # The reader joins an answer's lines.
    places = list(re.finditer(r"\s+".join(map(re.escape, answer.split())), reply)) if answer else []
    if not places:
        return without_marks(reply), answer
    labelled = [place for place in places if _BEFORE_AN_ANSWER.search(reply[: place.start()][-20:])]
    place = (labelled or places)[-1]
    parts = reply[: place.start()], reply[place.end() :]
    return "\n".join(filter(None, map(without_marks, parts))), answer
