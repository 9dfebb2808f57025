"""Whether an action answers a request, and if not, why. A reason uses only what that player knows."""

import unicodedata

from mafia_workflow.rules.actions import SPOKEN, Action, Request, Verb
from mafia_workflow.rules.claims import menu
from mafia_workflow.rules.state import GameState

# Control codes, invisible formatting and lone surrogates.
_UNPRINTED = ("Cc", "Cf", "Cs")


def one_line(text: str) -> str:
    """A speech is one line of visible text, so that it cannot start a line of the record."""
    if not text.isprintable():
        text = "".join(c for c in text if c.isspace() or unicodedata.category(c) not in _UNPRINTED)
    return " ".join(text.split())


def mistake(state: GameState, player: str, request: Request, action: Action) -> str | None:
    verb, target, text, bid = action
    if (verb, target, "", bid) not in request.options:
        return _wrong_option(state, player, request, action)
    if not text:
        return None
    rules = state.rules
    if verb not in SPOKEN:
        return f"'{verb}' takes no text."
    if len(text) > rules.speech_limit:
        return f"The speech has {len(text)} characters, and the limit is {rules.speech_limit}."
    if rules.speech == "claims":
        if verb is Verb.TALK:
            return "Only a proposal can be made in this game, with no text."
        if text not in menu(rules, state.players, state.alive, player):
            return "That is not one of the sentences that you may say."
    return None


def _wrong_option(state: GameState, player: str, request: Request, action: Action) -> str:
    verb, target, _, bid = action
    verbs = tuple(dict.fromkeys(option.verb for option in request.options))
    if verb not in verbs:
        return f"You cannot {verb} now. You can: {', '.join(verbs)}."
    if verb is Verb.BID:
        return f"A bid is a whole number from 0 to {request.options[-1].bid}, with no target."
    if bid is not None:
        return f"'{verb}' takes no bid."
    if not request.targets(verb):
        return f"'{verb}' takes no target."
    if target is None:
        return "No player was named."
    if target not in state.players:
        return "No player has that name."
    if target not in state.alive:
        return f"{target} has left the game."
    if target == player:
        return "You cannot choose yourself."
    return f"{target} cannot be chosen now."
