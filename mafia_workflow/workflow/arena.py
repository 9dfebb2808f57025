"""Playing many matches at once in one process."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from mafia_workflow.models import idle_loop
from mafia_workflow.workflow.episode import Episode, Match, Stop, play_episode, together
from mafia_workflow.workflow.roster import Roster

T = TypeVar("T")

ATTEMPTS = 2


def play_matches(matches: Sequence[Match], roster: Roster, keep: Callable[[Episode], T]) -> list[T]:
    """What `keep` makes of each episode, in order. A void game is played once more before it stands."""

    async def play_one(match: Match, tables: asyncio.Semaphore) -> T:
        async with tables:
            for _ in range(ATTEMPTS):
                episode = await play_episode(match, roster.seat)
                if episode.stop is not Stop.VOID:
                    break
            return keep(episode)

    async def play_all() -> list[T]:
        tables = asyncio.Semaphore(roster.local.concurrent_games)
        try:
            return await together(play_one(match, tables) for match in matches)
        finally:
            await roster.close()

    return idle_loop.run(play_all())
