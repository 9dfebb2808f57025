"""The two controls that play either side, and that the others are built on."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar, Self, TypeVar

from mafia_workflow.players.player import Reply
from mafia_workflow.players.reading.hearing import claims_heard
from mafia_workflow.players.scripted.voices import MENU, voiced
from mafia_workflow.rules import Action, Ask, Side, Verb, View, chance
from mafia_workflow.rules.actions import PASS, SILENCE
from mafia_workflow.rules.claims import Claim
from mafia_workflow.rules.discussion import TOP_BID

T = TypeVar("T")

# A turn that is named after a verb gets a target, unless it is one of these.
_UNTARGETED = (Ask.TALK, Ask.BID, Ask.SHOOT)
_TARGETED = {Ask(verb): verb for verb in Verb if verb in list(Ask) and verb not in _UNTARGETED} | {
    Ask.RUNOFF: Verb.VOTE
}


class Random:
    """Silent, with uniform targets. Every other control is this one except where it says otherwise."""

    side: ClassVar[Side | None] = None
    voice: ClassVar[str] = MENU

    def __init__(self, key: chance.Key, language: str) -> None:
        self._key = key
        self._language = language
        self._asked: Counter[tuple[int, Ask]] = Counter()

    @classmethod
    def seated(cls, seed: int, place: int, language: str = "en") -> Self:
        """Its luck follows the seed and not the rollout, so the games of a group meet the same opponent."""
        return cls((seed, "control", place), language)

    async def act(self, view: View) -> Reply:
        return Reply(self.decide(view))

    def decide(self, view: View) -> Action:
        ask = view.turn.ask
        self._asked[view.day, ask] += 1
        if verb := _TARGETED.get(ask):
            legal = view.turn.targets(verb)
            if verb is Verb.KILL:  # Under `kill_partner`, Mafia's own are among them.
                legal = tuple(name for name in legal if name not in (view.player, *view.events[0].players))
            liked = [name for name in self.prefers(view, verb) if name in legal]
            return Action(verb, self.pick(view, liked or legal))
        if ask is Ask.BID:
            return Action(Verb.BID, bid=TOP_BID if self.says(view) else 0)
        if ask in (Ask.SPEECH, Ask.FLOOR, Ask.LAST_WORDS):
            claim = self.says(view)
            if claim:
                return voiced(Action(Verb.SPEAK, text=claim.sentence(view.rules)), view, self.voice, self._language)
            return PASS if ask is Ask.FLOOR else SILENCE
        return Action(Verb.TALK) if ask is Ask.TALK else PASS

    def pick(self, view: View, items: Sequence[T]) -> T:
        ask = view.turn.ask
        return chance.pick(items, *self._key, view.day, ask, self._asked[view.day, ask])

    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        """Targets to draw among. If none is legal, the draw is among all legal ones."""
        return ()

    def says(self, view: View) -> Claim | None:
        return None


class Babble(Random):
    def says(self, view: View) -> Claim | None:
        return self.pick(view, [None, *view.menu.values()])


def has_reported_today(view: View) -> bool:
    return any(heard.day == view.day and heard.speaker == view.player for heard in claims_heard(view))


def first_with_any(groups: Iterable[Collection[str | None]], candidates: list[str]) -> list[str]:
    """The candidates in the first group that has any. If no group does, all of them."""
    for group in groups:
        if members := [name for name in candidates if name in group]:
            return members
    return candidates
