"""The day's sealed vote, its runoff and its draw."""

from functools import partial

from mafia_workflow.rules.actions import PASS, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.farewell import farewell
from mafia_workflow.rules.state import GameState, check_winner


def vote(state: GameState) -> None:
    _call_ballots(state, Ask.VOTE, state.alive)


def _call_ballots(state: GameState, ask: Ask, candidates: tuple[str, ...]) -> None:
    rules = state.rules
    abstention = (PASS,) if rules.abstain else ()
    requests = {
        name: Request(ask, aimed(Verb.VOTE, candidates, None if rules.self_vote else name) + abstention)
        for name in state.alive
    }
    state.ask(requests, partial(_count, ask=ask, candidates=candidates))


def _count(state: GameState, ask: Ask, candidates: tuple[str, ...]) -> None:
    ballots = state.ballots(Verb.VOTE)
    state.tell(Event(Kind.BALLOTS, state.day, ballots=ballots))
    # A runoff in which nobody votes leaves its candidates tied.
    leaders = state.leaders(ballots) or (candidates if ask is Ask.RUNOFF else ())
    if not leaders:
        state.tell(Event(Kind.NOBODY_OUT, state.day))
    elif len(leaders) > 1 and state.rules.runoff and ask is Ask.VOTE:
        state.tell(Event(Kind.RUNOFF, state.day, players=leaders))
        _call_ballots(state, Ask.RUNOFF, leaders)
    elif len(leaders) > 1 and state.rules.final_tie == "nobody":
        state.tell(Event(Kind.NOBODY_OUT, state.day))
    else:
        if len(leaders) > 1:
            state.tell(Event(Kind.DRAW, state.day, players=leaders))
        out = state.draw(leaders, "vote")
        state.remove([out], Kind.VOTED_OUT)
        state.then(partial(farewell, player=out, speaks=True, acts=True))
        check_winner(state)
