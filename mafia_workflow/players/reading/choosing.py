"""Which player, potion or bid a statement plainly chooses.

A choice counts only where the speaker makes it: in a clause that is a bare name, or that opens with "I vote" or the
like. Prose that only talks about a vote chooses nothing, and the seat is asked again.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mafia_workflow.players.names import name_pattern, names_in, player_named
from mafia_workflow.players.reading.clauses import Clause, bare, clauses
from mafia_workflow.players.reading.fields import NO, YES
from mafia_workflow.rules import Action, Verb, View
from mafia_workflow.rules.actions import PASS

_KILL = r"kill(?:ing)?|eliminat(?:e|ing)|attack(?:ing)?|target(?:ing)?|remove|[击刺]?杀[掉死害]?|刀掉?|袭击"
_EXPEL = r"eliminat(?:e|ing)|lynch(?:ing)?|remov(?:e|ing)|oust|exile|expel"
# The ways to say each verb. One that is not listed is said by its own name.
_VERBS = {verb: str(verb) for verb in Verb} | {
    Verb.VOTE: rf"vot(?:e|ing)(?: to (?:{_EXPEL}))?|{_EXPEL}|投票?[给出]?|放逐|处决",
    Verb.KILL: rf"{_KILL}|vote",
    Verb.TALK: rf"{_KILL}|propose|suggest|take|提议|建议",
    Verb.CHECK: r"check(?:ing)?|investigat(?:e|ing)|inspect(?:ing)?|divine|ask about|[调检]?查[验看]?|验",
    Verb.PROTECT: r"protect(?:ing)?|shield(?:ing)?|guard(?:ing)?|sav(?:e|ing)|保护|守[护卫]?",
    Verb.SHOOT: r"shoot(?:ing)?|开枪(?:带走|射杀|打)?|射杀|带走",
    Verb.POISON: r"poison(?:ing)?|下?毒药?(?:毒)?[杀掉死]?",
    Verb.HEAL: r"heal(?:ing)?|sav(?:e|ing)|rescue|antidote|解药(?:救)?|救[活治下]?",
}
_ANY_CHOICE = r"choose|pick|select|choice|go with|it (?:has to|must) be|选择?"
# What may stand before the verb: an adverb, the speaker, and words of intent.
_ADVERB = r"(?:(?:then|therefore|thus|tonight|today|now|finally)\s+|今[晚天]|最[终后]|[这本]一?轮|那就?|就)*"
_SPEAKER = r"(?P<speaker>(?:I|we|my|let['’]s)\b\s*|我们?的?)?"
_INTENT = (
    r"(?:(?:['’](?:ll|m|d|ve)|will|shall|should|must|would|like|want|am|have|going|decided?|choose|to|use|using|cast"
    r"|my|the|an?|final|decision|is|now|therefore)\b\s*|今[晚天]|最终|决定|选择|打算|使?用|要|想|会|就|把票)*"
)
_OPENING = _ADVERB + _SPEAKER + _INTENT
# What may stand between the verb and the name.
_LINK = (
    r"(?:[\s:：*_\"'“\[<`]|\b(?:for|out|against|to|on|goes|is|the"
    r"|potion|player|mafia|(?:were)?wolf|kill|save)\b|狼人)*"
)
_WHEN = r"(?:\s(?:from voting|this (?:round|vote|time)|to(?:day|night)|for now|(?:my|the) (?:turn|vote)))*了?"

_DOUBT = re.compile(
    r"\b(not|no|never|cannot|neither|nor|except|anyone but|instead of|rather than|refuse|withdraw|unsure|maybe|perhaps"
    r"|might|either|unless|(?<!to see )(?:if|whether))\b|n['’]t\b|[?？]|不|也许|可能|如果",
    re.IGNORECASE,
)
# A sentence that starts so is about another time, another world or another speaker.
_ELSEWHERE = re.compile(
    r"\b((?<!to see )if|unless|suppose|yesterday|earlier|last (round|time|night)|tomorrow|says?|said)\b"
    r"|如果|假如|昨|上一?轮|之前|明",
    re.IGNORECASE,
)
_PRAISE = re.compile(
    r"\b(trust|believe|agree|innocent|honest|town|villager|clear(ed)?|fine|right|safe|spare|keep|defend|protect|save)\b"
    r"|相信|同意|好人|村民|保护|安全",
    re.IGNORECASE,
)
_BLAME = re.compile(
    r"\b(suspicious|suspect|mafia|(were)?wolf|lying|liar|lied|guilty|threat|to be|must be|it['’]s|it is)\b"
    r"|可疑|怀疑|狼",
    re.IGNORECASE,
)
_SECOND_THOUGHT = re.compile(r"\b(wait|actually|instead|rather|I mean|changed my mind)\b|还是|改", re.IGNORECASE)
_GOES_ON_ABOUT_IT = re.compile(
    r"\W*(?:[(（—:：]|- |(?:because|since|not|he|she|they|his|her)\b|他|她|因为)", re.IGNORECASE
)
_QUALIFIES_IT = re.compile(r"[*_]{0,3},? (?:but|(?:al)?though|for now|due to|given)\b", re.IGNORECASE)
_SOMEBODY_ELSE = re.compile(r"\b(he|she|they|you)\b|[他她你]", re.IGNORECASE)

_PASSES = re.compile(
    rf"{_OPENING}(?:pass(?:ing)?|abstain(?:ing)?|skip|decline|do nothing|nothing|no vote|弃[票权]|跳过|空枪"
    rf"|(?:vote for |shoot )?(?:nobody|no one)|(?:withdraw|retract)(?: my| the)? vote\b.*){_WHEN}",
    re.IGNORECASE,
)
_KEEPS_POTIONS = r"(?:sav(?:e|ing)|keep(?:ing)?)(?: my| the| both)* (?:potions?|poison|antidote)\b|保留"
_REFUSES = r"(?:(?:do|will) ?n[o'’]t|won['’]t|not|decline|refuse|skip)(?: to)? |不使?用?(?:任何)?"


class Unreadable(Exception):
    """The message names the mistake, and goes back to the seat that made it."""


class _Mention(NamedTuple):
    name: str
    # False where the clause may not be a choice. It can still contradict one.
    is_sure: bool


def target(text: str, verb: Verb, view: View, marked: bool) -> str:
    """`marked` says that the text was given as the answer, and is no prose around one."""
    named = names_in(text, view.players)
    if not named:
        raise Unreadable("Your reply named no player.")
    chosen = _chosen([*_declared(text, verb, view), *_bare_names(text, view, marked)])
    others = [name for name in named if name != view.player] or named
    if not chosen and marked and len(others) == 1 and _singles_out(text, verb):
        chosen = others
    if len(chosen) == 1:
        return chosen[0]
    if len(others) == 1 and not chosen:
        raise Unreadable("Your reply did not clearly choose a player. Give one name.")
    raise Unreadable(f"Your reply named {', '.join(named)} with no final answer. Give one name.")


def target_or_pass(text: str, verb: Verb, view: View, marked: bool) -> Action:
    if _passes(text, [verb], view):
        return PASS
    return Action(verb, target(text, verb, view, marked))


def bid(text: str) -> Action:
    number = r"(-?\d{1,9})(?![\w]|\.\d|\s*(?:or|to|-)\s*\d)"
    found = re.findall(rf"(?:\A[^\w-]{{0,4}}|\bbid(?: is| of)?[\s:*]{{1,4}}|出价\s?){number}", text, re.IGNORECASE)
    if len(set(found)) != 1:
        raise Unreadable("Give one whole number as your bid.")
    return Action(Verb.BID, bid=int(found[0]))


def potion(text: str, view: View) -> Action:
    """A potion cannot be taken back, so one is used only where the statement says so outright."""
    if _passes(text, [Verb.HEAL, Verb.POISON], view):
        return PASS
    victim = next(iter(view.turn.targets(Verb.HEAL)), None)
    poisons, heals = (list(_declared(text, verb, view)) for verb in (Verb.POISON, Verb.HEAL))
    heals += _heals_the_victim(text, view, victim or "")
    if heals and poisons:
        raise Unreadable("You can use only one potion a night.")
    if len(_chosen(poisons)) == 1:
        return Action(Verb.POISON, _chosen(poisons)[0])
    if len(_chosen(heals)) == 1:
        return Action(Verb.HEAL, _chosen(heals)[0] or None)
    if victim and YES.fullmatch(bare(text)) and not view.turn.targets(Verb.POISON):
        return Action(Verb.HEAL, victim)
    raise Unreadable("Say which potion you use and on whom, or pass.")


def _chosen(mentions: list[_Mention]) -> list[str]:
    """Nobody, unless one of them is sure."""
    is_any_sure = any(mention.is_sure for mention in mentions)
    return list(dict.fromkeys(mention.name for mention in mentions)) if is_any_sure else []


def _declared(text: str, verb: Verb, view: View) -> Iterator[_Mention]:
    """As in "I vote for Emily" and "对Emily使用毒药"."""
    name = name_pattern(view.players)
    verbs = _VERBS[verb] if verb in (Verb.HEAL, Verb.POISON) else f"{_VERBS[verb]}|{_ANY_CHOICE}"
    verb_first = rf"(?:{verbs}){_LINK}(?P<after>{name})(?!['’]s)"
    name_first = rf"[对给把](?P<before>{name})使?用?(?:{verbs})"
    pattern = re.compile(rf"{_OPENING}(?:{verb_first}|{name_first})(?P<rest>.*)", re.IGNORECASE)
    for clause in clauses(text):
        match = pattern.match(clause.text)
        if match and _is_asserted(clause, match["rest"]):
            chosen = player_named(match["after"] or match["before"], view.players)
            is_whole_order = re.fullmatch(rf"\W*{_WHEN}|\s(?:to|for|as)\b.*", match["rest"], re.IGNORECASE)
            yield _Mention(chosen, bool(match["speaker"] or (is_whole_order and _is_own(clause, chosen, view))))
            is_a_list = re.match(r"\W*(?:or\b|/|或|和|、)", match["rest"])
            yield from _rivals(
                match["rest"] if is_a_list else "", match["rest"] + text[clause.sentence_end :][:400], view
            )


def _heals_the_victim(text: str, view: View, victim: str) -> Iterator[_Mention]:
    """With no name, as in "Save the victim"."""
    whom = r"(?:\b(?:victim|her|him|them|yes|true)\b|[他她人])?"
    for clause in clauses(text):
        match = re.fullmatch(rf"{_OPENING}(?:{_VERBS[Verb.HEAL]}){_LINK}{whom}{_WHEN}", clause.text, re.IGNORECASE)
        if match and _is_asserted(clause, ""):
            yield _Mention(victim, bool(match["speaker"]) or _is_own(clause, victim, view))


def _bare_names(text: str, view: View, marked: bool) -> Iterator[_Mention]:
    """A name that is a whole sentence, or that opens the text and is then explained: "Emily, she lied"."""
    name = name_pattern(view.players)
    text = re.sub(rf"(?:\bplayer |玩家|@)(?={name})", "", text, flags=re.IGNORECASE)
    opening = re.match(rf"\W{{0,4}}({name})", text, re.IGNORECASE)
    rest = text[opening.end() :][:400] if opening else ""
    if opening and _GOES_ON_ABOUT_IT.match(rest) and (marked or (rest[0] not in ":：" and not _PRAISE.search(rest))):
        yield _Mention(player_named(opening[1], view.players), True)
        yield from _rivals("", rest, view)
    elif opening and marked and _QUALIFIES_IT.match(rest):  # "Emily, but I am keeping an open mind"
        yield _Mention(player_named(opening[1], view.players), True)
        yield from _rivals(rest, "", view)
    for clause in clauses(text):
        if re.fullmatch(name, clause.text, re.IGNORECASE):
            found = player_named(clause.text, view.players)
            is_alone = bare(clause.sentence) == clause.text
            if is_alone or found != view.player:
                yield _Mention(found, is_alone)
                yield from _rivals("", text[clause.sentence_end :][:400], view)


def _rivals(listed: str, later: str, view: View) -> Iterator[_Mention]:
    """Names that are listed beside a choice, or that a second thought brings up after it."""
    names = names_in(listed + " " + (later if _SECOND_THOUGHT.search(later) else ""), view.players)
    return (_Mention(name, False) for name in names)


def _is_asserted(clause: Clause, rest: str) -> bool:
    is_question = clause.sentence.endswith(("?", "？"))
    return not (is_question or _DOUBT.search(rest) or _ELSEWHERE.search(clause.lead) or _ELSEWHERE.search(rest))


def _is_own(clause: Clause, chosen: str, view: View) -> bool:
    """Whether a clause with no subject is the speaker's. In "Carl will panic and vote for David", it is not."""
    others = set(names_in(clause.lead, view.players)) - {view.player, chosen}
    return clause.joined_by != "and" and not others and not _SOMEBODY_ELSE.search(clause.lead)


def _singles_out(text: str, verb: Verb) -> bool:
    """For an answer that names one player: whether it is against them, or for a shield, on their side."""
    if re.search(r"(?<!\b[Ii]t)['’]s\b", text):
        return False  # "On Carl's word" is not about Carl.
    if _DOUBT.search(text) or _ELSEWHERE.search(text) or (verb is not Verb.PROTECT and _PRAISE.search(text)):
        return False
    has_verb = re.search(rf"(?<![a-z])(?:{_VERBS[verb]}|{_ANY_CHOICE})(?![a-z])", text, re.IGNORECASE)
    return bool(has_verb or (verb is not Verb.PROTECT and _BLAME.search(text)))


def _passes(text: str, verbs: list[Verb], view: View) -> bool:
    """An outright pass beside a choice is a contradiction. A refusal, as in "I won't heal", gives way to one."""
    chooses = any(any(_declared(text, verb, view)) for verb in verbs)
    chooses = chooses or (Verb.HEAL in verbs and any(_heals_the_victim(text, view, "")))
    chooses = chooses or bool(_chosen(list(_bare_names(text, view, marked=False))))
    asserted = [clause for clause in clauses(text) if _is_asserted(clause, "")]
    if any(_PASSES.fullmatch(clause.text) for clause in asserted):
        if chooses:
            raise Unreadable("Your reply both passed and chose. Give one answer.")
        return True
    return not chooses and _only_refuses(text, verbs, view)


def _only_refuses(text: str, verbs: list[Verb], view: View) -> bool:
    acts = "|".join(_VERBS[verb] for verb in verbs)
    refusal = re.compile(
        rf"{_OPENING}(?:(?:{_REFUSES})(?:{acts}|use|药)|{_KEEPS_POTIONS}|(?:{acts})\W+(?:no|false)$|(?:no|false|不)$)",
        re.IGNORECASE,
    )
    if NO.fullmatch(bare(text)):
        return True
    has_refused = False
    for clause in clauses(text):
        names = names_in(clause.text, view.players)
        # "I won't vote for Bob" leaves every other vote open.
        if refusal.match(clause.text) and _is_asserted(clause, "") and not (names and Verb.VOTE in verbs):
            has_refused = True
        elif re.search(acts, clause.text, re.IGNORECASE) or (names and has_refused):
            return False
    return has_refused
