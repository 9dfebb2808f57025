"""A mix: players by name, each with the weight of its share of the groups."""

import logging
from collections.abc import Collection, Mapping

from mafia_workflow.errors import BadInput
from mafia_workflow.players.disguises import DISGUISES
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Side
from mafia_workflow.workflow.specs import AUXILIARY, SELF, modifiers_of, without_modifiers

log = logging.getLogger(__name__)

Mix = Mapping[str, float]


def side_of(name: str) -> Side | None:
    """The one side that a player of this name can play. None is either."""
    if not DISGUISES.keys().isdisjoint(modifiers_of(name)):
        return Side.MAFIA
    control = CONTROLS.get(without_modifiers(name).lower())
    return control.side if control else None


def playable(mix: Mix, sides: Collection[Side], key: str) -> dict[str, float]:
    """Those of a mix who can play one of these sides. So one mix can serve whichever side is trained."""
    weighted = {name: weight for name, weight in sorted(mix.items()) if weight}
    if not weighted:
        raise BadInput(f"{key}: a mix needs at least one player whose weight is above 0.")
    kept = {name: weight for name, weight in weighted.items() if side_of(name) in (None, *sides)}
    left_out = ", ".join(name for name in weighted if name not in kept)
    if not kept and all(without_modifiers(name) == SELF for name in weighted) and key == "opponents":
        log.info("%s: %s can play only Mafia, so the opponent is auxiliary_model.", key, left_out)
        return {AUXILIARY: 1.0}
    if not kept:
        raise BadInput(f"{key}: {left_out} does not play {min(sides)}, and the mix needs a player who does.")
    if left_out:
        log.info("%s: this run needs players of %s, so it does not use %s.", key, min(sides).title(), left_out)
    return kept


def drawn(mix: Mix, point: float) -> str:
    """The name whose share covers this point from 0 to 1."""
    point *= sum(mix.values())
    for name, weight in mix.items():
        point -= weight
        if point < 0:
            return name
    return max(mix)
