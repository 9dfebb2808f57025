"""`mafia what-if`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import percent
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.progress import progress

if TYPE_CHECKING:
    from mafia_workflow.workflow.traces.trace import Trace

_Player = Annotated[str | None, typer.Option(metavar="PLAYER", help="Who plays on. By default, whoever played.")]


def what_if(
    traces: Annotated[Path, typer.Argument(metavar="TRACES_OR_RUN", help="A trace file or a run folder.")],
    decision: Annotated[int, typer.Option(metavar="K", help="The decision's number, as the viewer shows it.")],
    answer: Annotated[str, typer.Option(metavar="TEXT", help="The other move, such as a name, a speech or Pass.")],
    overrides: options.Overrides = None,
    game: Annotated[str | None, typer.Option(metavar="ID", help="The game's id, unless there is only one.")] = None,
    town: _Player = None,
    mafia: _Player = None,
    role: options.Roles = None,
    samples: Annotated[int, typer.Option(min=1, metavar="N", help="How often each move is played on from.")] = 200,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a trace of each game here.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Play on from one decision of a stored game, with the move that was made and with another."""
    from mafia_workflow.evaluation.stored_players import players_for
    from mafia_workflow.evaluation.what_if import play_on
    from mafia_workflow.rules import Side
    from mafia_workflow.workflow.traces.trace import append_traces

    trace = _game(options.trace_file(traces), game)
    by_side = {Side.TOWN: town, Side.MAFIA: mafia}
    config, players = players_for(trace, by_side, options.role_players(role), overrides or ())
    if out:
        options.claim_file(out, "--out", "JSON Lines")
    with progress(2 * samples) as advance:
        result = play_on(trace, decision, answer, config, players, samples, advance)
    games = result.pop("games")
    if out:
        append_traces(out, games)
    words = (
        f"In {result['samples']} samples, {result['seat']} ({result['side'].title()}) wins "
        f"{percent(result['as_played'])} as played, and {percent(result['changed'])} with the other move. "
        f"The change is {result['verdict']}"
    )
    print(json.dumps(result) if as_json else words, file=options.stream_beside(out))


def _game(path: Path, wanted: str | None) -> "Trace":
    from mafia_workflow.workflow.traces.trace import traces_with_ids

    games = traces_with_ids(path)
    if wanted is None:
        first, second = next(games, None), next(games, None)
        if first is None or second is not None:
            raise BadInput(f"--game: {path} does not hold just one game. `mafia view` shows each game's id.")
        return first[1]
    for found, trace in games:
        if found == wanted.strip().lower().partition("-")[0]:  # The viewer numbers a game's copies.
            return trace
    raise BadInput(f"--game: {path} has no game {wanted}. `mafia view` shows each game's id.")
