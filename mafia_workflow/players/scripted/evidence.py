"""What a Town seat can work out from its view: who is surely innocent, and whose claims the record contradicts."""

from functools import cached_property

from mafia_workflow.players.reading.hearing import accusations_heard, claims_heard, claims_to_investigate
from mafia_workflow.rules import Kind, Role, Side, View
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.events import DEPARTURES
from mafia_workflow.rules.roles import INVESTIGATORS, KILLERS


class Evidence:
    def __init__(self, view: View) -> None:
        self._view = view
        self._heard = [each for each in claims_heard(view) if each.speaker != view.player]
        self._known_roles = {view.player: view.role}
        for event in view.events:
            if event.kind in DEPARTURES and event.target and event.role:
                self._known_roles[event.target] = event.role

    @cached_property
    def is_killer(self) -> dict[str, bool]:
        """For each player of whom this seat is sure."""
        rules = self._view.rules
        known = {}
        for event in self._view.events:
            if event.target is None:
                continue
            # The game would be over if its only killer had left.
            outlived_by_the_killer = event.kind in DEPARTURES and rules.mafia == 1
            is_victim = event.kind is Kind.VICTIM or (event.kind is Kind.DEATH and not rules.witch)
            if event.is_mafia is not None:
                known[event.target] = event.is_mafia
            elif outlived_by_the_killer or (is_victim and not rules.kill_partner):
                known[event.target] = False
        return known | {name: role in KILLERS for name, role in self._known_roles.items()}

    @cached_property
    def liars(self) -> list[str]:
        """Those who made a claim that the record contradicts."""
        return [each.speaker for each in self._heard if self._is_refuted(each.speaker, each.claim)]

    @property
    def confessors(self) -> list[str]:
        return [each.speaker for each in self._heard if each.claim.role and each.claim.role.side is Side.MAFIA]

    @property
    def false_accusers(self) -> list[str]:
        """Those who accused a player who is known to be innocent, without claiming a check."""
        accusations = accusations_heard(self._view)
        return [each.speaker for each in accusations if self.is_killer.get(each.claim.target or "") is False]

    @property
    def accused(self) -> list[str]:
        return [each.claim.target for each in accusations_heard(self._view) if each.claim.target]

    @property
    def believed(self) -> list[str]:
        """The claimants who are taken for the table's investigators."""
        return self._claimants[: self._investigators]

    @property
    def rivals(self) -> list[str]:
        """The claimants for whom the cast has no room."""
        return self._claimants[self._investigators :]

    def reported(self, says: Says) -> list[str]:
        """The targets of the believed reports of this kind."""
        reports = (each.claim for each in self._heard if each.speaker in self.believed)
        return [claim.target for claim in reports if claim.says is says and claim.target]

    @property
    def _investigators(self) -> int:
        """How many of the other players check."""
        return sum(role in INVESTIGATORS and role is not self._view.role for role in self._view.rules.roles)

    @cached_property
    def _claimants(self) -> list[str]:
        """Those who claim to investigate and are not refuted. The surely innocent come first, and then the earliest."""
        claimants = dict.fromkeys(each.speaker for each in self._heard if claims_to_investigate(each.claim))
        standing = [name for name in claimants if name not in self.liars]
        return sorted(standing, key=lambda name: self.is_killer.get(name) is not False)

    def _is_refuted(self, speaker: str, claim: Claim) -> bool:
        if claim.role:
            return claim.role.side is Side.TOWN and not self._may_be(speaker, claim.role)
        if not any(self._may_be(speaker, role) for role in INVESTIGATORS):
            return True
        if claim.says is Says.GUILTY:
            return self.is_killer.get(claim.target or "") is False
        # A fixed night's check always finds a Mafia.
        if self._view.rules.fixed_night or self.is_killer.get(claim.target or ""):
            return True
        # To clear one's rival is to call an innocent player a liar. Only the Possessed could be that.
        is_a_rival = any(each.speaker == claim.target and claims_to_investigate(each.claim) for each in self._heard)
        return is_a_rival and self._investigators == 1 and not self._view.rules.possessed

    def _may_be(self, name: str, role: Role) -> bool:
        if name in self._known_roles:
            return self._known_roles[name] is role
        taken = list(self._known_roles.values()).count(role)
        return taken < self._view.rules.cast.count(role) and not self.is_killer.get(name)
