"""The claims that a speech plainly makes, whether it came from the menu or is free text.

Controls act on these, so a doubtful claim is not heard. docs/games.md says what that misses.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from mafia_workflow.players.clauses import Clause, clauses
from mafia_workflow.players.names import name_pattern, player_named
from mafia_workflow.players.phrasebook import built_in
from mafia_workflow.rules import Kind, Role, Side, View
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.roles import INVESTIGATORS

_SYNONYMS = {
    Role.WEREWOLF: ("wolf", "狼"),
    Role.DETECTIVE: ("cop", "sheriff", "investigator"),
    Role.DOCTOR: ("守卫",),
    Role.VILLAGER: ("civilian", "citizen", "townie", "平民"),
}
_ROLE_WORDS = {
    word: role for role in Role for word in (role.value, built_in("zh")[f"role.{role}"], *_SYNONYMS.get(role, ()))
}
_ROLE = (
    r"(?:(?:the|an?|your|real|true|only|just|actually|really|indeed|simple|plain|ordinary|regular)\s|真的?|一[张个名]|普通的?)*"
    rf"(?P<role>{'|'.join(_ROLE_WORDS)})"
)
_LEAD_IN = r"(?:(?:yes|well|ok|okay|I (?:confess|admit|confirm|reveal)|the truth is)(?: that)?\W+)?"
_I_AM = re.compile(
    rf"{_LEAD_IN}(?:I\s?(?:really |actually )?(?:am|was|['’]m)|my role is|我[就才也确实]*是|我的身份是)\s?{_ROLE}"
    r"(?:$|[牌:：]|\s(?:here|too|myself|who|with|in|of this|member)\b)",
    re.IGNORECASE,
)
_AS_A = re.compile(rf"\W*(?:(?:as|作为)\s?{_ROLE}[\s,，]+(?:I\b|my\b|我))", re.IGNORECASE)
_HERE = re.compile(rf"{_ROLE} here", re.IGNORECASE)

_LOOKED = r"checked|investigated|inspected|scanned|divined"
_I_CHECKED = (
    rf"(?:\bI(?:['’]ve| have| had)?(?: also| just| then)?|\bI\s?(?:am|['’]m) the \w+ and) (?:{_LOOKED})(?: player)?\s"
    r"|(?:我|(?<![^，。,.！!]))(?:昨[晚天夜]|第.[晚夜])?我?(?:查验|查|验)(?:了|的是?)?"
)
_MY_CHECK = r"\bmy (?:[\w'’]+ ){0,2}(?:check|investigation|inspection|divination|result|vision)s?(?: last night)?"
_SHOWS = r"(?:show(?:s|ed)?|reveal(?:s|ed)?|confirm(?:s|ed)?|found|says|of|on)(?: me)?(?: that)?"
_EVIL = r"mafia|werewolf|wolf|guilty|evil|黑手党|狼人?|查杀"
_GOOD = (
    r"innocent|town|townie|villager|civilian|human|good|clean|clear|witch|hunter|doctor"
    r"|好人|金水|[村平]民|女巫|猎人|医生"
)
_FILLER = (
    r"last night|tonight|on night \w+|and|I|can|confirm(?:ed|s)?|found(?: out)?|discovered|learn(?:ed|t)|show(?:s|ed)"
    r"|revealed|the result|that|they|he|she|him|her|them|who|it|is|are|was|were|came back|turn(?:ed|s) out|to be|as"
    r"|definitely|indeed|actually|in fact"
)
# What may stand between a checked name and its verdict. It crosses a full stop only on the way to a pronoun.
_LINK = (
    rf"(?:[\s:：,，\-–—]|[.。](?=\s?(?:they|he|she|the result|他|她))"
    rf"|\b(?:{_FILLER})\b|['’](?:s|re)|他|她|结果|发现){{0,24}}"
)
# What may stand before a name that is the subject of a verdict. In "whoever defends Bob is Mafia", Bob is not.
_AS_SUBJECT = rf"(?:(?<![a-z] )|\b(?:{_FILLER}|but|so|because|now|know|sure|certain|you|player) )"
_IS = r"(?:\s?(?:is|was|['’]s|came back|:|：)\s?(?:definitely |confirmed )?|(?=不?是|查杀|金水))"
# A verdict ends its clause: "is a werewolf only in Carl's dreams" is none.
_VERDICT = (
    rf"(?P<no>n['’]t |isn['’]t |not |不)?是?(?:我的|一?[个张匹])?\s?(?:an? |the )?(?:(?P<evil>{_EVIL})|{_GOOD})"
    r"(?: member)?"
    r"(?=\s*(?:$|[.!,;(。！，；（—\n-])|\s(?:and|so|but|because|too|last night|tonight)\b)"
)
# A sentence that supposes, doubts, or reports what somebody else said, claims nothing from there on.
_NOT_A_CLAIM = re.compile(
    r"\b(if|suppose|imagine|pretend|says?|said|claims?|claimed|thinks?|believe|doubt|maybe|whether|wish)\b"
    r"|\b(n?either|n?one of)\b|或|要么"
    r"|如果|假如|假设|就算|即使|要是|说|觉得|认为|怀疑",
    re.IGNORECASE,
)
_QUOTATION = re.compile(r'"[^"]*"|“[^”]*”|「[^」]*」')


class Heard(NamedTuple):
    day: int
    speaker: str
    claim: Claim


def claims_in(text: str, players: Sequence[str]) -> tuple[Claim, ...]:
    """Role claims, and then reports of checks. "X is Mafia" is a report only beside a claim to investigate."""
    return _claims_in(text, tuple(players))


@lru_cache(maxsize=8192)
def _claims_in(text: str, players: tuple[str, ...]) -> tuple[Claim, ...]:
    own_words = _without_quotations(re.sub(r"[*`]", "", text))
    roles = [role for clause in clauses(own_words) if (role := _role_claimed(clause))]
    investigates = any(role in INVESTIGATORS for role in roles)
    reports = sorted(_reports(own_words, players, investigates), key=lambda report: report[0]) if players else []
    claims = [*(Claim(Says.ROLE, role=role) for role in roles), *(claim for _, claim in reports)]
    return tuple(dict.fromkeys(claims))


def _without_quotations(text: str) -> str:
    """They are somebody else's words, unless they are the whole speech."""
    if re.search(r"\w", _QUOTATION.sub("", text)):
        return _QUOTATION.sub("…", text)
    return re.sub('["“”「」]', "", text)


def _role_claimed(clause: Clause) -> Role | None:
    match = _I_AM.match(clause.text) or _HERE.fullmatch(clause.text)
    if not clause.lead:
        match = match or _AS_A.match(clause.sentence)
    if not match or _NOT_A_CLAIM.search(clause.lead) or clause.sentence.endswith(("?", "？")):
        return None
    role = _ROLE_WORDS.get(match["role"].lower())
    # Few players confess. After any other words, "I am Mafia" is nearly always being denied.
    is_led_up_to = not re.fullmatch(rf"\W*{_LEAD_IN}", clause.lead, re.IGNORECASE)
    is_supposed = re.search(r"\bwould|\bI['’]d\b", clause.sentence)
    return None if role and role.side is Side.MAFIA and (is_led_up_to or is_supposed) else role


def _reports(text: str, players: tuple[str, ...], investigates: bool) -> Iterator[tuple[int, Claim]]:
    """Each with its place in the text."""
    name = rf"(?P<name>{name_pattern(players)})"
    patterns = [
        rf"(?:{_I_CHECKED}|{_MY_CHECK} {_SHOWS} ){name}(?:[\s,.:]+(?:and )?(?P=name))?{_LINK}{_VERDICT}",
        rf"{name}{_IS}{_VERDICT}\W+(?:because )?I (?:{_LOOKED}) (?:him|her|them|(?P=name))\b",
        rf"{_MY_CHECK} cleared {name}",
    ]
    if investigates:
        patterns.append(rf"{_AS_SUBJECT}{name}{_IS}{_VERDICT}")
        patterns += [rf"(?P<evil>查杀)了?{name}", rf"给{name}发?(?:(?P<evil>查杀)|金水)"]
    for pattern in patterns:
        for match in re.finditer(pattern, text, re.IGNORECASE):
            is_evil, is_denied = (bool(match.groupdict().get(part)) for part in ("evil", "no"))
            lead = re.split(r"[.!?。！？]", text[max(0, match.start() - 200) : match.start()])[-1]
            # "Not the Witch" says nothing about the side.
            if not _NOT_A_CLAIM.search(lead) and (is_evil or not is_denied):
                says = Says.GUILTY if is_evil and not is_denied else Says.CLEAR
                yield match.start("name"), Claim(says, player_named(match["name"], players))


def claims_heard(view: View) -> Iterator[Heard]:
    for event in view.events:
        if event.text and event.player and event.kind in (Kind.SPEECH, Kind.LAST_WORDS):
            yield from (Heard(event.day, event.player, claim) for claim in claims_in(event.text, view.players))


def claims_to_investigate(claim: Claim) -> bool:
    return claim.says in (Says.GUILTY, Says.CLEAR) or claim.role in INVESTIGATORS
