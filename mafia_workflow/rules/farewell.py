"""The only moves of a player who has just left: last words and the Hunter's shot."""

from functools import partial

from mafia_workflow.rules.actions import PASS, SILENCE, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.roles import Role
from mafia_workflow.rules.table import Table, check_winner


def farewell(table: Table, player: str, speaks: bool, shoots: bool) -> None:
    if shoots and table.roles[player] is Role.HUNTER:
        table.then(partial(_offer_shot, hunter=player))
    if speaks and table.rules.last_words:
        table.ask({player: Request(Ask.LAST_WORDS, (SILENCE,))}, _last_words)


def _last_words(table: Table) -> None:
    ((player, action),) = table.answers.items()
    table.tell(Event(Kind.LAST_WORDS, table.day, player, text=action.text if action else ""))


def _offer_shot(table: Table, hunter: str) -> None:
    table.ask({hunter: Request(Ask.SHOOT, (PASS, *aimed(Verb.SHOOT, table.alive)))}, _shoot)


def _shoot(table: Table) -> None:
    for hunter, target in table.ballots(Verb.SHOOT):
        table.remove([target], Kind.SHOT, by=hunter)
        check_winner(table)
