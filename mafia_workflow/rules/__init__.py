"""The rules of every game: standard library only, synchronous, and the same for every use."""

from mafia_workflow.rules.actions import Action, Ask, Request, Ruling, Verb
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.game import Game, Move, replay
from mafia_workflow.rules.roles import Outcome, Role, Side
from mafia_workflow.rules.settings import PRESETS, Rules, preset
from mafia_workflow.rules.view import View

__all__ = [
    "PRESETS",
    "Action",
    "Ask",
    "Event",
    "Game",
    "Kind",
    "Move",
    "Outcome",
    "Request",
    "Role",
    "Rules",
    "Ruling",
    "Side",
    "Verb",
    "View",
    "preset",
    "replay",
]
