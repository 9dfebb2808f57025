"""The second half of reading a reply: the action that its statement plainly means. It never guesses."""

import re
from collections.abc import Mapping

from mafia_workflow.players.names import name_pattern, player_named
from mafia_workflow.players.reading import choosing
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.reading.clauses import bare
from mafia_workflow.players.reading.fields import NO, SILENT
from mafia_workflow.players.reading.framing import in_first_person, spoken_words, unquoted
from mafia_workflow.players.reading.statement import statement
from mafia_workflow.rules import Action, Ask, Verb, View
from mafia_workflow.rules.actions import PASS, SILENCE, SPOKEN
from mafia_workflow.rules.legality import one_line

MAX_REPLY_CHARACTERS = 2**20

_CUT_OFF = "Your reply was cut off before it gave a whole answer. Be brief."
_NO_ANSWER = "Your reply held reasoning but no answer."


def read(reply: str, cut_off: bool, view: View, answers: Mapping[str, Action], needs_label: bool = True) -> Action:
    """`answers` are the wordings that the seat was offered. Legality is left to the rules."""
    if len(reply) > MAX_REPLY_CHARACTERS:
        raise Unreadable(_CUT_OFF)
    if not cut_off and reply in answers:
        return answers[reply]
    ask, spoken = view.turn.ask, any(option.verb in SPOKEN for option in view.turn.options)
    said = statement(reply, spoken, view.players)
    # A marked speech that lost its last words is still a speech. Anything else may be half a thought.
    if cut_off and not (view.open_ended and said and said.marked and said.text):
        raise Unreadable(_CUT_OFF)
    if said is None:
        raise Unreadable(_NO_ANSWER)
    if (text := said.text) in answers:
        return answers[text]
    if view.turn.closed:
        return _one_of(text, answers)
    if spoken:
        text = spoken_words(text, view)
        return _talk(text, view, said.labelled) if ask is Ask.TALK else _speech(text, view, answers)
    if not bare(text):
        raise Unreadable("Your reply was empty.")
    if re.search('["“]', text):  # The move may be put as a line of dialogue: Fred: "I vote for Bob."
        text = spoken_words(text, view)
    text = in_first_person(text, view)
    if ask is Ask.BID:
        return choosing.bid(text)
    if ask is Ask.POTION:
        return choosing.potion(text, view)
    verb = next(option.verb for option in view.turn.options if option != PASS)
    if PASS in view.turn.options:
        return choosing.target_or_pass(text, verb, view, said.labelled)
    return Action(verb, choosing.target(text, verb, view, said.labelled))


def read_typed(answer: str, view: View, answers: Mapping[str, Action]) -> Action:
    """An answer with no label, as a person gives it. An empty one is a pass."""
    return read(f"Answer: {answer.strip() or 'Pass'}", False, view, answers)


def said_as_it_is(reply: str, view: View) -> Action:
    """Under `speech_tokens`, the whole reply is the speech, and is always legal."""
    options = view.turn.options
    text = one_line(reply)[: view.rules.speech_limit].rstrip()
    if not text and PASS in options:
        return PASS
    return next(option for option in options if option.verb in SPOKEN)._replace(text=text)


def _one_of(text: str, answers: Mapping[str, Action]) -> Action:
    for wording, action in answers.items():
        if bare(text).casefold() == wording.casefold() or (not action.text and SILENT.fullmatch(bare(text))):
            return action
    raise Unreadable("That is not one of the sentences that you may say.")


def _talk(text: str, view: View, labelled: bool) -> Action:
    if not bare(text) or SILENT.fullmatch(bare(text)):
        return Action(Verb.TALK)
    if view.rules.speech == "claims":
        return Action(Verb.TALK, choosing.target(text, Verb.TALK, view, labelled))
    try:
        target = choosing.target(text, Verb.TALK, view, labelled)
    except Unreadable:
        target = None  # Talk that proposes nobody is still talk.
    return Action(Verb.TALK, target if target in view.turn.targets(Verb.TALK) else None, unquoted(text))


def _speech(text: str, view: View, answers: Mapping[str, Action]) -> Action:
    ask = view.turn.ask
    # "Overpower: no" beside a speech is a no.
    text = re.sub(rf"(?im)^[ *]{{0,4}}overpower\W{{1,4}}(?:{NO.pattern})\W{{0,4}}$", "", text).strip()
    as_move = in_first_person(text, view)
    quiet = SILENT.fullmatch(bare(as_move)) or (ask is Ask.INTERRUPT and NO.fullmatch(bare(text)))
    if quiet or not bare(text):
        return PASS if PASS in view.turn.options else SILENCE
    action = Action(Verb.SPEAK, text=unquoted(text))
    name = name_pattern(view.players)
    opening = re.match(rf"(?i)\W*(?:I |我)?(?:overpower(?![a-z])|抢话)\W*({name})?[*_\]]*", as_move)
    # A sentence about the move, as in "Overpower is risky", does not make it.
    if opening and not opening[1] and ask is not Ask.INTERRUPT and re.match(r"(?i)\W*overpower [a-z]", as_move):
        opening = None
    if opening:
        rest = unquoted(as_move[opening.end() :].lstrip(" \n:：,，;；.-–—"))
        action = Action(Verb.OVERPOWER, player_named(opening[1], view.players) if opening[1] else None, rest)
    elif re.search(rf"(?i)(?:\n[ *_]{{0,4}}(?:overpower |抢话){name}|(?:overpower |抢话){name}[*_]{{0,3}}[:：])", text):
        raise Unreadable(_NO_ANSWER)  # What comes before the move is the plan for it.
    if ask is Ask.INTERRUPT:
        if not opening:
            raise Unreadable("Either pass, or overpower the speaker and give your text.")
        action = action._replace(target=action.target or view.turn.targets(Verb.OVERPOWER)[0])
    if view.rules.speech == "claims":
        return action._replace(text=_menu_sentence(action.text, answers))
    return action


def _menu_sentence(text: str, answers: Mapping[str, Action]) -> str:
    """The sentence of the menu that differs from the text only in case, punctuation and articles."""

    def essence(words: str) -> str:
        return re.sub(r"\b(?:the|an?)\b|[\W_]", "", re.sub("i['’]m", "i am", words.lower()))

    for wording, action in answers.items():
        sentence = wording if action.verb is Verb.SPEAK else re.split("[:：]", wording, maxsplit=1)[-1]
        if action.text and essence(sentence) == essence(text):
            return action.text
    return text
