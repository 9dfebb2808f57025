"""The words that may stand before any player's name, as in `deaf:coordinated`, and what each wraps it in."""

from collections.abc import Callable
from functools import partial

from mafia_workflow.players.disguises import DISGUISES
from mafia_workflow.players.player import Player
from mafia_workflow.players.scripted.handicaps import Deaf, Mute
from mafia_workflow.players.scripted.voices import Voiced

WRAPPERS: dict[str, Callable[[Player], Player]] = {
    "deaf": Deaf,
    "mute": Mute,
    "varied": partial(Voiced, voice="varied"),
    "unseen": partial(Voiced, voice="unseen"),
}
MODIFIERS = (*WRAPPERS, *DISGUISES)
