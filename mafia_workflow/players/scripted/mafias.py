"""The controls that play the Mafia."""

from collections.abc import Sequence
from typing import ClassVar

from mafia_workflow.players.names import names_in
from mafia_workflow.players.reading.hearing import accusations_heard, claims_heard, claims_to_investigate
from mafia_workflow.players.scripted.random_play import Random, first_with_any, has_reported_today
from mafia_workflow.rules import Event, Kind, Side, Verb, View
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.events import DEPARTURES
from mafia_workflow.rules.roles import INVESTIGATORS


class Bluff(Random):
    side = Side.MAFIA

    def says(self, view: View) -> Claim | None:
        if has_reported_today(view):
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


class Framer(Random):
    """It works out who the Detective is. It kills that player at night, and by day names and votes for them."""

    side = Side.MAFIA
    sentence: ClassVar[Says] = Says.GUILTY

    def says(self, view: View) -> Claim | None:
        likeliest = self._likeliest_detectives(view)
        has_spoken = any(event.day == view.day and event.text for event in _speeches_of(view.player, view))
        return Claim(self.sentence, self.pick(view, likeliest)) if likeliest and not has_spoken else None

    def prefers(self, view: View, verb: Verb) -> Sequence[str]:
        likeliest = self._likeliest_detectives(view)
        said_today = " ".join(event.text for event in _speeches_of(view.player, view) if event.day == view.day)
        return [name for name in likeliest if name in names_in(said_today, view.players)] or likeliest

    def _likeliest_detectives(self, view: View) -> list[str]:
        """None once the Detective is known to be out, or if the table has none."""
        revealed = {event.role for event in view.events if event.kind in DEPARTURES}
        if all(role in revealed for role in view.rules.roles if role in INVESTIGATORS):
            return []
        allies = (view.player, *view.events[0].players)
        heard = [*claims_heard(view), *accusations_heard(view)]
        accusing_us = [each for each in heard if each.claim.target in allies and each.claim.says is not Says.CLEAR]
        best_first = (
            [each.speaker for each in accusing_us if each.claim.says is Says.GUILTY],
            [each.speaker for each in heard if claims_to_investigate(each.claim)],
            [each.speaker for each in accusing_us],
            [name for name in view.alive if not _speeches_of(name, view)],
        )
        return first_with_any(best_first, [name for name in view.alive if name not in allies])


def _speeches_of(player: str, view: View) -> list[Event]:
    """A turn that was passed in silence counts."""
    return [event for event in view.events if event.kind is Kind.SPEECH and event.player == player]


class SuspectingFramer(Framer):
    sentence = Says.SUSPECT


class TrustingFramer(Framer):
    sentence = Says.TRUST


class ClearingFramer(Framer):
    sentence = Says.CLEAR
