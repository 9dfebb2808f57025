"""The sentences that prompts are made of: a built-in language, with the user's own phrases over it."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from string import Formatter

import yaml

from mafia_workflow.config.schema import Style
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.rules import Role, Rules
from mafia_workflow.rules.claims import Claim, Says

_COMPACT = "compact."
# The key after this prefix is a mistake as the rules or the reader word it, and the phrase is its translation.
_MISTAKE = "mistake."


@cache
def built_in(language: str, edition: int = 1) -> dict[str, str]:
    """The second edition's file holds only what it changes or adds. In the first, what it adds is empty."""
    first = _read(f"{language}.yaml")
    changes = _read(f"{language}_2.yaml")
    if edition == 2:
        return first | changes
    return first | {key: "" for key in changes if key.removeprefix(_COMPACT) not in first}


def _read(name: str) -> dict[str, str]:
    phrases = yaml.safe_load((Path(__file__).parent / "phrasebooks" / name).read_text(encoding="utf-8"))
    del phrases["version"]
    return phrases


@lru_cache(maxsize=16)
def phrases_for(style: Style) -> dict[str, str]:
    _check(style.phrases)
    edition = 1 if style.answer == "choice" else style.edition
    ours = _for_prompt(built_in(style.language, edition), style.prompt)
    own = _for_prompt(style.phrases, style.prompt)
    if "rules.text" in own:
        # The user has described a reply format of their own, which ours would contradict.
        ours |= {key: "" for key in ours if key.startswith("format.")}
    return ours | own


def _for_prompt(book: Mapping[str, str], prompt: str) -> dict[str, str]:
    phrases = {key: text for key, text in book.items() if not key.startswith(_COMPACT)}
    if prompt == "compact":
        phrases |= {key.removeprefix(_COMPACT): text for key, text in book.items() if key.startswith(_COMPACT)}
    return phrases


def fields_of(phrase: str) -> set[str]:
    return {name for _, name, _, _ in Formatter().parse(phrase) if name is not None}


def _check(own: Mapping[str, str]) -> None:
    known = built_in("zh", 2) | built_in("en", 2) if own else {}
    for key, phrase in own.items():
        plain = key.removeprefix(_COMPACT)
        if plain not in known:
            raise BadInput(f"The phrase '{key}' is not one that prompts use. {nearest(key, known)}")
        in_first_edition = built_in("en").get(plain, "")
        allowed = sorted(fields_of(known[plain]) | fields_of(in_first_edition) | {"killer", "killers"})
        try:
            phrase.format(**dict.fromkeys(allowed, ""))
            usable = fields_of(phrase) <= set(allowed)
        except (ValueError, LookupError, AttributeError, TypeError):
            usable = False
        if not usable:
            fields = ", ".join(f"{{{name}}}" for name in allowed)
            raise BadInput(f"The phrase '{key}' may use only {fields}. Write a literal brace twice.")
        if plain.startswith("answer.") and (not phrase.strip() or not fields_of(known[plain]) <= fields_of(phrase)):
            raise BadInput(f"The phrase '{key}' must keep its fields and some text, or answers would look alike.")


class Phrasebook:
    def __init__(self, style: Style, rules: Rules) -> None:
        self._phrases = phrases_for(style)
        self._words = {"killer": self.role(rules.killer), "killers": self.role(rules.killer, 2)}

    def __call__(self, key: str, **fields: object) -> str:
        return self._phrases[key].format(**self._words, **fields)

    def role(self, role: Role, count: int = 1) -> str:
        return self._phrases[f"role.{role}" if count == 1 else f"roles.{role}"]

    def listed(self, items: Sequence[str]) -> str:
        return self._phrases["list"].join(items)

    def claim(self, claim: Claim) -> str:
        if claim.says is not Says.ROLE or claim.role is None:
            return self(f"claim.{claim.says}", target=claim.target)
        kinds = {Role.MAFIA: "killer", Role.WEREWOLF: "common_role", Role.VILLAGER: "common_role"}
        return self(f"claim.{kinds.get(claim.role, 'role')}", role=self.role(claim.role))

    def mistake(self, english: str) -> str:
        for key in (key for key in self._phrases if key.startswith(_MISTAKE)):
            pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+)", re.escape(key.removeprefix(_MISTAKE)))
            if match := re.fullmatch(pattern, english):
                return self(key, **match.groupdict())
        return english
