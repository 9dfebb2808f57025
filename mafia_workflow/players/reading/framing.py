"""What a model puts around its move: quotation marks, a lead-in, and itself in the third person."""

import re

from mafia_workflow.players.names import name_pattern, names_in
from mafia_workflow.rules import View

_SAYS = r"(?:speak|say|tell|state|announce|declare|respond|add|ask|begin|continue)s?|repl(?:y|ies)|address(?:es)?"
# As in "says calmly to the other players".
_MANNER = r"(?: (?:up|aloud|out loud|\w+ly|everyone|(?:to )?(?:the (?:other )?\w+|all|everyone)))*"
_QUOTATION = r"[*_]{0,3}(?P<quotation>[\"“][^\"“”]*[\"”]?)[*_.。]{0,4}"
# A lead-in with one of these reports a speech, or denies one.
_NOT_ITS_OWN = re.compile(r"\b(?:he|she|they|you|someone|not|never|if)\b|n['’]t\b", re.IGNORECASE)
_MOVES = "vote|kill|eliminate|attack|target|check|investigate|protect|shield|heal|poison|shoot|bid|overpower"
_OTHER_VERBS = "choose|pick|select|decide|cast|use|propose|abstain|stay|say"
_CLOSING_MARKS = {'"': '"”', "“": '"”', "「": "」", "‘": "’", "'": "'"}


def spoken_words(text: str, view: View) -> str:
    """A speech without the speaker's label, its lead-in and its quotation marks."""
    own_name = name_pattern((view.player,))
    label = rf"\A[*_\[]{{0,2}}{own_name}[*_\]]{{0,2}}(?: says| said|说)?[:：](?:\*\*)?\s*"
    text = re.sub(label, "", unquoted(text), flags=re.IGNORECASE)
    lead_in = rf"(?P<lead>(?:I\b|我|{own_name})[^\"“”.!?]{{0,80}}?)(?:\b(?:{_SAYS}){_MANNER}|说道?|发言)"
    led_in = re.fullmatch(rf"{lead_in}[:：,，]?\s*{_QUOTATION}", text, re.IGNORECASE)
    if (
        led_in
        and not _NOT_ITS_OWN.search(led_in["lead"])
        and names_in(led_in["lead"], view.players) in ([], [view.player])
    ):
        return unquoted(led_in["quotation"])
    led_out = re.fullmatch(rf"{_QUOTATION},? (?:I|{own_name}) (?:{_SAYS}){_MANNER}\.?", text, re.IGNORECASE)
    if led_out:
        return unquoted(led_out["quotation"]).rstrip(",")
    return unquoted(re.sub(r"\AI (?:speak|say): ", "", text))


def unquoted(text: str) -> str:
    """Without the emphasis and the quotation marks that wrap all of it. A cut-off reply has lost the closing ones."""
    text = text.strip()
    if text.count("**") == 1 or re.fullmatch(r"\*\*[^*]+\*\*", text):
        text = text.removeprefix("**").removesuffix("**").strip()
    inner = text.strip("*_")
    if len(inner) < 2 or inner[0] not in _CLOSING_MARKS:
        return text
    words = inner[1:]
    closed = re.fullmatch(rf"(.*)[{_CLOSING_MARKS[inner[0]]}][.。]?", words, re.DOTALL)
    if closed:
        words = closed[1]
    elif inner[0] in "'‘":  # An apostrophe, as in 'Tis.
        return text
    return text if re.search('["“”「」]', words) else words.strip()


def in_first_person(text: str, view: View) -> str:
    """In Fred's own reply, "Fred votes for Bob" becomes "I vote for Bob"."""
    subject = rf"(?:\A|(?<=[.!?\n])|(?<=[.!?] ))[*_]{{0,2}}{name_pattern((view.player,))}[*_]{{0,2}}"
    rewritings = {
        rf" ({_MOVES}|{_OTHER_VERBS})s\b": r"I \1",
        r" passes\b": "I pass",
        r" (will|would)\b": r"I \1",
        r" has (decided|chosen)\b": r"I have \1",
        r" is (?=(?:voting|killing|checking|going)\b)": "I am ",
        r"['’]s (vote|choice)\b": r"My \1",
        r"(?=投|杀|查验|保护|选择|决定|跳过|抢话)": "我",
    }
    rewritten = text
    for ending, first_person in rewritings.items():
        rewritten = re.sub(subject + ending, first_person, rewritten, flags=re.IGNORECASE)
    return rewritten if rewritten == text else re.sub(r"\b(?:his|her|their) (?=vote\b)", "my ", rewritten)
