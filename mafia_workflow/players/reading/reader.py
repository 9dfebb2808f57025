"""Reading a model's reply as an action. It reads the stated format and its ordinary variants, and never guesses."""

import re
from collections.abc import Mapping

from mafia_workflow.engines.turn_end import own_turn
from mafia_workflow.players.names import name_pattern, player_named
from mafia_workflow.players.reading import choosing
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.reading.reasoning import NO, Answer, answer_in
from mafia_workflow.players.reading.speaking import UNCLEAR, spoken_words, without_own_name
from mafia_workflow.rules import Action, Ask, Verb, View
from mafia_workflow.rules.actions import PASS, SILENCE, SPOKEN
from mafia_workflow.rules.legality import one_line

MAX_REPLY_CHARACTERS = 2**20
# An answer is read up to here, which is far beyond any speech that the rules allow.
_LONGEST_ANSWER = 20_000

_CUT_OFF = "Your reply was cut off before it gave a whole answer. Be brief."
_WRAPPING = " \t\n\"'“”‘’`*_[]()<>{}「」【】.。"
_SILENT = r"(?:I(?: will|['’]ll)? )?(?:pass(?:es)?|wait|silence|(?:stays? )?silent|(?:says? )?nothing)"
_SILENT += "|我?(?:跳过|不抢话|不发言)"
_ALL_QUOTED = re.compile(r'[*_]{0,3}["“「].*["”」][*_.。]{0,4}')
_PASS_AND_WHY = r"(?:pass|跳过)[*_\"”]* ?(?:[.,(。，（—–-]|because|since).*"


def read(
    reply: str,
    cut_off: bool,
    view: View,
    answers: Mapping[str, Action],
    needs_label: bool = True,
    needs_quotes: bool = False,
) -> Action:
    """The action that a reply means, or `Unreadable`. Whether it is legal is left to the rules.

    `answers` are the wordings that the seat was offered. `needs_label` is false where the reply can hold no
    reasoning, so that a free speech need not be marked with `Answer:`. `needs_quotes` is true where the format asks
    for quotation marks after that label.
    """
    if len(reply) > MAX_REPLY_CHARACTERS:
        raise Unreadable(_CUT_OFF)
    cut_off = cut_off and own_turn(reply) == reply
    if not cut_off and reply in answers:
        return answers[reply]
    spoken = any(option.verb in SPOKEN for option in view.turn.options)
    answer = answer_in(reply, spoken)
    # A labelled speech that lost its last words is still a speech. Anything else may be half a thought.
    if cut_off and not (view.open_ended and answer and answer.is_labelled and answer.text):
        raise Unreadable(_CUT_OFF)
    if answer is None:
        raise Unreadable("Your reply held reasoning but no answer.")
    if answer.text in answers:
        return answers[answer.text]
    answer = answer._replace(text=answer.text[:_LONGEST_ANSWER])
    if not spoken:
        return _choice(answer, view)
    if _is_silence(answer, view):
        return next((option for option in view.turn.options if option in (PASS, Action(Verb.TALK))), SILENCE)
    if view.turn.ask is Ask.TALK:
        return _talk(answer, view)
    return _speech(answer, view, answers, needs_label, needs_quotes)


def read_typed(answer: str, view: View, answers: Mapping[str, Action]) -> Action:
    """Read an answer as a person types it, with no label. An empty one is a pass, and a speech is said as typed."""
    answer = answer.strip() or "Pass"
    is_speaking = view.open_ended and view.turn.ask not in (Ask.INTERRUPT, Ask.TALK)
    if is_speaking and not _overpower(answer, view) and not _is_silence(Answer(answer, is_labelled=True), view):
        quoted = re.fullmatch(r'["“]([^"“”]*)["”]', answer)
        return Action(Verb.SPEAK, text=quoted[1] if quoted else answer)
    return read(f"Answer: {answer}", False, view, answers)


def said_as_it_is(reply: str, view: View) -> Action:
    """The action of a reply under `speech_tokens`, where all of it is the speech and is always legal."""
    options = view.turn.options
    text = one_line(own_turn(reply))[: view.rules.speech_limit].rstrip()
    if not text and PASS in options:
        return PASS
    return next(option for option in options if option.verb in SPOKEN)._replace(text=text)


def _choice(answer: Answer, view: View) -> Action:
    text = answer.text.partition("\n")[0] if answer.is_labelled else answer.text
    if not text.strip(_WRAPPING):
        raise Unreadable("Your reply was empty.")
    if view.turn.ask is Ask.BID:
        return choosing.bid(text, view)
    if view.turn.ask is Ask.POTION:
        return choosing.potion(text, view)
    verb = next(option.verb for option in view.turn.options if option != PASS)
    if PASS in view.turn.options and choosing.passes(text, (verb,), view):
        return PASS
    return Action(verb, choosing.target(text, verb, view))


def _is_silence(answer: Answer, view: View) -> bool:
    """Whether the answer is empty, or its first line is a pass."""
    line = answer.text.partition("\n")[0].strip(_WRAPPING)
    if not answer.text.strip(_WRAPPING) or (view.turn.ask is Ask.INTERRUPT and NO.fullmatch(line)):
        return True
    return bool(re.fullmatch(rf"(?:{name_pattern((view.player,))} )?(?:{_SILENT}|{_PASS_AND_WHY})", line, re.I))


def _talk(answer: Answer, view: View) -> Action:
    """The Mafia's night talk. It needs no label, since only partners hear it."""
    if view.rules.speech == "claims":
        return Action(Verb.TALK, choosing.target(answer.text, Verb.TALK, view))
    words = spoken_words(answer.text, view)
    target = choosing.proposal(words, view)
    return Action(Verb.TALK, target if target in view.turn.targets(Verb.TALK) else None, words)


def _speech(answer: Answer, view: View, answers: Mapping[str, Action], needs_label: bool, needs_quotes: bool) -> Action:
    action, text = Action(Verb.SPEAK), answer.text
    overpower = _overpower(text, view) or _overpower(text.strip(_WRAPPING), view)
    if overpower:
        action, text = overpower
    if view.turn.ask is Ask.INTERRUPT:
        if not overpower:
            raise Unreadable("Either pass, or overpower the speaker and give your text.")
        action = action._replace(target=action.target or view.turn.targets(Verb.OVERPOWER)[0])
    words = spoken_words(text, view, needs_quotes and view.open_ended and answer.is_labelled)
    if not view.open_ended:
        action = action._replace(text=_menu_sentence(words, answers))
        if view.turn.closed and action not in answers.values():
            raise Unreadable("That is not one of the sentences that you may say.")
        return action
    if not answer.is_labelled:
        # With no label, only its form can show that a reply is all speech and no thought.
        is_marked = overpower or _ALL_QUOTED.fullmatch(text) or without_own_name(text, view) != text
        if (needs_label and not (is_marked or answer.follows_thinking)) or "\n\n" in text:
            raise Unreadable(UNCLEAR)
    return action._replace(text=words)


def _overpower(text: str, view: View) -> tuple[Action, str] | None:
    """The move that opens an answer such as "Overpower Bob: Listen", and the text after it."""
    name = name_pattern(view.players)
    move = rf"[*_]{{0,3}}(?:I |我)?(?:overpower|抢话)(?:[ :：*_\[]{{0,4}}({name})[*_\]]{{0,3}}|(?=\s*(?:$|[:：])))"
    opening = re.match(move, text, re.IGNORECASE)
    if not opening:
        return None
    target = player_named(opening[1], view.players) if opening[1] else None
    return Action(Verb.OVERPOWER, target), re.sub(r"\A[\s:：,，;；.\-–—]*(?:\*\* )?", "", text[opening.end() :])


def _menu_sentence(text: str, answers: Mapping[str, Action]) -> str:
    """The sentence of the menu that differs from the text only in case, punctuation and articles."""

    def essence(words: str) -> str:
        return re.sub(r"\b(?:the|an?)\b|[\W_]", "", re.sub("i['’]m", "i am", words.lower()))

    for wording, action in answers.items():
        sentence = wording if action.verb is Verb.SPEAK else re.split("[:：]", wording, maxsplit=1)[-1]
        if action.text and essence(sentence) == essence(text):
            return action.text
    return text
