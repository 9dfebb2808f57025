"""The Detective learns each night whether one player is Mafia."""

from mafia_workflow.rules.actions import Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import Power, power_of
from mafia_workflow.rules.roles import KILLERS, Role
from mafia_workflow.rules.table import Table


def ask_check(table: Table, player: str) -> Request:
    return Request(Ask.CHECK, aimed(Verb.CHECK, table.alive, but=player))


def apparent_role(table: Table, target: str | None) -> Role:
    role = table.roles[target or ""]
    return power_of(role).seen_as or role


def _check(table: Table, player: str, action: Action) -> None:
    is_mafia = apparent_role(table, action.target) in KILLERS
    table.tell(Event(Kind.CHECK, table.day, player, action.target, is_mafia=is_mafia, audience=(player,)))


POWER = Power(checks=True, night_turn=ask_check, night_move=_check)
