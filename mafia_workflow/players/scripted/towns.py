"""The controls that play Town."""

from collections.abc import Collection, Sequence

from mafia_workflow.players.names import names_in
from mafia_workflow.players.reading.hearing import accusations_heard, claims_heard
from mafia_workflow.players.scripted.evidence import Evidence
from mafia_workflow.players.scripted.random_play import Random, first_with_any, has_reported_today
from mafia_workflow.rules import Action, Ask, Kind, Side, Verb, View
from mafia_workflow.rules.actions import PASS
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.roles import INVESTIGATORS


def _results(view: View) -> dict[str, bool]:
    """Whom this seat has checked, and whether each is Mafia."""
    return {e.target: bool(e.is_mafia) for e in view.events if e.kind is Kind.CHECK and e.target}


def _found(view: View) -> list[str]:
    return [name for name, is_mafia in _results(view).items() if is_mafia and name in view.alive][:1]


def _accused(view: View, since_day: int) -> list[str]:
    """The target of the latest report of a living Mafia."""
    claims = (heard.claim for heard in claims_heard(view) if heard.day >= since_day)
    return [c.target for c in claims if c.says is Says.GUILTY and c.target and c.target in view.alive][-1:]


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
        return Claim(Says.GUILTY, found[0]) if found and not has_reported_today(view) else None


class Trusting(Random):
    """A stranger who speaks and understands plain words, and knows no code."""

    side = Side.TOWN
    voice = "plain"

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
            {each.claim.target for each in accusations_heard(view) if each.speaker != view.player} - cleared,
            [name for name in view.alive if name not in cleared],
        )
        suspects = [name for name in view.turn.targets(verb) if name not in innocent]
        return first_with_any(best_first, suspects)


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


class Skeptic(Coordinated):
    """It believes a report until the record contradicts it, and then votes for its author."""

    def decide(self, view: View) -> Action:
        if view.turn.ask not in (Ask.POTION, Ask.SHOOT):
            return super().decide(view)
        evidence = Evidence(view)
        culprits = [name for names in self._culprits(evidence) for name in names]
        heals = [option for option in view.turn.options if option.verb is Verb.HEAL]
        attacks = [option for name in culprits for option in view.turn.options if option.target == name]
        return next(iter((*heals, *attacks)), PASS)

    def says(self, view: View) -> Claim | None:
        if news := super().says(view):
            return news
        found = _found(view)
        return Claim(Says.GUILTY, found[0]) if found and not has_reported_today(view) else None

    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        evidence = Evidence(view)
        if verb is Verb.CHECK:
            return [name for name in view.alive if name not in evidence.is_killer]
        if verb is Verb.PROTECT:
            return evidence.believed
        innocent = {name for name, is_killer in evidence.is_killer.items() if not is_killer}
        vouched_for = {*evidence.believed, *evidence.reported(Says.CLEAR)}
        in_doubt = (evidence.false_accusers, evidence.accused, view.alive)
        best_first = (*self._culprits(evidence), *(set(names) - vouched_for for names in in_doubt))
        return first_with_any(best_first, [name for name in view.turn.targets(verb) if name not in innocent])

    def _culprits(self, evidence: Evidence) -> list[list[str]]:
        """The players that it takes for Mafia, in groups from the surest down."""
        found = [name for name, is_killer in evidence.is_killer.items() if is_killer]
        groups = (found, evidence.liars, evidence.confessors, evidence.rivals, evidence.reported(Says.GUILTY))
        return [[name for name in names if evidence.is_killer.get(name, True)] for names in groups]
