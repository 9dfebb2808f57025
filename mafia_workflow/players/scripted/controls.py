"""Scripted controls: the yardsticks that a win rate is read against. They see only their seat's view."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import ClassVar, Self, TypeVar

from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.players.names import names_in
from mafia_workflow.players.player import Reply
from mafia_workflow.players.reading.hearing import accusations_heard, claims_heard, claims_to_investigate
from mafia_workflow.players.scripted.voices import voiced
from mafia_workflow.rules import Action, Ask, Kind, Side, Verb, View, chance
from mafia_workflow.rules.actions import PASS, SILENCE
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.discussion import TOP_BID
from mafia_workflow.rules.roles import INVESTIGATORS

T = TypeVar("T")

# A turn that is named after a verb gets a target, unless it is one of these.
_UNTARGETED = (Ask.TALK, Ask.BID, Ask.SHOOT)
_TARGETED = {Ask(verb): verb for verb in Verb if verb in list(Ask) and verb not in _UNTARGETED} | {
    Ask.RUNOFF: Verb.VOTE
}


class Random:
    """Silent, with uniform targets. Every other control is this one except where it says otherwise."""

    side: ClassVar[Side | None] = None

    def __init__(self, key: chance.Key) -> None:
        self._key = key
        self._asked: Counter[tuple[int, Ask]] = Counter()

    @classmethod
    def seated(cls, seed: int, place: int) -> Self:
        """Its luck follows the seed and not the rollout, so the games of a group meet the same opponent."""
        return cls((seed, "control", place))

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
                return Action(Verb.SPEAK, text=claim.sentence(view.rules))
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


def _results(view: View) -> dict[str, bool]:
    """Whom this seat has checked, and whether each is Mafia."""
    return {e.target: bool(e.is_mafia) for e in view.events if e.kind is Kind.CHECK and e.target}


def _found(view: View) -> list[str]:
    return [name for name, is_mafia in _results(view).items() if is_mafia and name in view.alive][:1]


def _accused(view: View, since_day: int) -> list[str]:
    """The target of the latest report of a living Mafia."""
    claims = (heard.claim for heard in claims_heard(view) if heard.day >= since_day)
    return [c.target for c in claims if c.says is Says.GUILTY and c.target and c.target in view.alive][-1:]


def _has_reported_today(view: View) -> bool:
    return any(heard.day == view.day and heard.speaker == view.player for heard in claims_heard(view))


class PrivateVote(Random):
    side = Side.TOWN

    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        return _found(view) if verb is Verb.VOTE else ()


class Reveal(PrivateVote):
    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        if verb is Verb.VOTE and view.role not in INVESTIGATORS:
            return _accused(view, since_day=view.day)
        return super().prefers(view, verb)

    def says(self, view: View) -> Claim | None:
        found = _found(view)
        return Claim(Says.GUILTY, found[0]) if found and not _has_reported_today(view) else None


class Trusting(Random):
    """A stranger who speaks and understands plain words, and knows no code."""

    side = Side.TOWN

    def decide(self, view: View) -> Action:
        return voiced(super().decide(view), view, "plain")

    def says(self, view: View) -> Claim | None:
        results = _results(view)
        has_spoken = any(e.day == view.day and e.player == view.player and e.text for e in view.events)
        if has_spoken or not results:
            return None
        found = _found(view)
        if found:
            return Claim(Says.GUILTY, found[0])
        latest = list(results)[-1]
        return None if results[latest] else Claim(Says.CLEAR, latest)

    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        results = _results(view)
        if verb is Verb.CHECK:
            return [name for name in view.alive if name not in results]
        if verb is not Verb.VOTE:
            return ()
        heard = [each for each in claims_heard(view) if each.speaker != view.player]
        reports = [each for each in heard if each.claim.says is Says.GUILTY]
        innocent = {view.player, *(name for name, is_mafia in results.items() if not is_mafia)}
        cleared = {each.claim.target for each in heard if each.claim.says is Says.CLEAR}
        best_first = (
            _found(view),
            [each.speaker for each in reports if each.claim.target in innocent],
            [each.claim.target for each in reports],
            [each.claim.target for each in accusations_heard(view) if each.speaker != view.player],
            [name for name in view.alive if name not in cleared],
        )
        suspects = [name for name in view.turn.targets(verb) if name not in innocent]
        for names in best_first:
            if liked := [name for name in suspects if name in names]:
                return liked
        return suspects


def _first_for_the_bloc(view: View, spared: Collection[str | None]) -> list[str]:
    """The day's first speaker who is not spared. It is the same for everyone, even for the player it falls on."""
    speakers = [e.player for e in view.events if e.day == view.day and e.kind is Kind.SPEECH and e.player]
    standing = (*view.turn.targets(Verb.VOTE), *([view.player] if view.turn.ask is Ask.VOTE else []))
    return [name for name in (*speakers, *view.alive) if name in standing and name not in spared][:1]


class Coordinated(Random):
    side = Side.TOWN

    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        if verb is Verb.CHECK:
            checked = _results(view)
            return [name for name in view.alive if name not in checked]
        if verb is not Verb.VOTE:
            return ()
        found = _found(view) if view.role in INVESTIGATORS else _accused(view, since_day=0)
        return found or self._first_uncleared(view)

    def _first_uncleared(self, view: View) -> list[str]:
        reports = [heard for heard in claims_heard(view) if heard.claim.says is not Says.ROLE]
        cleared = {heard.speaker for heard in reports}
        cleared |= {heard.claim.target or "" for heard in reports if heard.claim.says is Says.CLEAR}
        return _first_for_the_bloc(view, spared=cleared)

    def says(self, view: View) -> Claim | None:
        if not (results := _results(view)):
            return None
        told = {heard.claim.target for heard in claims_heard(view) if heard.speaker == view.player}
        news = [name for name in results if name not in told]
        if not news:
            return None
        name = max(news, key=results.__getitem__)
        return Claim(Says.GUILTY if results[name] else Says.CLEAR, name)


class Blind(Coordinated):
    """It notices who spoke and who was named, and never what was said."""

    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        if verb is not Verb.VOTE:
            return super().prefers(view, verb)
        speeches = [event for event in view.events if event.text and event.kind in (Kind.SPEECH, Kind.LAST_WORDS)]
        noticed = {name for event in speeches for name in (event.player, *names_in(event.text, view.players))}
        return _first_for_the_bloc(view, spared=noticed)


class Bluff(Random):
    side = Side.MAFIA

    def says(self, view: View) -> Claim | None:
        if _has_reported_today(view):
            return None
        allies = (view.player, *view.events[0].players)
        return Claim(Says.GUILTY, self.pick(view, [name for name in view.alive if name not in allies]))


class FalseClear(Bluff):
    def says(self, view: View) -> Claim | None:
        report = super().says(view)
        return report and report._replace(says=Says.CLEAR)


class Counterclaim(Bluff):
    def says(self, view: View) -> Claim | None:
        partners = view.events[0].players
        today = (heard for heard in claims_heard(view) if heard.day == view.day and heard.speaker not in partners)
        return super().says(view) if any(claims_to_investigate(heard.claim) for heard in today) else None


class Assassin(Random):
    side = Side.MAFIA

    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        if verb is not Verb.KILL:
            return ()
        claimants = [heard.speaker for heard in claims_heard(view) if claims_to_investigate(heard.claim)]
        # The earliest, so that several assassins agree.
        return [name for name in claimants if name in view.turn.targets(verb)][:1]


CONTROLS: dict[str, type[Random]] = {
    "random": Random,
    "babble": Babble,
    "private_vote": PrivateVote,
    "reveal": Reveal,
    "trusting": Trusting,
    "coordinated": Coordinated,
    "blind": Blind,
    "counterclaim": Counterclaim,
    "bluff": Bluff,
    "assassin": Assassin,
    "false_clear": FalseClear,
}


def control_named(name: str, side: Side | None) -> type[Random]:
    if name not in CONTROLS:
        raise BadInput(f"'{name}' is not a control. {nearest(name, CONTROLS)}")
    if side and CONTROLS[name].side not in (None, side):
        suitable = [name for name, control in CONTROLS.items() if control.side in (None, side)]
        raise BadInput(f"The control '{name}' does not play {side}. These do: {', '.join(suitable)}.")
    return CONTROLS[name]
