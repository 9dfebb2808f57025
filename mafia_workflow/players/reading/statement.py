"""The first half of reading a reply: cut away everything private, and keep what is meant as the answer.

Where a reply could be read two ways, this keeps less. A lost sentence costs a little, and a leaked role
costs the game.
"""

import re
from typing import NamedTuple

from mafia_workflow.players.reading.clauses import bare
from mafia_workflow.players.reading.fields import as_text, find_object
from mafia_workflow.players.reading.part_labels import (
    ANY_ANSWER_LABEL,
    CHOICE_LABEL,
    PRIVATE_LABEL,
    SPEECH_LABEL,
    answer_label,
    before_aside,
    is_only_mentioned,
)
from mafia_workflow.players.reading.speech_bounds import has_plan_before_move, speech_in
from mafia_workflow.players.reading.think_blocks import THINK_CLOSE, THINK_OPEN, without_think_blocks


class Statement(NamedTuple):
    text: str
    # Whether the reply gave this under `Answer:`, or in a whole JSON object.
    marked: bool
    # The same, or under another label, such as `Vote:`.
    labelled: bool = True


def statement(reply: str, spoken: bool, players: tuple[str, ...]) -> Statement | None:
    """None if the reply holds reasoning and no answer, or leaves in doubt which is which."""
    visible = without_think_blocks(reply)
    thought = visible.strip() != reply.strip()
    visible = re.sub(r"```(?:[A-Za-z]*[ \t]*\n|json)?", "", visible)
    data = find_object(visible)
    labels = [
        label for label in ANY_ANSWER_LABEL.finditer(visible) if not data or not data.start < label.end() <= data.end
    ]
    if spoken:
        labels = [label for label in labels if not is_only_mentioned(visible, label)]
    # A reply that ends on a bare `Answer:` may have made its move already.
    ends_on_a_label = bool(labels) and not bare(visible[labels[-1].end() :])
    if ends_on_a_label:
        visible, labels = visible[: labels[-1].start()], labels[:-1]
    if labels:
        label = answer_label(visible, labels, spoken)
        return label and _section(visible[label.end() :], spoken, players, marked=True)
    if ends_on_a_label:
        return _before_an_empty_label(visible, spoken, players)
    if data and not PRIVATE_LABEL.search(visible[: data.start].rpartition("\n")[2]):
        return _from_fields(as_text(data.fields, spoken))
    if labels := list((SPEECH_LABEL if spoken else CHOICE_LABEL).finditer(visible)):
        return _section(visible[labels[-1].end() :], spoken, players, marked=False)
    return _unlabelled(visible, spoken, thought)


def _unlabelled(visible: str, spoken: bool, thought: bool) -> Statement | None:
    """A reply with no label for its answer. `thought` is whether reasoning has been cut from it."""
    if private := PRIVATE_LABEL.search(visible):
        visible, thought = visible[: private.start()], True
    if thought and not re.search(r"\w", visible):
        return None
    # Fields that we could not read may be private ones.
    if spoken and re.search(r"\{\s*[\"']", visible):
        return None
    if spoken and has_plan_before_move(visible.strip()):
        return None
    return Statement(visible.strip(), marked=False, labelled=False)


def without_marks(text: str) -> str:
    """Less the tags of think blocks, and the labels of reasoning and answers."""
    for mark in (THINK_OPEN, THINK_CLOSE, PRIVATE_LABEL, ANY_ANSWER_LABEL):
        text = mark.sub("", text)
    return text.strip()


def _before_an_empty_label(text: str, spoken: bool, players: tuple[str, ...]) -> Statement | None:
    earlier = statement(text, spoken, players)
    if earlier is None or not bare(earlier.text):
        return Statement("", marked=True)
    # Words with no label may have been meant for the table, or may be private.
    return None if spoken and not earlier.labelled else earlier


def _section(text: str, spoken: bool, players: tuple[str, ...], marked: bool) -> Statement | None:
    """What follows a label: one JSON object, one line, or for a speech, the lines that belong together."""
    first_line, _, rest = text.partition("\n")
    if not first_line.strip() and PRIVATE_LABEL.match(rest.lstrip()):
        return Statement("", marked)
    text = text.lstrip().partition("</answer>")[0]
    if text.startswith("{") and (data := find_object(text)):
        return _from_fields(as_text(data.fields, spoken))
    return Statement(speech_in(text, players) if spoken else before_aside(text.partition("\n")[0]), marked)


def _from_fields(text: str | None) -> Statement | None:
    return None if text is None else Statement(before_aside(text), True)
