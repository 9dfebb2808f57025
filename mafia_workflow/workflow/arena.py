"""Playing many matches at once, in one process or on Ray workers."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from mafia_workflow.engines import idle_loop
from mafia_workflow.errors import Outage
from mafia_workflow.garbage import seldom_collected
from mafia_workflow.workflow.beliefs import with_beliefs
from mafia_workflow.workflow.concurrency import games_that_fit
from mafia_workflow.workflow.episode import Episode, Match, Stop, play_episode, together
from mafia_workflow.workflow.roster import Roster

if TYPE_CHECKING:
    from mafia_workflow.ray_workers import Workers

T = TypeVar("T")

ATTEMPTS = 2


def play_matches(matches: Sequence[Match], roster: Roster, keep: Callable[[Episode], T]) -> list[T]:
    """What `keep` makes of each episode, in order."""
    if not matches:
        return []
    roster.models.prepare({spec for match in matches for spec in match.lineup.specs})
    kinds = {match.rules: match for match in reversed(matches)}.values()
    tables = asyncio.Semaphore(min(games_that_fit(match, roster.models, roster.concurrent_games) for match in kinds))
    with seldom_collected():
        return idle_loop.run(play_at_tables(matches, roster, keep, tables))


async def play_at_tables(
    matches: Sequence[Match], roster: Roster, keep: Callable[[Episode], T], tables: asyncio.Semaphore
) -> list[T]:
    """Each game waits for a table. A void game is played once more before it stands."""

    async def play_one(match: Match) -> T:
        async with tables:
            for _ in range(ATTEMPTS):
                episode = await with_beliefs(await play_episode(match, roster.seat), roster)
                if episode.stop is not Stop.VOID:
                    break
            return keep(episode)

    try:
        return await together(map(play_one, matches))
    finally:
        await roster.models.close()


def share_out(
    groups: Sequence[Sequence[Match]], workers: "Workers", keep: Callable[[Episode], T], *arguments: Any
) -> Callable[[], list[list[T]]]:
    """Begin on the workers' `play` method, and return a function that waits for the groups.

    A group stays on one worker, because its games share their prefixes. The games of a worker that dies twice are
    void, and `keep` makes their results here.
    """
    count = min(len(workers), len(groups))
    shares = [[match for group in groups[place::count] for match in group] for place in range(count)]
    played = workers.begin("play", [(share, *arguments) for share in shares])

    def finish() -> list[list[T]]:
        results = [
            iter([keep(Episode.void(match, str(result))) for match in share] if isinstance(result, Outage) else result)
            for share, result in zip(shares, played(), strict=True)
        ]
        return [[next(results[number % count]) for _ in group] for number, group in enumerate(groups)]

    return finish
