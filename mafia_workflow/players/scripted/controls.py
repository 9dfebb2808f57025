"""Scripted controls: the yardsticks that a win rate is read against. They see only their seat's view."""

from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.players.scripted import mafias, towns
from mafia_workflow.players.scripted.random_play import Babble, Random
from mafia_workflow.rules import Side

CONTROLS: dict[str, type[Random]] = {
    "random": Random,
    "babble": Babble,
    "private_vote": towns.PrivateVote,
    "reveal": towns.Reveal,
    "trusting": towns.Trusting,
    "coordinated": towns.Coordinated,
    "blind": towns.Blind,
    "skeptic": towns.Skeptic,
    "counterclaim": mafias.Counterclaim,
    "bluff": mafias.Bluff,
    "assassin": mafias.Assassin,
    "false_clear": mafias.FalseClear,
    "framer": mafias.Framer,
    "framer_suspects": mafias.SuspectingFramer,
    "framer_trusts": mafias.TrustingFramer,
    "framer_clears": mafias.ClearingFramer,
}


def control_named(name: str, side: Side | None) -> type[Random]:
    if name not in CONTROLS:
        raise BadInput(f"'{name}' is not a control. {nearest(name, CONTROLS)}")
    if side and CONTROLS[name].side not in (None, side):
        suitable = [name for name, control in CONTROLS.items() if control.side in (None, side)]
        raise BadInput(f"The control '{name}' does not play {side}. These do: {', '.join(suitable)}.")
    return CONTROLS[name]
