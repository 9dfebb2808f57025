"""The claims that a speech plainly makes, whether it came from the menu or is free text.

Controls act on these, so a doubtful claim is not heard. docs/games.md says what that misses.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from mafia_workflow.players.names import name_pattern
from mafia_workflow.players.prompting.phrasebook import built_in
from mafia_workflow.players.reading.accusations import accused_in
from mafia_workflow.players.reading.check_reports import check_reports, is_supposed, with_names_for_pronouns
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
    r"(?:(?:the|an?|your|real|true|only|just|actually|really|indeed|simple|plain|ordinary|regular|innocent|humble|loyal"
    r"|normal|fellow|one and only|town['’]s|village)\s|真的?|一[张个名]|普通的?)*"
    rf"(?P<role>{'|'.join(_ROLE_WORDS)})"
)
_LEAD_IN = (
    r"(?:(?:yes|well|ok|okay|the truth is|I (?:can |must |have to |want to )?"
    r"(?:confess|admit|confirm|reveal|swear|assure you|promise))(?: that)?\W+)?"
)
_I_AM = re.compile(
    rf"{_LEAD_IN}(?:I\s?(?:really |actually )?(?:am|was|['’]m)(?: in fact| playing(?: as)?)?|I happen to be"
    rf"|I (?:have|hold) the role of|my role(?: is|:)|我[就才也确实]*是|我的身份是)\s?{_ROLE}"
    r"(?:$|[牌:：]|\s(?:here|too|myself|who|with|in|of this|this game|member|like you|trying|looking)\b)",
    re.IGNORECASE,
)
_AS_A = re.compile(rf"(?i)\W*(?:(?:speaking )?as|being|作为|身为)\s?{_ROLE}(?: myself| here)?[\s,，]+(?:I\b|my\b|我)")
# "As the Seer, I would have checked Carl" supposes the role. "As the Seer, I would like to report" claims it.
_IMAGINED = re.compile(
    r"\bI(?: would(?:n['’]t)?|['’]d| (?:could|might) have)\b"
    r"(?! (?:\w+ly )?(?:like|love|say|suggest|recommend|urge|ask|advise|propose|appreciate|rather|better)\b)"
    r"|[,，] ?我(?:就|早就|肯定)?会"
)
_IS_ME = re.compile(
    rf"(?:^|(?<=[.!?,])|(?<= but))\s*(?:who(?: is|['’]s) )?{_ROLE}"
    r"(?: is|\? (?:(?:it|that)(?:['’]s| is| would be))?|\?(?= I am[.!])) ?(?:me|I am)(?=[.!,]|$)",
    re.IGNORECASE,
)
_HERE = re.compile(rf"{_ROLE} here", re.IGNORECASE)
_ATTRIBUTED = re.compile(r"\W+(?:according to (?!m[ye])|or so |(?:\w+ )?(?:says?|said|claims?|thinks?)\b(?<!I think))")
_BEFORE_BUT = re.compile(r"(?i)^(?!.*\b(?:if|suppose|imagine)\b).*\bbut$")
_OWNS_IT = re.compile(r"\W*(?:$|(?:and |but |so )?(?:I\b|we|you|vote)|every|guys|haha|here|who|member|in this|我|牌)")
_DISOWNED = re.compile(
    r"(?i)\b(?:kidding|joking|a lie|false|untrue|not true|nonsense|absurd|sa(?:ys|id)|words|wants you|not(?=\W*$))\b"
)

_QUOTATION = re.compile(r'"[^"]*"|“[^”]*”|「[^」]*」|(?<!\w)[\'‘](?:[^\'‘’]|(?<=\w)[\'’](?=\w))*[\'’](?!\w)')

_SENTENCE = re.compile(r"[^.!?\n。！？]+[?？]?")
_CLAUSE_END = re.compile(r"([;,(；，（—]| - |\b(?:but|so|because|since|and)\b|所以|因为|但是?)", re.IGNORECASE)
_WRAPPING = " \t-•\"'“”‘’_[]()（）<>{}「」【】"
# Nothing said plainly is this long. The limit keeps the work on a huge speech linear.
_LONGEST_SENTENCE = 1000


class Heard(NamedTuple):
    day: int
    speaker: str
    claim: Claim


def claims_in(text: str, players: Sequence[str]) -> tuple[Claim, ...]:
    """The claims of a speech: the speaker's own role, then reports of checks, then accusations."""
    # Patterns are compiled for each list of names, so every seating of the same names gets the same list.
    return _claims_in(text, tuple(sorted(players)))


@lru_cache(maxsize=8192)
def _claims_in(text: str, players: tuple[str, ...]) -> tuple[Claim, ...]:
    own_words = _without_quotations(re.sub(r"[*`]", "", text))
    own_words = _with_plain_introductions(own_words, players) if players else own_words
    roles = list(_roles_claimed(own_words))
    investigates = any(role in INVESTIGATORS for role in roles)
    claims = [Claim(Says.ROLE, role=role) for role in roles]
    if players:
        own_words = with_names_for_pronouns(own_words, players)
        claims += check_reports(own_words, players, investigates)
        reported = {claim.target for claim in claims}
        claims += [Claim(Says.SUSPECT, name) for name in accused_in(own_words, players) if name not in reported]
    return tuple(dict.fromkeys(claims))


def _without_quotations(text: str) -> str:
    """Drop quotations, which are somebody else's words, unless they are the whole speech."""
    if re.search(r"\w", _QUOTATION.sub("", text)):
        return _QUOTATION.sub("…", text)
    return re.sub('["“”「」]', "", text).strip("'‘’")


def _with_plain_introductions(text: str, players: tuple[str, ...]) -> str:
    """Reword "I, Alice, am the Seer", "The Seer? That's me" and the like as "I am the Seer"."""
    name = name_pattern(players)
    text = re.sub(rf"\b(?:(?:I am|I['’]m|[Tt]his is) {name},|I, {name}, am)(?= (?:the|an?|your) )", "I am", text)
    text = re.sub(rf"(?:^|(?<=[.!?] )){name}, (?=(?:speaking )?as |being )", "", text)
    return _IS_ME.sub(r" I am the \g<role>", text)


def _roles_claimed(text: str) -> Iterator[Role]:
    for sentence in _SENTENCE.findall(text):
        if len(sentence) > _LONGEST_SENTENCE or sentence.endswith(("?", "？")):
            continue
        parts = _CLAUSE_END.split(sentence)
        for place in range(0, len(parts), 2):
            role = _role_claimed(parts[place].strip(_WRAPPING), "".join(parts[:place]), sentence)
            if role and not (role.side is Side.MAFIA and _DISOWNED.search(text)):
                yield role


def _role_claimed(clause: str, lead: str, sentence: str) -> Role | None:
    """The role that a clause claims for its speaker. `lead` is the part of the sentence before it."""
    match = _I_AM.match(clause) or _HERE.fullmatch(clause)
    if not (match or lead or _IMAGINED.search(sentence)):
        match = _AS_A.match(sentence)
    rest = sentence[len(lead) :].partition(match["role"])[2] if match else ""
    if not match or _ATTRIBUTED.match(rest) or is_supposed(_BEFORE_BUT.sub("", lead)):
        return None
    role = _ROLE_WORDS.get(match["role"].lower())
    # Few players confess. With other words around it, "I am Mafia" is nearly always being denied.
    stands_alone = re.fullmatch(rf"\W*{_LEAD_IN}", lead, re.IGNORECASE) and _OWNS_IT.match(rest)
    is_in_doubt = not stands_alone or re.search(r"\bwould|\bI['’]d\b", sentence)
    return None if role and role.side is Side.MAFIA and is_in_doubt else role


def claims_heard(view: View) -> Iterator[Heard]:
    """Every role claim and report of a check that a seat has heard, in order."""
    return (heard for heard in _heard(view) if heard.claim.says is not Says.SUSPECT)


def accusations_heard(view: View) -> Iterator[Heard]:
    """Every accusation of another player that a seat has heard, in order."""
    return (heard for heard in _heard(view) if heard.claim.says is Says.SUSPECT and heard.claim.target != heard.speaker)


def _heard(view: View) -> Iterator[Heard]:
    for event in view.events:
        if event.text and event.player and event.kind in (Kind.SPEECH, Kind.LAST_WORDS):
            yield from (Heard(event.day, event.player, claim) for claim in claims_in(event.text, view.players))


def claims_to_investigate(claim: Claim) -> bool:
    """Whether a claim reports a check, or names a role that makes them."""
    return claim.says in (Says.GUILTY, Says.CLEAR) or claim.role in INVESTIGATORS
