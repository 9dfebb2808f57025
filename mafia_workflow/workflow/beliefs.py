"""What Town's model seats believed at each moment of a game.

They are asked once the game is over, each with the view that it had then. So a belief cannot change a game.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mafia_workflow.errors import Outage
from mafia_workflow.players.listener import Listener
from mafia_workflow.rules import Event, Game, Kind, Side, View
from mafia_workflow.rules.events import DEPARTURES, seen_by
from mafia_workflow.workflow.episode import Belief, Episode, Stop, together
from mafia_workflow.workflow.roster import Roster


async def with_beliefs(episode: Episode, roster: Roster) -> Episode:
    match, game = episode.match, episode.game
    if match.beliefs is None or episode.stop is not Stop.FINISHED:
        return episode
    method = match.beliefs.method

    async def ask(listener: Listener, view: View, at: int) -> Belief:
        suspects = await listener.suspects(view, method)
        return Belief(view.player, at, {name: round(suspects[name], 4) for name in game.roles if name in suspects})

    specs = {name: match.player(name, role) for name, role in game.roles.items() if role.side is Side.TOWN}
    listeners = {name: listener for name, spec in specs.items() if (listener := roster.listener(spec, match.rules))}
    questions = []
    for at in sorted(set(_moments(game.events, match.beliefs.when))):
        for name, listener in listeners.items():
            view = view_at(game, name, at)
            if name in view.alive:
                questions.append(ask(listener, specs[name].heard(view), at))
    try:
        return replace(episode, beliefs=tuple(await together(questions)))
    except Outage as outage:
        return replace(episode, stop=Stop.VOID, outage=str(outage))


def _moments(events: Sequence[Event], when: str) -> Iterator[int]:
    """Before each day's first ballot. Under `speech`, also on both sides of each speech that has words."""
    days_voted = set()
    for at, event in enumerate(events):
        if event.kind is Kind.BALLOTS and event.day not in days_voted:
            days_voted.add(event.day)
            yield at
        elif when == "speech" and event.kind is Kind.SPEECH and event.text:
            yield from (at, at + 1)


def view_at(game: Game, player: str, at: int) -> View:
    so_far = game.events[:at]
    gone = {event.target for event in so_far if event.kind in DEPARTURES}
    return game.view(player)._replace(
        alive=tuple(name for name in game.roles if name not in gone),
        day=so_far[-1].day,
        events=seen_by(player, so_far),
    )
