"""Who plays each role."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from mafia_workflow.rules import Role, Rules, Side
from mafia_workflow.workflow.specs import PlayerSpec


class Purpose(StrEnum):
    """Why a named lineup is played."""

    HELD_OUT = "held_out"
    CONTROL = "control"
    # The three kinds of probe.
    OPPONENT = "opponent"
    PARTNER = "partner"
    ABLATION = "ablation"
    # A script against the probes' opponents, for comparison.
    SCRIPT = "script"
    # A pairing of `mafia eval` or of a league.
    PAIRING = "pairing"


@dataclass(frozen=True)
class Lineup:
    players: Mapping[Role, PlayerSpec]
    # The roles that learn. Outside training, they are the roles whose player is measured.
    trainable: frozenset[Role] = frozenset()
    purpose: Purpose = Purpose.PAIRING
    name: str = ""
    # What a table calls a probe, and a few words that explain it.
    label: str = ""
    about: str = ""

    @classmethod
    def of(
        cls,
        rules: Rules,
        by_side: Mapping[Side, PlayerSpec],
        by_role: Mapping[Role, PlayerSpec] = {},
        trainable: frozenset[Role] = frozenset(),
    ) -> "Lineup":
        """Each role gets its own player, or else its side's. In a seat that it has no plan for, `random` plays."""
        players = {}
        for role in rules.roles:
            player = by_role.get(role) or by_side[role.side]
            players[role] = player if player.plays(role.side) else PlayerSpec.control("random")
        return cls(players, trainable)

    @property
    def side(self) -> Side:
        """The side that is measured. It is Town if no role is singled out."""
        return next((role.side for role in self.trainable), Side.TOWN)

    @property
    def specs(self) -> set[PlayerSpec]:
        """Everyone who takes part, without their wrappers. Teachers are among them."""
        return {each.unwrapped for spec in self.players.values() for each in (spec, spec.teacher) if each}

    @property
    def language(self) -> str:
        """The language of its models' prompts, which its scripts speak too."""
        return next((spec.style.language for spec in self.players.values() if spec.is_a_model), "en")


def roles_for_a_partner(trainable: frozenset[Role]) -> list[Role]:
    """The roles that a partner can take: those whose side has another trained role."""
    return sorted(role for role in trainable if any(other.side is role.side for other in trainable - {role}))
