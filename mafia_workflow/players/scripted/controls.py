"""Scripted controls: the yardsticks that a win rate is read against. They see only their seat's view."""

from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.players.scripted.mafias import (
    Assassin,
    Bluff,
    ClearingFramer,
    Counterclaim,
    FalseClear,
    Framer,
    SuspectingFramer,
    TrustingFramer,
)
from mafia_workflow.players.scripted.random_play import Babble, Random
from mafia_workflow.players.scripted.towns import Blind, Coordinated, PrivateVote, Reveal, Skeptic, Trusting
from mafia_workflow.rules import Side

CONTROLS: dict[str, type[Random]] = {
    "random": Random,
    "babble": Babble,
    "private_vote": PrivateVote,
    "reveal": Reveal,
    "trusting": Trusting,
    "coordinated": Coordinated,
    "blind": Blind,
    "skeptic": Skeptic,
    "counterclaim": Counterclaim,
    "bluff": Bluff,
    "assassin": Assassin,
    "false_clear": FalseClear,
    "framer": Framer,
    "framer_suspects": SuspectingFramer,
    "framer_trusts": TrustingFramer,
    "framer_clears": ClearingFramer,
}


def control_named(name: str, side: Side | None) -> type[Random]:
    if name not in CONTROLS:
        raise BadInput(f"'{name}' is not a control. {nearest(name, CONTROLS)}")
    if side and CONTROLS[name].side not in (None, side):
        suitable = [name for name, control in CONTROLS.items() if control.side in (None, side)]
        raise BadInput(f"The control '{name}' does not play {side}. These do: {', '.join(suitable)}.")
    return CONTROLS[name]
