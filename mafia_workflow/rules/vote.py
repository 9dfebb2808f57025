"""The day's sealed vote, its runoff and its draw."""

from functools import partial

from mafia_workflow.rules.actions import PASS, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.farewell import farewell
from mafia_workflow.rules.table import Table, check_winner


def vote(table: Table) -> None:
    _call_ballots(table, Ask.VOTE, table.alive)


def _call_ballots(table: Table, ask: Ask, candidates: tuple[str, ...]) -> None:
    rules = table.rules
    abstention = (PASS,) if rules.abstain else ()
    requests = {
        name: Request(ask, aimed(Verb.VOTE, candidates, None if rules.self_vote else name) + abstention)
        for name in table.alive
    }
    table.ask(requests, partial(_count, ask=ask, candidates=candidates))


def _count(table: Table, ask: Ask, candidates: tuple[str, ...]) -> None:
    ballots = table.ballots(Verb.VOTE)
    table.tell(Event(Kind.BALLOTS, table.day, ballots=ballots))
    # A runoff in which nobody votes leaves its candidates tied.
    leaders = table.leaders(ballots) or (candidates if ask is Ask.RUNOFF else ())
    if not leaders:
        table.tell(Event(Kind.NOBODY_OUT, table.day))
    elif len(leaders) > 1 and table.rules.runoff and ask is Ask.VOTE:
        table.tell(Event(Kind.RUNOFF, table.day, players=leaders))
        _call_ballots(table, Ask.RUNOFF, leaders)
    elif len(leaders) > 1 and table.rules.final_tie == "nobody":
        table.tell(Event(Kind.NOBODY_OUT, table.day))
    else:
        if len(leaders) > 1:
            table.tell(Event(Kind.DRAW, table.day, players=leaders))
        out = table.draw(leaders, "vote")
        table.remove([out], Kind.VOTED_OUT)
        table.then(partial(farewell, player=out, speaks=True, acts=True))
        check_winner(table)
