"""The Hunter may shoot one player on leaving the game."""

from mafia_workflow.rules.actions import PASS, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Kind
from mafia_workflow.rules.powers import Power
from mafia_workflow.rules.table import Table, check_winner


def _offer_shot(table: Table, hunter: str) -> None:
    table.ask({hunter: Request(Ask.SHOOT, (PASS, *aimed(Verb.SHOOT, table.alive)))}, _shoot)


def _shoot(table: Table) -> None:
    for hunter, target in table.ballots(Verb.SHOOT):
        table.remove([target], Kind.SHOT, by=hunter)
        check_winner(table)


POWER = Power(on_leaving=_offer_shot)
