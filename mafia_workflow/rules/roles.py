"""Sides, roles and how a game can end."""

from enum import StrEnum
from functools import cached_property


class Side(StrEnum):
    TOWN = "town"
    MAFIA = "mafia"

    @property
    def other(self) -> "Side":
        return Side.MAFIA if self is Side.TOWN else Side.TOWN


class Outcome(StrEnum):
    TOWN = "town"
    MAFIA = "mafia"
    DRAW = "draw"

    def won_by(self, side: Side) -> bool:
        return self.value == side.value


class Role(StrEnum):
    """Casts are dealt in this order, so a new role goes just before the Villager. Its rules are in `powers/`."""

    MAFIA = "mafia"
    WEREWOLF = "werewolf"
    DETECTIVE = "detective"
    SEER = "seer"
    WITCH = "witch"
    HUNTER = "hunter"
    DOCTOR = "doctor"
    POSSESSED = "possessed"
    MEDIUM = "medium"
    VILLAGER = "villager"

    @cached_property
    def side(self) -> Side:
        return Side.MAFIA if self in _WIN_WITH_MAFIA else Side.TOWN


KILLERS = (Role.MAFIA, Role.WEREWOLF)
_WIN_WITH_MAFIA = (*KILLERS, Role.POSSESSED)
# A cast has at most one of each, and a flag of that name in `Rules`.
SPECIALS = tuple(role for role in Role if role not in (*KILLERS, Role.VILLAGER))
INVESTIGATORS = (Role.DETECTIVE, Role.SEER)
SIDE_NAMES = {"town": Side.TOWN, "good_guy": Side.TOWN, "mafia": Side.MAFIA, "werewolf": Side.MAFIA}
