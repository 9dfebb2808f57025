"""The players that whoever starts the server puts in the other seats. No client can name one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from mafia_workflow.engines.idle_loop import run_in_background
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.arguments import Entrants
from mafia_workflow.players.player import Player, Reply
from mafia_workflow.players.scripted.random_play import Random
from mafia_workflow.rules import Role, Rules, View
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.roster import Roster

# A seat that answers on the caller's thread.
Seated = Callable[[View], Reply]

# Every connection has a thread. All their model calls meet on one loop, where they batch.
_LOOP = "house"


def scripted(control: Random) -> Seated:
    return lambda view: Reply(control.decide(view))


class House:
    def __init__(self, entrants: Entrants, roster: Roster) -> None:
        self._entrants = entrants
        self._roster = roster

    def seat(self, rules: Rules, seed: int, name: str, place: int, role: Role, edition: int) -> Seated:
        """Seat a player. A model gets the game's edition of the prompts, unless a run or the operator set one."""
        spec = self._entrants.players[role.side][0]
        is_given = "edition" in self._entrants.config.workflow_args.model_fields_set
        if not (is_given or spec.name.stored_edition()):
            spec = replace(spec, style=spec.style.model_copy(update={"edition": edition}))

        async def sit() -> Player:
            return self._roster.seat(spec, name, place, Match(rules, seed, Lineup({role: spec})))

        player = run_in_background(sit(), _LOOP)
        return lambda view: run_in_background(player.act(view), _LOOP)


@contextmanager
def open_house(town: str | None, mafia: str | None, overrides: Sequence[str]) -> Iterator[House | None]:
    """The models are loaded before the first client comes."""
    if not (town or mafia or overrides):
        yield None
        return
    for override in overrides:
        if override.lower().startswith(("rules", "workflow_args.preset", "beliefs")):
            raise BadInput(f"{override.partition('=')[0]} has no effect here. A client gives the rules to reset.")
    entrants = Entrants.of([town or "random"], [mafia or "random"], {}, "mafia6", overrides)
    with closing(Roster(entrants.config.local, entrants.config.hosted)) as roster:
        roster.models.prepare(entrants.match(0).lineup.specs)
        yield House(entrants, roster)
