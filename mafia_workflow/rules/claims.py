"""The menu of sentences under `speech: claims`. It is the same for every role, and anyone may lie."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from mafia_workflow.rules.roles import Role
from mafia_workflow.rules.settings import Rules


class Says(StrEnum):
    ROLE = "role"
    GUILTY = "guilty"
    CLEAR = "clear"
    SUSPECT = "suspect"
    TRUST = "trust"


class Claim(NamedTuple):
    says: Says
    target: str | None = None
    role: Role | None = None

    def sentence(self, rules: Rules) -> str:
        match self.says:
            case Says.ROLE:
                article = {Role.MAFIA: "", Role.WEREWOLF: "a ", Role.VILLAGER: "a "}
                role = self.role or Role.VILLAGER
                return f"I am {article.get(role, 'the ')}{role.title()}"
            case Says.GUILTY:
                return f"I checked {self.target}: {rules.killer.title()}"
            case Says.CLEAR:
                return f"I checked {self.target}: not {rules.killer.title()}"
            case Says.SUSPECT | Says.TRUST:
                return f"I {self.says} {self.target}"


@lru_cache(maxsize=4096)
def menu(rules: Rules, players: tuple[str, ...], alive: tuple[str, ...], speaker: str | None) -> dict[str, Claim]:
    """Sentence to claim. A check may name the dead, since last night's target may have died at dawn."""
    claims = [Claim(Says.ROLE, role=role) for role in rules.roles]
    for verdicts, names in (((Says.GUILTY, Says.CLEAR), players), ((Says.SUSPECT, Says.TRUST), alive)):
        claims += [Claim(says, name) for says in verdicts for name in names if name != speaker]
    return {claim.sentence(rules): claim for claim in claims}
