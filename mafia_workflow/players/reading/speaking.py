"""The words of an answer that are meant for the table.

Models put private remarks around a speech. Where the two cannot be told apart, the seat is asked again: a second
call costs a little, and a leaked role costs the game.
"""

import re

from mafia_workflow.players.names import name_pattern, names_in
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.reading.reasoning import PRIVATE_WORDS
from mafia_workflow.rules import View

UNCLEAR = 'It was not clear which words you say aloud. Put them in quotation marks after "Answer:", and end there.'

_SAYS = r"(?:speak|say|tell|state|announce|declare|respond|add|ask)(?:s|ing)?|repl(?:y|ies)|address(?:es)?"
_OPENING_MARKS, _CLOSING_MARKS = '"“「', '"”」'
# A remark about a speech comes after a blank or ruled line, or on a line with a label of its own.
_BLANK_LINE = re.compile(r"\n[ \t\-=*_]*\n")
_LABELLED_LINE = re.compile(r"\n[ \t>#*_\-•]{0,12}(?:\w{1,2}[.)、] ?)?((?:\w+ ){0,2}\w+)[*_]{0,3}[:：]")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)、]|\w+[:：])")
_BRACKET = r"[(（\[【][^()（）\[\]【】]*[)）\]】]?"
_CLOSING_ASIDE = re.compile(rf"(?:(?<=[.!?。！？])|(?=\n))\s*(?:[*_]{{0,2}}{_BRACKET}[*_.。]{{0,3}}|\*[^*]+\*\.?)\Z")
# A few words in brackets describe what is beside them, as in "Bob (the Doctor) is honest".
_DESCRIPTION = r"(?<=\w) ?[(（](?![^)）]{0,40}(?:\b(?:I|[Mm][ey])\b|我))[^()（）]{1,40}[)）]"
_SIGN_OF_AN_ASIDE = re.compile(r"[(（\[【]|(?:^|[.!?] )\*[^*]+\*(?!\*)|<[|/!]|\s//\s")
_PRIVATE_LABEL_AFTER = re.compile(
    rf"(?i)[.!?。！？][ *_]{{0,4}}(?:private |inner )?(?:{PRIVATE_WORDS})[*_]{{0,3}}[:：]"
)
_OPENS_IN_PRIVATE = re.compile(r"(?i)[ *_]{0,4}(?:private|inner|thought|reasoning|内心|推理)[\w ]{0,12}[*_]{0,3}[:：]")
# A quotation that stands as a sentence of its own. Unless it is reported speech, the words around it are about it.
_QUOTED_SENTENCE = re.compile(
    r"(?<=[.!?:,。！？：，—–-])[ *_]{0,4}[\"“「'‘]\w|(?<!\S)[\"“'‘]\w[^\"“”]{0,500}?[.!?][\"”'’](?!\w)"
)
_REPORTING = re.compile(
    r"(?:\b(?:said|says|told \w+|claim(?:s|ed)|wrote|asked|words|(?:heard \w+|you) say)|(?<!我)说)\W*\Z", re.IGNORECASE
)


def spoken_words(text: str, view: View, needs_quotes: bool = False) -> str:
    """The speech in an answer, on one line, without its quotation marks, its speaker's name or remarks about it."""
    text = without_own_name(_without_emphasis(text.removeprefix(">")), view)
    text = text[_lead_in(text, view) :]
    if quoted := re.fullmatch(r"['‘]((?:[^'‘’\n]|['’]\w)*)['’][.。]?", text):
        text = f'"{quoted[1]}"'
    is_quoted = re.match(rf"[*_]{{0,3}}[{_OPENING_MARKS}]", text)
    if needs_quotes and text and not is_quoted:
        raise Unreadable(UNCLEAR)
    words = _quotations(text.lstrip("*_"), view) if is_quoted else _first_lines(text, view)
    words = _CLOSING_ASIDE.sub("", without_own_name(words, view))
    # With no quotation marks to show where the speech ends, a bracket at its end may be an aside.
    description = _DESCRIPTION if is_quoted else rf"{_DESCRIPTION}(?=,? ?\w)"
    if _SIGN_OF_AN_ASIDE.search(re.sub(description, "", words)) or _OPENS_IN_PRIVATE.match(words):
        raise Unreadable(UNCLEAR)
    return " ".join(words.split())


def without_own_name(text: str, view: View) -> str:
    """Drop an opening "Fred:" or "Fred says:" from Fred's own words."""
    own_name = name_pattern((view.player,))
    return re.sub(rf"(?i)\A[*_\[]{{0,2}}{own_name}[*_\]]{{0,2}}(?: says| said|说)?[:：](?:\*\*)?\s*", "", text.strip())


def _without_emphasis(text: str) -> str:
    """Drop the bold marks around a whole answer. The opening ones may have gone with its label."""
    text = text.strip()
    if text.count("**") == 1 or re.fullmatch(r"\*\*[^*]+\*\*", text):
        return text.removeprefix("**").removesuffix("**")
    return text


def _lead_in(text: str, view: View) -> int:
    """The length of an opening such as `I say to the group:` before a quotation, or 0."""
    speaker = rf"(?:I\b|我|{name_pattern((view.player,))})"
    verb = rf"(?:\b(?:{_SAYS})(?: [a-z]+){{0,4}}|说道?)"
    before_quotation = r"[:：,，]?\s*(?=[*_]{0,3}[\"“「])"
    lead = re.match(rf"(?i)[^\"“.!?\n]{{0,200}}?{speaker}[^\"“.!?\n]{{0,80}}?{verb}{before_quotation}", text)
    if not lead:
        return 0
    denies = re.search(r"(?i)\b(?:not|never|if|you|s?he|they)\b|n['’]t\b", lead[0])
    return 0 if denies or set(names_in(lead[0], view.players)) - {view.player} else lead.end()


def _quotations(text: str, view: View) -> str:
    """The quotation that opens the text, with any that follow it directly. What comes after them is a remark."""
    quotations = []
    while text and text[0] in _OPENING_MARKS:
        end = _end_of_quotation(text)
        quotations.append(text[: end + 1])
        rest = text[end + 1 :]
        text = re.sub(r"\A[ \t]*\n?", "", rest)
    words = " ".join(quotations) if len(quotations) > 1 else quotations[0][1:]
    if len(quotations) == 1 and words[-1:] in _CLOSING_MARKS:
        words = words[:-1]
    remark = rest.partition("\n")[0].strip("*_.。 ")
    is_led_out = re.fullmatch(rf"(?i),? ?(?:I|{name_pattern((view.player,))}) (?:{_SAYS})\b[^\"“]*", remark)
    is_whole = words.rstrip(_CLOSING_MARKS).endswith(tuple(".!?…。！？")) and not remark[:1].islower()
    # In `"Trust me" is what Bob said`, the quotation is not the speech.
    if remark and not (is_led_out or is_whole or remark[0] in "(（["):
        raise Unreadable(UNCLEAR)
    return words.rstrip(",")


def _end_of_quotation(text: str) -> int:
    """The place of the mark that closes the text's first one. A reply that was cut off has none."""
    depth = 0
    for mark in re.finditer('["“”「」]', text):
        at = mark.start()
        opens = at == 0 or mark[0] in "“「" or (mark[0] == '"' and re.match(r'\s"\w', text[at - 1 : at + 2]))
        depth += 1 if opens else -1
        if depth == 0:
            return at
    if "\n" in text or re.search('["”」]', text[1:]):
        raise Unreadable(UNCLEAR)
    return len(text)


def _first_lines(text: str, view: View) -> str:
    """A speech with no quotation marks: one line, or a line and the list that it introduces."""
    text, *later = _BLANK_LINE.split(text, maxsplit=1)
    if later and (text.endswith((":", "：")) or re.match(rf"[\s*_>]*(?:[{_OPENING_MARKS}]|Overpower)", later[0])):
        raise Unreadable(UNCLEAR)
    labels = (label for label in _LABELLED_LINE.finditer(text) if not names_in(label[1], view.players))
    text = text[: next((label.start() for label in labels), None)]
    first, *others = _CLOSING_ASIDE.sub("", text).split("\n")
    if others and not (first.rstrip().endswith((":", "：")) and all(map(_LIST_ITEM.match, others))):
        raise Unreadable(UNCLEAR)
    leads = (text[: quoted.start()][-40:] for quoted in _QUOTED_SENTENCE.finditer(text))
    if not all(map(_REPORTING.search, leads)) or _PRIVATE_LABEL_AFTER.search(_CLOSING_ASIDE.sub("", text)):
        raise Unreadable(UNCLEAR)
    return text
