"""The only moves of a player who has just left: last words, and then whatever their role may do."""

from mafia_workflow.rules.actions import SILENCE, Ask, Request
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.powers import as_phase, power_of
from mafia_workflow.rules.table import Table


def farewell(table: Table, player: str, speaks: bool, acts: bool) -> None:
    if acts and (on_leaving := power_of(table.roles[player]).on_leaving):
        table.then(as_phase(on_leaving, player))
    if speaks and table.rules.last_words:
        table.ask({player: Request(Ask.LAST_WORDS, (SILENCE,))}, _last_words)


def _last_words(table: Table) -> None:
    ((player, action),) = table.answers.items()
    table.tell_speech(Event(Kind.LAST_WORDS, table.day, player, text=action.text if action else ""))
