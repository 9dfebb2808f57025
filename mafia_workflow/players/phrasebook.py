"""The sentences that prompts are made of."""

from functools import lru_cache
from pathlib import Path

import yaml

from mafia_workflow.config.schema import Style
from mafia_workflow.rules import Role, Rules
from mafia_workflow.rules.claims import Claim, Says

_BUILT_IN = Path(__file__).parent / "phrasebooks"


@lru_cache(maxsize=16)
def phrases_for(style: Style) -> dict[str, str]:
    phrases = yaml.safe_load((_BUILT_IN / "en.yaml").read_text(encoding="utf-8"))
    del phrases["version"]
    if style.prompt == "compact":
        phrases |= {key.removeprefix("compact."): text for key, text in phrases.items() if "compact." in key}
    return {key: text for key, text in phrases.items() if "compact." not in key}


class Phrasebook:
    def __init__(self, style: Style, rules: Rules) -> None:
        self._phrases = phrases_for(style)
        self._words = {"killer": self.role(rules.killer), "killers": self.role(rules.killer, 2)}

    def __call__(self, key: str, **fields: object) -> str:
        return self._phrases[key].format(**self._words, **fields)

    def role(self, role: Role, count: int = 1) -> str:
        return self._phrases[f"role.{role}" if count == 1 else f"roles.{role}"]

    def listed(self, items: tuple[str, ...] | list[str]) -> str:
        return self._phrases["list"].join(items)

    def claim(self, claim: Claim) -> str:
        if claim.says is not Says.ROLE or claim.role is None:
            return self(f"claim.{claim.says}", target=claim.target)
        kinds = {Role.MAFIA: "killer", Role.WEREWOLF: "common_role", Role.VILLAGER: "common_role"}
        return self(f"claim.{kinds.get(claim.role, 'role')}", role=self.role(claim.role))
