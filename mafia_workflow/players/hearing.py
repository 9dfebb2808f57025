"""The claims that a speech plainly makes, whether it came from the menu or is free text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mafia_workflow.players.names import name_pattern, player_named
from mafia_workflow.rules import Kind, Role, View
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.roles import INVESTIGATORS

_ROLE_WORDS = {role.value: role for role in Role} | {
    "wolf": Role.WEREWOLF,
    "cop": Role.DETECTIVE,
    "黑手党": Role.MAFIA,
    "狼人": Role.WEREWOLF,
    "侦探": Role.DETECTIVE,
    "预言家": Role.SEER,
    "女巫": Role.WITCH,
    "猎人": Role.HUNTER,
    "医生": Role.DOCTOR,
    "村民": Role.VILLAGER,
}
_ROLE = "|".join(_ROLE_WORDS)
_ROLE_CLAIM = re.compile(
    r"(?:\bI\s?(?:am|['’]m)|\bmy role is|(?:^|(?<=[.!?] ))as|我是|我就是|我才是)\s?"
    rf"(?:(?:the|an?|your|real|true|just|actually|really|真的?)\s?){{0,3}}({_ROLE})(?![a-z'’]| (?:said|says|told))"
    rf"|(?:^|(?<=[.!?] ))({_ROLE}) here\b",
    re.IGNORECASE,
)
_CHECKED = r"(?:\bI(?:['’]ve| have)? (?:checked|investigated|inspected|scanned)|我(?:昨晚)?(?:查验|查|验)了?)"
_EVIL = r"mafia|werewolf|wolf|guilty|evil|黑手党|狼人?"
_GOOD = r"innocent|town|villager|good|clean|clear|witch|hunter|doctor|好人|村民|女巫|猎人|医生"
_FILLER = "last night|tonight|and|found(?: out)?|that|they|he|she|who|it|is|are|was|were|came back|turned out|to be|as"
# What may stand between a name and its verdict. It crosses a full stop only on the way to a pronoun.
_LINK = rf"(?:[\s:：,，\-–—]|[.。](?=\s?(?:they|he|she|他|她))|\b(?:{_FILLER})\b|['’](?:s|re)|他|她|结果){{0,20}}"
_VERDICT = rf"(?P<no>n['’]t |isn['’]t |not |不)?是?\s?(?:an? |the )?(?:(?P<evil>{_EVIL})|{_GOOD})(?![a-z])(?!\s?[?？])"
# A clause that supposes, doubts, or reports what somebody else said, claims nothing.
_NOT_A_CLAIM = re.compile(
    r"\b(if|suppose|says?|said|claims?|claimed|thinks?|believe|doubt|maybe|whether)\b|如果|说|觉得|怀疑", re.IGNORECASE
)


class Heard(NamedTuple):
    day: int
    speaker: str
    claim: Claim


def _asserted(text: str, match: re.Match[str]) -> bool:
    return not _NOT_A_CLAIM.search(re.split(r"[.!?,。！？，]", text[: match.start()])[-1])


@lru_cache(maxsize=8192)
def claims_in(text: str, players: tuple[str, ...]) -> tuple[Claim, ...]:
    """Role claims and reports of checks. "X is Mafia" is a report only beside a claim to investigate."""
    text = re.sub(r"[*`]", "", text)
    roles = [
        _ROLE_WORDS.get((match[1] or match[2]).lower())
        for match in _ROLE_CLAIM.finditer(text)
        if _asserted(text, match)
    ]
    claims = [Claim(Says.ROLE, role=role) for role in roles if role]
    opening = "" if any(role in INVESTIGATORS for role in roles) else rf"{_CHECKED}\s*"
    report = rf"{opening}(?P<name>{name_pattern(players)})(?:[\s,.:]+(?:and )?(?P=name))?{_LINK}{_VERDICT}"
    for match in re.finditer(report, text, re.IGNORECASE):
        if _asserted(text, match):
            guilty = bool(match["evil"]) != bool(match["no"])
            # "Not the Witch" says nothing about the side.
            if match["evil"] or not match["no"]:
                claims.append(Claim(Says.GUILTY if guilty else Says.CLEAR, player_named(match["name"], players)))
    return tuple(claims)


def claims_heard(view: View) -> Iterator[Heard]:
    for event in view.events:
        if event.text and event.player and event.kind in (Kind.SPEECH, Kind.LAST_WORDS):
            yield from (Heard(event.day, event.player, claim) for claim in claims_in(event.text, view.players))


def claims_to_investigate(claim: Claim) -> bool:
    return claim.says in (Says.GUILTY, Says.CLEAR) or claim.role in INVESTIGATORS
