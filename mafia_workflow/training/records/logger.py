"""Recording a run as it goes: its folder, its monitors and its progress bar."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mafia_workflow.algorithms.groups import ScoredGame
from mafia_workflow.evaluation.probes.results import Results
from mafia_workflow.evaluation.probes.verdict import probes_report
from mafia_workflow.rules import Side
from mafia_workflow.training.records.exploration import ExplorationWatch
from mafia_workflow.training.records.held_out import HeldOut
from mafia_workflow.training.records.metrics import Metrics, step_metrics
from mafia_workflow.training.records.monitors import Log, open_monitors
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.traces.trace import stored
from mafia_workflow.workflow.traces.trajectory import Trajectory


@dataclass(frozen=True)
class LogPosition:
    """Where the logs stood at the end of a step. A checkpoint holds one."""

    step: int = 0
    training_games: int = 0
    wall_seconds: float = 0.0
    lengths: dict[str, int] = field(default_factory=dict)
    held_out: dict[str, Any] = field(default_factory=dict)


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
        self._held_out = HeldOut(position.held_out)
        self._probes: Metrics = {}
        self._exploration = ExplorationWatch()
        self._last_step = folder.config.last_step
        self._bar = progress.add_task("", total=self._last_step, completed=position.step, status="")
        self._paced_from = position.step, time.monotonic()
        self._write_held_out()

    def doing(self, activity: str) -> None:
        self._progress.update(self._bar, description=activity)
        # Redirected output has no bar, and until the first step it would show nothing.
        if self.position.step == 0 and not self._progress.console.is_terminal:
            self._say(f"{activity}...")

    def control(self, name: str, trajectories: Sequence[Trajectory], judges: Rubric) -> None:
        self._held_out.add_control(name, list(map(stored, trajectories)), judges)

    def held_out(self, step: int, trajectories: Sequence[Trajectory], judges: Rubric) -> Metrics:
        traces = list(map(stored, trajectories))
        self._folder.add_games(traces)
        metrics = self._held_out.add(step, traces, judges)
        self._write_held_out()
        self._monitors(step, metrics)
        self._say(f"held-out games at step {step}: {_held_out_wins(metrics)}{_scores(metrics, 'eval_judge/')}")
        if step == 0:
            self._paced_from = 0, time.monotonic()
        return metrics

    def has_held_out(self, step: int) -> bool:
        return step in self._held_out

    def first_probes(self, results: list[Results]) -> None:
        self._held_out.first_probes = results
        self._write_held_out()

    @property
    def has_first_probes(self) -> bool:
        return bool(self._held_out.first_probes)

    def last_probes(self, results: Sequence[Results]) -> None:
        sides = list(zip(self._held_out.first_probes, results, strict=True))
        self._probes = {"probes": probes_report(f"run:{self._folder.path.name}@{self._last_step}", sides)}

    def failed_games(self, trajectories: Sequence[Trajectory]) -> None:
        """Keep the games that stop a run, since they show what went wrong."""
        self._folder.add_games(map(stored, trajectories))

    def metrics_so_far(self) -> list[Metrics]:
        return self._folder.metrics() if self.position.step else []

    def training_games(self, games: Sequence[ScoredGame]) -> Metrics:
        kept = games[: self._folder.config.logging.games_per_step]
        self._folder.add_games(game.trace() for game in kept)
        self._games += len(games)
        return step_metrics(games)

    def step(self, step: int, metrics: Metrics) -> None:
        wall_seconds = self._wall_seconds()
        metrics = metrics | {"wall_seconds": wall_seconds}
        self._folder.add_metrics(step, metrics)
        self.position = LogPosition(step, self._games, wall_seconds, self._folder.lengths(), self._held_out_json)
        self._monitors(step, {name: value for name, value in metrics.items() if not name.startswith("eval_")})
        self._show_progress(step, metrics)
        if warning := self._exploration.warning(metrics):
            self._say(warning)
        self._after_step()

    def summary(self) -> Metrics:
        self.doing("done")
        totals = {"steps": self._last_step, "training_games": self._games, "wall_seconds": self._wall_seconds()}
        return self._held_out.summary() | self._probes | totals

    def _wall_seconds(self) -> float:
        return round(time.monotonic() - self._started, 1)

    def _show_progress(self, step: int, metrics: Metrics) -> None:
        first_step, since = self._paced_from
        seconds_a_step = (time.monotonic() - since) / (step - first_step)
        left = timedelta(seconds=round(seconds_a_step * (self._last_step - step)))
        status = f"win rate {_percent(metrics['win_rate'])}{_scores(metrics, 'reward/')}, {left} left"
        self._progress.update(self._bar, completed=step, status=status)
        if not self._progress.console.is_terminal:
            self._say(f"step {step}/{self._last_step}: {status}")

    def _write_held_out(self) -> None:
        self._held_out_json = self._held_out.to_json()
        self._folder.write("held_out.json", self._held_out.summary())

    def _say(self, line: str) -> None:
        self._progress.console.print(line, highlight=False, markup=False, soft_wrap=True)


@contextmanager
def open_logger(
    folder: RunFolder, position: LogPosition, started: float, after_step: Callable[[], None]
) -> Iterator[Logger]:
    folder.create()
    folder.cut_back(position.lengths)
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
    return "".join(f", {name} {score:.3g}" for name, score in scores.items() if name != "win" and score is not None)


def _percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
