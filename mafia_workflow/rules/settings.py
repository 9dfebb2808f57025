"""The settings that define a game, and the presets."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, get_args, get_origin

from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.rules.roles import INVESTIGATORS, SPECIALS, Role, Side

# Bump when the same settings, seed and moves would give another game.
RULES_VERSION = 1

# None is an everyday word. Each is one token for SmolLM2, so that no name is cheaper to choose than another.
NAMES = (
    *("Alice", "Bob", "Carl", "David", "Emily", "Fred", "George", "Henry", "Jane", "Maria"),
    *("Neil", "Paul", "Richard", "Sarah", "Tom", "Victor", "William", "Anna", "Chris", "Elizabeth"),
)
_LIMITS = {
    "players": (4, len(NAMES)),
    "mafia": (1, len(NAMES)),
    "max_days": (1, 100),
    "discussion_rounds": (0, 20),
    "mafia_talk_rounds": (0, 20),
    "speech_limit": (50, 10_000),
}


@dataclass(frozen=True)
class Rules:
    """The defaults are the `mafia6` preset. docs/games.md explains each field."""

    players: int = 6
    mafia: int = 1
    werewolves: bool = False
    detective: bool = True
    seer: bool = False
    witch: bool = False
    hunter: bool = False
    doctor: bool = False
    first_phase: Literal["night", "day"] = "night"
    max_days: int = 5
    reveal_roles: bool = True
    mafia_talk_rounds: int = 0
    self_heal: bool = True
    discussion: Literal["scheduled", "open_floor", "bidding"] = "scheduled"
    discussion_rounds: int = 3
    speech: Literal["free", "claims"] = "free"
    speech_limit: int = 500
    overpower: bool = True
    last_words: bool = False
    runoff: bool = True
    abstain: bool = False
    self_vote: bool = False
    possessed: bool = False
    medium: bool = False
    first_night_kill: bool = True
    night_pass: bool = False
    kill_partner: bool = False
    mafia_wins: Literal["parity", "side_kill"] = "parity"
    final_tie: Literal["draw", "nobody"] = "draw"
    fixed_night: bool = False
    speaking_order: Literal["announced", "secret"] = "announced"

    def __post_init__(self) -> None:
        for field in fields(self):
            _check_field(field.name, field.type, getattr(self, field.name))
        if self.mafia_wins == "parity" and 2 * self.mafia >= self.players:
            raise BadInput(
                f"rules.mafia: {self.mafia} of {self.players} players is at least half, "
                "so the game is decided at the deal. Add players or lower rules.mafia."
            )
        if len(self.cast) > self.players:
            raise BadInput(
                f"rules.players: the cast ({', '.join(self.cast)}) needs {len(self.cast)} seats, "
                f"and there are {self.players}."
            )
        if self.mafia_wins == "side_kill" and not any(role.side is Side.TOWN for role in self.cast):
            raise BadInput("rules.mafia: the cast has no Town. Add players or lower rules.mafia.")
        others = [role for role in self.roles if role in SPECIALS and role not in INVESTIGATORS]
        if self.fixed_night and others:
            raise BadInput(f"rules.fixed_night: such a night has no place for the {others[0].title()}.")

    @property
    def killer(self) -> Role:
        return Role.WEREWOLF if self.werewolves else Role.MAFIA

    @cached_property
    def cast(self) -> tuple[Role, ...]:
        """One role per seat, before the deal."""
        named = (self.killer,) * self.mafia + tuple(role for role in SPECIALS if getattr(self, role))
        return named + (Role.VILLAGER,) * (self.players - len(named))

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        """Each role of the cast, once."""
        return tuple(dict.fromkeys(self.cast))


def _check_field(name: str, kind: Any, value: Any) -> None:
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise BadInput(f"rules.{name}: {value!r} is not known. {nearest(str(value), get_args(kind))}")
    elif kind is bool:
        if not isinstance(value, bool):
            raise BadInput(f"rules.{name}: must be true or false, not {value!r}.")
    else:
        low, high = _LIMITS[name]
        if type(value) is not int or not low <= value <= high:
            raise BadInput(f"rules.{name}: must be a whole number from {low} to {high}, not {value!r}.")


_WEREWOLF7 = Rules(
    players=7,
    mafia=2,
    werewolves=True,
    detective=False,
    seer=True,
    witch=True,
    max_days=10,
    reveal_roles=False,
    mafia_talk_rounds=3,
    discussion_rounds=1,
    overpower=False,
    last_words=True,
    runoff=False,
)
_AIWOLF5 = Rules(
    players=5,
    werewolves=True,
    possessed=True,
    first_night_kill=False,
    max_days=10,
    reveal_roles=False,
    discussion_rounds=2,
    overpower=False,
)
PRESETS = {
    "mafia6": Rules(),
    "werewolf7": _WEREWOLF7,
    "werewolf9": replace(_WEREWOLF7, players=9, mafia=3, hunter=True, mafia_talk_rounds=2, self_heal=False),
    "aiwolf5": _AIWOLF5,
    "aiwolf13": replace(_AIWOLF5, players=13, mafia=3, medium=True, doctor=True, mafia_talk_rounds=2),
    # Mini-Mafia (arXiv 2509.23023).
    "mini": Rules(
        players=4,
        fixed_night=True,
        max_days=1,
        reveal_roles=False,
        discussion_rounds=2,
        speaking_order="secret",
        speech_limit=200,
        overpower=False,
        runoff=False,
    ),
}
RULE_NAMES = tuple(field.name for field in fields(Rules))


def preset(name: str = "mafia6", /, **changes: Any) -> Rules:
    """A preset with some settings changed."""
    if not isinstance(name, str) or name not in PRESETS:
        raise BadInput(f"preset: {name!r} is not known. {nearest(str(name), PRESETS)}")
    for key in changes:
        if key not in RULE_NAMES:
            raise BadInput(f"rules.{key}: no such rule. {nearest(key, RULE_NAMES)}")
    return replace(PRESETS[name], **changes)
