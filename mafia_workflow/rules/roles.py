"""Sides, roles and how a game can end."""

from enum import StrEnum


class Side(StrEnum):
    TOWN = "town"
    MAFIA = "mafia"


class Outcome(StrEnum):
    TOWN = "town"
    MAFIA = "mafia"
    DRAW = "draw"

    def won_by(self, side: Side) -> bool:
        return self.value == side.value


class Role(StrEnum):
    MAFIA = "mafia"
    WEREWOLF = "werewolf"
    DETECTIVE = "detective"
    SEER = "seer"
    WITCH = "witch"
    HUNTER = "hunter"
    DOCTOR = "doctor"
    VILLAGER = "villager"

    @property
    def side(self) -> Side:
        return Side.MAFIA if self in KILLERS else Side.TOWN


KILLERS = (Role.MAFIA, Role.WEREWOLF)
INVESTIGATORS = (Role.DETECTIVE, Role.SEER)
SIDE_NAMES = {"town": Side.TOWN, "good_guy": Side.TOWN, "mafia": Side.MAFIA, "werewolf": Side.MAFIA}
