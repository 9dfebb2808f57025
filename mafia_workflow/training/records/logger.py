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
from mafia_workflow.errors import RunFailed
from mafia_workflow.training.opponents.curriculum import StepResult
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
    """`started` is when this command began, and `after_step` is called once a step is in the folder."""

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
        self.last_metrics = folder.metrics()[-1] if position.step else {}
        self._folder = folder
        self._monitors = monitors
        self._progress = progress
        self._after_step = after_step
        self._started = started - position.wall_seconds
        self._games = position.training_games
        self._held_out = HeldOut(position.held_out)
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

    def step_results(self) -> dict[int, StepResult]:
        lines = self._folder.metrics() if self.position.step else []
        return {line["step"]: StepResult(line.get("stage", 0), line["win_rate"]) for line in lines}

    def control(self, name: str, trajectories: Sequence[Trajectory], judges: Rubric) -> None:
        self._held_out.add_control(name, list(map(stored, trajectories)), judges)

    def held_out(self, step: int, trajectories: Sequence[Trajectory], judges: Rubric) -> Metrics:
        traces = list(map(stored, trajectories))
        self._folder.add_games(traces)
        if failure := _mostly_void(trajectories):
            raise failure
        metrics = self._held_out.add(step, traces, judges)
        self._write_held_out()
        self._monitors(step, metrics)
        interval = f"{_percent(metrics['eval_low'])} to {_percent(metrics['eval_high'])}"
        self._say(f"held-out games at step {step}: {_percent(metrics['eval_win_rate'])} won ({interval})")
        if step == 0:
            self._paced_from = 0, time.monotonic()
        return metrics

    def has_held_out(self, step: int) -> bool:
        return step in self._held_out

    def stop_if_mostly_void(self, games: Sequence[ScoredGame]) -> None:
        """The games are kept, because they show what went wrong."""
        if failure := _mostly_void([game.trajectory for game in games]):
            self._folder.add_games(game.trace() for game in games)
            raise failure

    def training_games(self, games: Sequence[ScoredGame]) -> Metrics:
        kept = games[: self._folder.config.logging.games_per_step]
        self._folder.add_games(game.trace() for game in kept)
        self._games += len(games)
        return step_metrics(games)

    def step(self, step: int, metrics: Metrics) -> None:
        wall_seconds = self._wall_seconds()
        metrics = metrics | {"wall_seconds": wall_seconds}
        self._folder.add_metrics(step, metrics)
        self.last_metrics = metrics
        self.position = LogPosition(step, self._games, wall_seconds, self._folder.lengths(), self._held_out_json)
        self._monitors(step, {name: value for name, value in metrics.items() if not name.startswith("eval_")})
        self._show_progress(step, metrics["win_rate"])
        if warning := self._exploration.warning(metrics):
            self._say(warning)
        self._after_step()

    def summary(self) -> Metrics:
        self.doing("done")
        totals = {"steps": self._last_step, "training_games": self._games, "wall_seconds": self._wall_seconds()}
        return self._held_out.summary() | totals

    def _wall_seconds(self) -> float:
        return round(time.monotonic() - self._started, 1)

    def _show_progress(self, step: int, win_rate: float | None) -> None:
        first_step, since = self._paced_from
        seconds_a_step = (time.monotonic() - since) / (step - first_step)
        left = timedelta(seconds=round(seconds_a_step * (self._last_step - step)))
        status = f"win rate {_percent(win_rate)}, {left} left"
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
        TextColumn("{task.fields[status]}"),
        TimeElapsedColumn(),
    )
    with open_monitors(folder.config) as monitors, Progress(*columns, console=Console(stderr=True)) as progress:
        yield Logger(folder, monitors, progress, position, started, after_step)


def _mostly_void(trajectories: Sequence[Trajectory]) -> RunFailed | None:
    outages = [trajectory.outage for trajectory in trajectories if trajectory.outage]
    if 2 * len(outages) <= len(trajectories):
        return None
    return RunFailed(f"{len(outages)} of {len(trajectories)} games were void, so the run stops. {outages[0]}")


def _percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
