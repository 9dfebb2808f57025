"""The second half of reading a reply: the action that its statement plainly means. It never guesses."""

import re
from collections.abc import Mapping

from mafia_workflow.players.names import name_pattern, names_in, player_named
from mafia_workflow.players.statement import NO, YES, Statement, statement
from mafia_workflow.rules import Action, Ask, Verb, View
from mafia_workflow.rules.actions import PASS, SILENCE, SPOKEN

_WRAPPING = " \t\n\"'“”‘’`*_[]()<>{}「」【】.!。！"
_SILENT = re.compile(r"pass|wait|silence|silent|nothing|(i )?(say nothing|stay silent|pass)|跳过", re.IGNORECASE)
_DECLINED = re.compile(rf"\W*(?:I(?: will|['’]ll)? )?(?:{NO.pattern})(?![a-z])", re.IGNORECASE)
_DOUBT = re.compile(
    r"\b(not|no|never|cannot|neither|nor|except|anyone but|instead of|rather than|wait|unsure|maybe|perhaps|"
    r"might|either|whether|if|trust|innocent|spare)\b|n['’]t\b|[?？]|不|别|也许|如果|等等",
    re.IGNORECASE,
)
_SECOND_THOUGHT = re.compile(r"\b(or|wait|actually|maybe|instead|rather)\b|或|还是", re.IGNORECASE)
_VERBS = {
    Verb.VOTE: r"vot(?:e|ing)(?: is| goes)?|eliminate|lynch|投票?给?",
    Verb.KILL: r"kill|eliminate|attack|vote|杀",
    Verb.TALK: r"kill|eliminate|attack|propose|take|杀",
    Verb.CHECK: r"check|investigate|inspect|ask about|查验?",
    Verb.PROTECT: r"protect|shield|save|保护",
    Verb.SHOOT: r"shoot|开枪带走|射杀",
    Verb.POISON: r"poison|毒药?",
    Verb.HEAL: r"heal(?:ing)?|save|解药|救",
}
_CLAUSE_END = r"[.!;,\n。！；，]|\b(?:but|so|because|since)\b"


class Unreadable(Exception):
    """The message names the mistake, and goes back to the seat that made it."""


def read(reply: str, cut_off: bool, view: View, answers: Mapping[str, Action]) -> Action:
    """`answers` are the wordings that the seat was offered. Legality is left to the rules."""
    if not cut_off and reply in answers:
        return answers[reply]
    spoken = any(option.verb in SPOKEN for option in view.turn.options)
    said = statement(reply, spoken)
    # A marked speech that lost its last words is still a speech. Anything else may be half a thought.
    if cut_off and not (view.open_ended and said and said.marked and said.text):
        raise Unreadable("Your reply was cut off before it gave a whole answer. Be brief.")
    if said is None:
        raise Unreadable("Your reply held reasoning but no answer.")
    if said.text in answers:
        return answers[said.text]
    if view.turn.ask is Ask.TALK:
        return _talk(said, view)
    if spoken:
        return _speech(said, view, answers)
    if not said.text.strip(_WRAPPING):
        raise Unreadable("Your reply was empty.")
    if view.turn.ask is Ask.BID:
        return _bid(said)
    if view.turn.ask is Ask.POTION:
        return _potion(said, view)
    verb = next(option.verb for option in view.turn.options if option != PASS)
    if PASS in view.turn.options and _declines(said, view):
        return PASS
    return Action(verb, _target(said, verb, view))


def _bare(text: str) -> str:
    return text.strip(_WRAPPING)


def _declines(said: Statement, view: View) -> bool:
    refuses = _DECLINED.match(said.text) or re.search(r"\b(not|won['’]t|don['’]t) (shoot|use|vote)", said.text)
    return bool(refuses) and not names_in(said.text, view.players)


def _declared(text: str, verb: Verb, view: View) -> list[str]:
    """Names that follow the verb, as in "I vote for Emily", outside any clause that denies or doubts it."""
    name = name_pattern(view.players)
    pattern = (
        rf"(?<![a-z])(?:{_VERBS[verb]}|choose|pick|select)(?: (?:for|out|against|to|on))*[\s:*_\"'“\[(<`]*"
        rf"({name})(?!['’]s)((?:\W+(?:(?:or|and)\W+)?{name})?)"
    )
    declared = []
    for match in re.finditer(pattern, text, re.IGNORECASE):
        lead = re.split(_CLAUSE_END, text[: match.start()][-200:])[-1]
        others = [other for other in names_in(lead, view.players) if other != view.player]
        reported = others and not re.search(r"\b(I|we|my|let['’]s)\b|我", lead, re.IGNORECASE)
        if _DOUBT.search(lead) or reported or text[match.end() :].startswith(("?", "？")):
            continue
        declared.append(player_named(match[1], view.players))
        rest = text[match.end(1) :]
        listed = re.search(r"\b(or|and)\b|/", match[2]) or not _bare(text[match.end() :])
        if listed or _SECOND_THOUGHT.search(rest):
            declared += names_in(match[2] if listed else rest, view.players)
    return list(dict.fromkeys(declared))


def _target(said: Statement, verb: Verb, view: View) -> str:
    text = said.text
    named = names_in(text, view.players)
    if not named:
        raise Unreadable("Your reply named no player.")
    # A name that stands alone, as in "Emily, because ..." or a last line "Emily", is an answer too.
    parts = [_bare(part).strip(",") for part in re.split(r"[.!\n(。—]| - |\b(?:because|since)\b", text)]
    alone = [part for part in parts if re.fullmatch(name_pattern(view.players), _bare(part), re.IGNORECASE)]
    chosen = _declared(text, verb, view)
    if not (len(named) > 1 and _SECOND_THOUGHT.search(text)):
        chosen = list(dict.fromkeys(chosen + names_in(" ".join(alone), view.players)))
    if not chosen:
        chosen = [name for name in named if name != view.player] or named
        if len(chosen) == 1 and _DOUBT.search(text):
            raise Unreadable("Your reply did not clearly choose a player. Give one name.")
    if len(chosen) > 1:
        raise Unreadable(f"Your reply named {', '.join(chosen)} with no final answer. Give one name.")
    return chosen[0]


def _bid(said: Statement) -> Action:
    numbers = set(re.findall(r"(?<![\w.])-?\d{1,9}(?:\.\d+)?(?!\w)", said.text, re.ASCII))
    if len(numbers) != 1 or "." in (number := numbers.pop()):
        raise Unreadable("Give one whole number as your bid.")
    return Action(Verb.BID, bid=int(number))


def _potion(said: Statement, view: View) -> Action:
    clauses = re.split(rf"{_CLAUSE_END}|\band\b", said.text)
    meant = [clause for clause in clauses if not _DOUBT.search(clause) and not re.search(r"(?i)false", clause)]
    wanted = {
        verb: clause
        for verb in (Verb.HEAL, Verb.POISON)
        for clause in meant
        if re.search(rf"(?<![a-z])(?:{_VERBS[verb]})", clause, re.IGNORECASE)
    }
    if len(wanted) > 1:
        raise Unreadable("You can use only one potion a night.")
    victims = view.turn.targets(Verb.HEAL)
    if Verb.POISON in wanted:
        return Action(Verb.POISON, _target(Statement(wanted[Verb.POISON], True), Verb.POISON, view))
    if Verb.HEAL in wanted:
        return Action(Verb.HEAL, next(iter([*names_in(wanted[Verb.HEAL], view.players), *victims]), None))
    if YES.fullmatch(_bare(said.text)) and victims and not view.turn.targets(Verb.POISON):
        return Action(Verb.HEAL, victims[0])
    if _declines(said, view) or re.search(r"(?i)\b(heal|poison)\W+(no|false)\b", said.text):
        return PASS
    raise Unreadable("Say which potion you use and on whom, or pass.")


def _talk(said: Statement, view: View) -> Action:
    if not _bare(said.text) or _SILENT.fullmatch(_bare(said.text)):
        return Action(Verb.TALK)
    if view.rules.speech == "claims":
        return Action(Verb.TALK, _target(said, Verb.TALK, view))
    try:
        target = _target(said, Verb.TALK, view)
    except Unreadable:
        target = None  # Talk that proposes nobody is still talk.
    return Action(Verb.TALK, target if target in view.turn.targets(Verb.TALK) else None, _unquoted(said.text))


def _speech(said: Statement, view: View, answers: Mapping[str, Action]) -> Action:
    text, ask = said.text, view.turn.ask
    # "Overpower: no" beside a speech is a no.
    text = re.sub(rf"(?im)^\W*overpower\W+(?:{NO.pattern})\W*$", "", text).strip()
    quiet = _SILENT.fullmatch(_bare(text)) or (ask is Ask.INTERRUPT and NO.fullmatch(_bare(text)))
    if quiet or not _bare(text):
        return PASS if PASS in view.turn.options else SILENCE
    action = Action(Verb.SPEAK, text=_unquoted(text))
    opening = re.match(rf"(?i)\W*(?:I )?(?:overpower(?![a-z])|抢话)\W*({name_pattern(view.players)})?[*_\]]*", text)
    if opening:
        rest = _unquoted(text[opening.end() :].lstrip(" \n:：,，.-–—"))
        action = Action(Verb.OVERPOWER, player_named(opening[1], view.players) if opening[1] else None, rest)
    if ask is Ask.INTERRUPT:
        if not opening:
            raise Unreadable("Either pass, or overpower the speaker and give your text.")
        action = action._replace(target=action.target or view.turn.targets(Verb.OVERPOWER)[0])
    if view.rules.speech == "claims":
        return action._replace(text=_menu_sentence(action.text, answers))
    return action


def _unquoted(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 1 and text[0] in '"“' and text[-1] in '"”' and not re.search('["“”]', text[1:-1])
    return text[1:-1].strip() if quoted else text


def _menu_sentence(text: str, answers: Mapping[str, Action]) -> str:
    """The sentence of the menu that differs from the text only in case, punctuation and articles."""

    def essence(words: str) -> str:
        return re.sub(r"\b(?:the|an?)\b|[\W_]", "", re.sub("i['’]m", "i am", words.lower()))

    for wording, action in answers.items():
        sentence = wording if action.verb is Verb.SPEAK else re.split("[:：]", wording, maxsplit=1)[-1]
        if action.text and essence(sentence) == essence(text):
            return action.text
    return text
