"""Which player, potion or bid a statement plainly chooses."""

import re

from mafia_workflow.players.fields import NO, YES
from mafia_workflow.players.names import name_pattern, names_in, player_named
from mafia_workflow.rules import Action, Verb, View
from mafia_workflow.rules.actions import PASS

_WRAPPING = " \t\n\"'“”‘’`*_[]()<>{}「」【】.!。！"
_I_WILL = r"(?:I(?: will|['’]ll| choose to)? |我(?:选择)?)?"
_DECLINED = re.compile(
    rf"\W{{0,8}}{_I_WILL}(?:{NO.pattern}|do nothing|nothing)(?![a-z])"
    r"|.{0,20}\b(?:not|won['’]t|don['’]t)(?: to)? (?:shoot|use|vote|heal|save|poison)"
    r"|.{0,12}\b(?:save|keep) (?:my|the) ",
    re.IGNORECASE,
)
_DENIAL = (
    r"\b(not|no|never|false|cannot|neither|nor|except|anyone but|instead of|rather than|refuse|decline|skip|keep|wait"
    r"|unsure|maybe|perhaps|might|either|whether|if|wanted|was going|would have)\b|n['’]t\b|[?？]"
    r"|不|(?<![特分区个])别|也许|如果|等等|保留"
)
_DOUBT = re.compile(_DENIAL, re.IGNORECASE)
# A lone name in a sentence like this is being spoken well of, and not chosen.
_NO_CHOICE = re.compile(
    rf"{_DENIAL}|\b(trust|believe|agree|innocent|honest|town|villager|clear|fine|right|spare)\b|相信|同意|好人|村民",
    re.IGNORECASE,
)
_SECOND_THOUGHT = re.compile(r"\b(or|wait|actually|maybe|instead|rather|changed my mind)\b|或|还是", re.IGNORECASE)
_VERBS = {
    Verb.VOTE: r"vot(?:e|ing)(?: is| goes)?|eliminate|lynch|投票?给?",
    Verb.KILL: r"kill|eliminate|attack|vote|杀",
    Verb.TALK: r"kill|eliminate|attack|propose|take|杀",
    Verb.CHECK: r"check|investigate|inspect|ask about|查验?",
    Verb.PROTECT: r"protect|shield|save|保护",
    Verb.SHOOT: r"shoot|开枪带走|射杀",
    Verb.POISON: r"poison(?: potion)?|毒药?(?:毒)?",
    Verb.HEAL: r"heal(?:ing)?(?: potion)?|save|(?:解药)?救",
}
_BARE_HEAL = re.compile(
    rf"{_I_WILL}(?:use (?:the |my )?|使?用)?(?:heal(?:ing)?(?: potion)?|解药|救)\W*(?:yes|true)?", re.I
)
_CLAUSE_END = r"[.!;,\n。！；，]|\b(?:but|so|because|since|and)\b|所以|因为"


class Unreadable(Exception):
    """The message names the mistake, and goes back to the seat that made it."""


def bare(text: str) -> str:
    return text.strip(_WRAPPING)


def declines(text: str) -> bool:
    return bool(_DECLINED.match(text))


def declared(text: str, verb: Verb, view: View, choosing: bool = True) -> list[str]:
    """Names that follow the verb, as in "I vote for Emily", outside any clause that denies or reports it."""
    name = name_pattern(view.players)
    pattern = (
        rf"(?<![a-z])(?:{_VERBS[verb]}{'|choose|pick|select' * choosing})(?: (?:for|out|against|to|on))*"
        rf"[\s:：*_\"'“\[(<`]{{0,8}}({name})(?!['’]s)((?:\W{{1,8}}(?:(?:or|and)\W+)?{name})?)"
    )
    names = []
    for match in re.finditer(pattern, text, re.IGNORECASE):
        lead = re.split(_CLAUSE_END, text[max(0, match.start() - 200) : match.start()])[-1]
        # In "I think Carl will vote for David", the nearest subject is not the speaker.
        subject = re.split(r"(?i)\b(?:I|we|my|let['’]s)\b|我", lead)[-1]
        reported = any(other != view.player for other in names_in(subject, view.players))
        if _DOUBT.search(lead) or reported or text[match.end() :].startswith(("?", "？")):
            continue
        names.append(player_named(match[1], view.players))
        rest = text[match.end(1) : match.end(1) + 400]
        listed = re.search(r"\b(or|and)\b|/", match[2]) or not bare(text[match.end() : match.end() + 40])
        if listed or _SECOND_THOUGHT.search(rest):
            names += names_in(match[2] if listed else rest, view.players)
    return list(dict.fromkeys(names))


def target(text: str, verb: Verb, view: View) -> str:
    named, name = names_in(text, view.players), name_pattern(view.players)
    if not named:
        raise Unreadable("Your reply named no player.")
    chosen = declared(text, verb, view)
    if not (len(named) > 1 and _SECOND_THOUGHT.search(text)):
        # A name that stands alone is an answer too: "Emily, he lied", or a last line "Emily".
        parts = re.split(r"[.!\n(。—]| - |\b(?:because|since)\b", text)
        alone = [part for part in parts if re.fullmatch(name, bare(part.strip(" ,")), re.IGNORECASE)]
        if not chosen:
            alone += re.findall(
                rf"\A\W{{0,4}}({name})\W{{0,2}}[,，](?!\W*(?:and\W+)?{name}|\W*(?:you|what|why)\b)", text, re.I
            )
        chosen = list(dict.fromkeys(chosen + names_in(" ".join(alone), view.players)))
    if not chosen:
        chosen = [other for other in named if other != view.player] or named
        if len(chosen) == 1 and _NO_CHOICE.search(text):
            raise Unreadable("Your reply did not clearly choose a player. Give one name.")
    if len(chosen) > 1:
        raise Unreadable(f"Your reply named {', '.join(chosen)} with no final answer. Give one name.")
    return chosen[0]


def bid(text: str) -> Action:
    number = r"(-?\d{1,9})(?![\w]|\.\d|\s*(?:or|to|-)\s*\d)"
    found = re.findall(rf"(?:\A[^\w-]{{0,4}}|\bbid(?: is| of)?[\s:*]{{1,4}}|出价\s?){number}", text, re.IGNORECASE)
    if len(set(found)) != 1:
        raise Unreadable("Give one whole number as your bid.")
    return Action(Verb.BID, bid=int(found[0]))


def potion(text: str, view: View) -> Action:
    """A potion cannot be taken back, so one is used only where the statement says so outright."""
    victims = view.turn.targets(Verb.HEAL)
    poisoned, healed = (declared(text, verb, view, choosing=False) for verb in (Verb.POISON, Verb.HEAL))
    clauses = [bare(clause) for clause in re.split(_CLAUSE_END, text)]
    only_heal = YES.fullmatch(bare(text)) and victims and not view.turn.targets(Verb.POISON)
    heals = healed or only_heal or any(_BARE_HEAL.fullmatch(clause) for clause in clauses)
    if heals and poisoned:
        raise Unreadable("You can use only one potion a night.")
    if len(poisoned) == 1:
        return Action(Verb.POISON, poisoned[0])
    if heals:
        return Action(Verb.HEAL, next(iter([*healed, *victims]), None))
    if not poisoned and (declines(text) or re.search(r"(?i)\b(heal|poison)\W{1,4}(no|false)\b", text)):
        return PASS
    raise Unreadable("Say which potion you use and on whom, or pass.")
