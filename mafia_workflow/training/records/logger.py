"""Recording a run as it goes: its folder, its monitors and its progress bar."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mafia_workflow.algorithms.groups import ScoredGame
from mafia_workflow.evaluation.measures.talk import commonest_speeches
from mafia_workflow.evaluation.report import Row, deal_of
from mafia_workflow.evaluation.run_report import PROBE_GAMES, held_out_summary, of_side, read_rows
from mafia_workflow.rules import Side
from mafia_workflow.training.records.exploration import ExplorationWatch
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.training.records.monitors import Log, open_monitors
from mafia_workflow.training.records.run_folder import GAMES, RunFolder
from mafia_workflow.workflow.lineup import Purpose
from mafia_workflow.workflow.traces.trace import Trace, stored
from mafia_workflow.workflow.traces.trajectory import Trajectory

# How many games of each probe are kept.
_PROBE_GAMES = 4


@dataclass(frozen=True)
class LogPosition:
    """Where the logs stood at the end of a step. A checkpoint holds one."""

    step: int = 0
    training_games: int = 0
    wall_seconds: float = 0.0
    lengths: dict[str, int] = field(default_factory=dict)


class Logger:
    """Writes a run's metrics and games. `started` is when this command began, and `after_step` follows each step."""

    def __init__(
        self,
        folder: RunFolder,
        monitors: Log,
        progress: Progress,
        position: LogPosition,
        started: float,
        after_step: Callable[[], None],
    ) -> None:
        self.position = position
        self._folder = folder
        self._monitors = monitors
        self._progress = progress
        self._after_step = after_step
        self._started = started - position.wall_seconds
        self._games = position.training_games
        self.rows = list(read_rows(folder.path))
        self._exploration = ExplorationWatch()
        self._last_step = folder.config.last_step
        self._bar = progress.add_task("", total=self._last_step, completed=position.step, status="")
        self._paced_from = position.step, time.monotonic()
        self._activity = ""
        self._folder.write("held_out.json", held_out_summary(self.rows))

    def doing(self, activity: str) -> None:
        self._progress.update(self._bar, description=activity)
        # Redirected output has no bar, and would show nothing before the first step or after the last.
        is_between_steps = 0 < self.position.step < self._last_step
        if not (is_between_steps or self._progress.console.is_terminal or activity == self._activity):
            self._say(f"{activity}...")
        self._activity = activity

    def add_row(self, row: Row) -> None:
        self._folder.add_row(row)
        self.rows = [*(each for each in self.rows if each.key != row.key), row]
        if row.purpose in (Purpose.HELD_OUT, Purpose.CONTROL):
            self._folder.write("held_out.json", held_out_summary(self.rows))

    def add_held_out(self, row: Row, traces: Sequence[Trace]) -> None:
        speeches = commonest_speeches(traces, self._folder.add_games(traces))
        self.add_row(replace(row, speeches=speeches, games_length=self._folder.lengths()[GAMES]))

    def add_probe(self, row: Row, traces: Sequence[Trace]) -> None:
        """Keep a few of these games, losses first."""
        losses, wins = ([each for each in traces if row.wins.get(deal_of(each)) is won] for won in (False, True))
        kept = [*losses[: _PROBE_GAMES - bool(wins)], *wins][:_PROBE_GAMES]
        examples = [
            {"id": link.id, "seed": str(trace["seed"]), "won": trace["outcome"] == row.side}
            for trace, link in zip(kept, self._folder.add_games(kept, PROBE_GAMES), strict=True)
        ]
        self.add_row(replace(row, examples=examples))

    def evaluated(self, step: int, metrics: Metrics) -> None:
        self._monitors(step, metrics)
        self._say(f"held-out games at step {step}: {_held_out_wins(metrics)}{_scores(metrics, 'eval_judge/')}")
        if step == 0:
            self._paced_from = 0, time.monotonic()

    def failed_games(self, trajectories: Sequence[Trajectory]) -> None:
        """Keep the games that stop a run, since they show what went wrong."""
        self._folder.add_games(map(stored, trajectories))

    def metrics_so_far(self) -> list[Metrics]:
        return self._folder.metrics() if self.position.step else []

    def training_games(self, games: Sequence[ScoredGame]) -> None:
        kept = games[: self._folder.config.logging.games_per_step]
        self._folder.add_games(game.trace() for game in kept)
        self._games += len(games)

    def step(self, step: int, metrics: Metrics) -> None:
        wall_seconds = self._wall_seconds()
        metrics = metrics | {"wall_seconds": wall_seconds}
        self._folder.add_metrics(step, metrics)
        self.position = LogPosition(step, self._games, wall_seconds, self._folder.lengths())
        self._monitors(step, {name: value for name, value in metrics.items() if not name.startswith("eval_")})
        self._show_progress(step, metrics)
        if warning := self._exploration.warning(metrics):
            self._say(warning)
        self._after_step()

    def totals(self) -> Metrics:
        self.doing("done")
        return {"steps": self._last_step, "training_games": self._games, "wall_seconds": self._wall_seconds()}

    def _wall_seconds(self) -> float:
        return round(time.monotonic() - self._started, 1)

    def _show_progress(self, step: int, metrics: Metrics) -> None:
        first_step, since = self._paced_from
        seconds_a_step = (time.monotonic() - since) / (step - first_step)
        left = timedelta(seconds=round(seconds_a_step * (self._last_step - step)))
        sides = self._folder.config.trainable_sides
        rates = (
            _percent(of_side(metrics, "win_rate", side)) + f" as {side.title()}" * (len(sides) > 1) for side in sides
        )
        status = f"win rate {' and '.join(rates)}{_scores(metrics, 'reward/')}, {left} left"
        self._progress.update(self._bar, completed=step, status=status)
        if not self._progress.console.is_terminal:
            self._say(f"step {step}/{self._last_step}: {status}")

    def _say(self, line: str) -> None:
        self._progress.console.print(line, highlight=False, markup=False, soft_wrap=True)


@contextmanager
def open_logger(
    folder: RunFolder, position: LogPosition, started: float, after_step: Callable[[], None]
) -> Iterator[Logger]:
    columns = (
        TextColumn("{task.description:<14}"),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        TimeElapsedColumn(),
    )
    with open_monitors(folder.config) as monitors, Progress(*columns, console=Console(stderr=True)) as progress:
        yield Logger(folder, monitors, progress, position, started, after_step)


def _held_out_wins(metrics: Metrics) -> str:
    if f"eval_win_rate/{Side.TOWN}" in metrics:
        return ", and ".join(f"{_percent(metrics[f'eval_win_rate/{side}'])} won as {side.title()}" for side in Side)
    interval = f"{_percent(metrics['eval_low'])} to {_percent(metrics['eval_high'])}"
    return f"{_percent(metrics['eval_win_rate'])} won ({interval})"


def _scores(metrics: Metrics, prefix: str) -> str:
    """The mean score of each judge but `win`, to follow a win rate."""
    scores = {name.removeprefix(prefix): value for name, value in metrics.items() if name.startswith(prefix)}
    return "".join(
        f", {name} {score:.3g}"
        for name, score in scores.items()
        if name.partition("/")[0] != "win" and score is not None
    )


def _percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
