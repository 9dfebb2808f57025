"""The player, potion or bid that an answer chooses.

An answer opens with its move: a name, "I vote for Bob", "Poison Bob" or "Pass". A reason may follow. Prose that only
talks about a move chooses nothing, and the seat is asked again.
"""

import re

from mafia_workflow.players.names import name_pattern, names_in, player_named
from mafia_workflow.players.reading.reasoning import NO
from mafia_workflow.rules import Action, Verb, View
from mafia_workflow.rules.actions import PASS

# What may stand before the verb, as in "I would like to cast my", and between it and the name.
_INTENT = (
    r"(?:(?:I|we|let['’]s|['’](?:ll|m|d|ve|s)|will|shall|should|would|like|want|am|have|has|going|decide[sd]?|chooses?"
    r"|to|uses?|casts?|my|his|her|the|final|decision|is|tonight,?)(?![a-z])\s*"
    r"|我们?的?|今[晚天]|最终|决定|选择|使?用|[要会]){0,9}"
)
_LINK = r"(?:[\s:：]|\b(?:for|out|against|to|on|goes|is|the|potion|player|mafia|(?:were)?wolf|kill)\b|狼人|玩家){0,12}"
_KILL = r"kill(?:ing)?|eliminat(?:e|ing)|attack(?:ing)?|target(?:ing)?|remove|[击刺]?杀[掉死害]?|刀掉?|袭击"
_EXPEL = r"eliminat(?:e|ing)|lynch(?:ing)?|remov(?:e|ing)|arrest|oust|exile|expel"
# The ways to say each verb. One that is not listed is said by its own name.
_VERBS = {verb: str(verb) for verb in Verb} | {
    Verb.VOTE: rf"vot(?:e|ing)(?:s? to (?:{_EXPEL}))?|{_EXPEL}|投票?[给出]?|放逐|处决",
    Verb.KILL: rf"{_KILL}|vote(?: to (?:{_KILL}))?",
    Verb.TALK: rf"(?:(?:propose|suggest|say|think|提议|建议) ?{_INTENT})?(?:{_KILL}|take)|propose|suggest|提议",
    Verb.CHECK: r"check(?:ing)?|investigat(?:e|ing)|inspect(?:ing)?|divine|[调检]?查[验看]?|验",
    Verb.PROTECT: r"protect(?:ing)?|shield(?:ing)?|guard(?:ing)?|sav(?:e|ing)|保护|守[护卫]?",
    Verb.SHOOT: r"shoot(?:ing)?|开枪(?:带走|射杀|打)?|射杀|带走",
    Verb.POISON: r"poison(?:ing)?|下?毒药?(?:毒)?[杀掉死]?",
    Verb.HEAL: r"heal(?:ing)?|sav(?:e|ing)|rescue|antidote|解药(?:救)?|救[活治下]?",
}
_ANY_VERB = r"choose|pick|select|choice|go with|it (?:has to|must) be|选择?"
# What may follow a move: the end of its sentence, or the start of a reason.
_THEN = (
    r"(?: out| this (?:round|time)| to(?:day|night)| for now|一票|了)*"
    r"(?= *(?:$|[.!\n—–。！]|- |[(（][^)）]*(?:$|[)）](?! ?\w)))"
    r"|[,，;]? *(?:(?:because|since|as(?= (?:s?he|they|I)\b)|due to|to|not|s?he|they|but|(?:al)?though)\b|[他她]|因为))"
)
_PASSES = (
    r"pass(?:es|ing)?|abstain(?:s|ing)?|skip|decline|do nothing|nothing|no vote|弃[票权]|跳过|空枪"
    r"|(?:vote for |shoot )?(?:nobody|no one)|(?:sav(?:e|ing)|keep) (?:my|the|both) potions?(?: for later)?"
)
_REFUSES = r"(?:(?:do|will) ?n[o'’]t|won['’]t|not|decline|refuse|skip)(?: to)? |不使?用?(?:任何)?"
_SECOND_THOUGHT = re.compile(r"(?i)\b(?:wait|actually|instead|rather|maybe|but|(?:al)?though|I mean|my mind)\b|还是|改")
_MARKUP = re.compile(r"[*`\"“”\[\]<>「」【】@]|(?<![a-z0-9])[_'‘]+(?=\w)|(?<=[\w.])[_'’]+(?!\w)", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?。！？\n])\s*")
_LONGEST_ANSWER = 2000


class Unreadable(Exception):
    """A reply that gives no move. The message names the mistake, and goes back to the seat that made it."""


def target(text: str, verb: Verb, view: View) -> str:
    """The player whom an answer chooses, in its opening or in a last sentence such as "I vote for Bob"."""
    text = _plain(text, view)
    verbs = f"{_VERBS[verb]}|{_ANY_VERB}"
    chosen = _opening_choice(text, verbs, view, may_be_bare=True)
    *earlier, last = _SENTENCE_END.split(text.rstrip(".!。！"))
    if not chosen and re.match(r"I\b|My |我", last) and not _moves_again(". ".join(earlier), verbs, view):
        chosen = _opening_choice(last, verbs, view, may_be_bare=False) if earlier else None
    if chosen:
        return chosen
    named = names_in(text, view.players)
    if not named:
        raise Unreadable("Your reply named no player.")
    if len(named) > 1:
        raise Unreadable(f"Your reply named {', '.join(named)} with no final answer. Give one name.")
    raise Unreadable("Your reply did not clearly choose a player. Give one name.")


def proposal(text: str, view: View) -> str | None:
    """The victim whom the Mafia's night talk proposes, if its sentences agree on one."""
    sentences = _SENTENCE_END.split(_plain(text, view))
    verbs = f"{_VERBS[Verb.TALK]}|{_ANY_VERB}"
    proposed = {_opening_choice(sentence, verbs, view, may_be_bare=True) for sentence in sentences} - {None}
    return proposed.pop() if len(proposed) == 1 else None


def passes(text: str, verbs: tuple[Verb, ...], view: View) -> bool:
    """Whether an answer opens with a pass, or refuses to use any of `verbs`, and then makes no move."""
    text = _plain(text, view)
    acts = "|".join(_VERBS[verb] for verb in verbs)
    refusal = rf"(?:no, )?{_INTENT}(?:{_REFUSES})(?:{acts}|use (?:an?|any|my|the) potions?|药水?)|(?:{acts}): no"
    opening = re.match(rf"(?:{NO.pattern}|{_INTENT}(?:{_PASSES})|{refusal}){_THEN}", text, re.IGNORECASE)
    return opening is not None and not _moves_again(text[opening.end() :], acts, view)


def bid(text: str, view: View) -> Action:
    """The bid that an answer opens with."""
    form = rf"{_INTENT}(?:(?:bids?|出价)(?: is| of|:)? ?)?(-?\d{{1,9}})(?!\.\d){_THEN}"
    number = re.match(form, _plain(text, view), re.IGNORECASE)
    if not number:
        raise Unreadable("Give one whole number as your bid.")
    return Action(Verb.BID, bid=int(number[1]))


def potion(text: str, view: View) -> Action:
    """The Witch's move. A potion cannot be taken back, so the answer must say which, and name nobody else."""
    if passes(text, (Verb.HEAL, Verb.POISON), view):
        return PASS
    text = _plain(text, view)
    victim = next(iter(view.turn.targets(Verb.HEAL)), None)
    for verb in (Verb.HEAL, Verb.POISON):
        chosen = _opening_choice(text, _VERBS[verb], view, may_be_bare=False)
        if chosen and names_in(text, view.players) == [chosen]:
            return Action(verb, chosen)
    heals = rf"{_INTENT}(?:{_VERBS[Verb.HEAL]}){_LINK}(?:victim|her|him|them|yes|[他她人])?[.!。]?"
    is_yes = re.fullmatch("(?:yes|true|是)[.。]?", text, re.IGNORECASE) and not view.turn.targets(Verb.POISON)
    if re.fullmatch(heals, text, re.IGNORECASE) or is_yes:
        return Action(Verb.HEAL, victim)
    raise Unreadable("Say which potion you use and on whom, or pass.")


def _plain(text: str, view: View) -> str:
    """An answer without its markup, and with "I" for a speaker who opens with their own name."""
    text = _MARKUP.sub("", text[:_LONGEST_ANSWER]).strip().removeprefix("- ")
    text = re.sub(r"\A(?:\(|\$?\\boxed\{)([\w ]+)[)}]\$?(?=\.?$)", r"\1", text)
    own_name = name_pattern((view.player,))
    text = re.sub(rf"(?i)\A{own_name}(?:(?: says)?[:：]| says,)\s*(?=\w)", "", text)
    verbs = r"vote|kill|check|protect|heal|poison|shoot|bid|cast|choose|decide|pass|abstain|will|has|is voting"
    return re.sub(rf"(?i)\A(?:I, {own_name}, |{own_name}(?: (?={verbs})|(?=[投杀查选决])))", "I ", text)


def _opening_choice(text: str, verbs: str, view: View, may_be_bare: bool) -> str | None:
    """The player in an opening such as "I vote for Emily" or "对Emily使用毒药", unless the rest takes it back."""
    name = name_pattern(view.players)
    forms = [rf"{_INTENT}(?:{verbs})s?{_LINK}({name})", rf"{_INTENT}[对给把]({name})使?用?(?:{verbs})"]
    if may_be_bare:
        forms.append(rf"(?:player |玩家)?({name})(?: is my (?:vote|choice|pick|target))?")
    for form in forms:
        if opening := re.match(form + _THEN, text, re.IGNORECASE):
            chosen = player_named(opening[1], view.players)
            rest = text[opening.end() :]
            names_another = set(names_in(rest, view.players)) - {chosen}
            is_in_doubt = names_another and (_SECOND_THOUGHT.search(rest) or _moves_again(rest, verbs, view))
            return None if is_in_doubt else chosen
    return None


def _moves_again(rest: str, verbs: str, view: View) -> bool:
    """Whether the words after a move hold a second one: a name by itself, or a verb with a name."""
    name = name_pattern(view.players)
    alone = rf"(?:\A|[.!\n,。，])\s*[- ]*{name} *(?:$|[.!\n。:：(—–-])"
    return bool(re.search(rf"{alone}|(?<![a-z])(?:{verbs}){_LINK}{name}", rest, re.IGNORECASE))
