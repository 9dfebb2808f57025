"""Recording a run as it goes: its folder, its monitors and its progress bar."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mafia_workflow.errors import RunFailed
from mafia_workflow.training.metrics import HeldOut, Metrics, step_metrics
from mafia_workflow.training.monitors import Log, open_monitors
from mafia_workflow.training.run_folder import RunFolder
from mafia_workflow.workflow.trace import Trace


class Journal:
    def __init__(self, folder: RunFolder, log: Log, progress: Progress, started: float) -> None:
        self._folder, self._log, self._progress, self._started = folder, log, progress, started
        self._total = folder.config.algorithm.total_steps
        self._bar = progress.add_task("", total=self._total, figures="")
        self._held_out = HeldOut()
        self._games = 0
        self._first_step_began = time.monotonic()

    def doing(self, activity: str) -> None:
        self._progress.update(self._bar, description=activity)

    def held_out(self, step: int, traces: Sequence[Trace]) -> Metrics:
        self._folder.add_games(traces)
        _require_most_played(traces)
        figures = self._held_out.add(step, traces)
        self._log(step, figures)
        interval = f"{_percent(figures['eval_low'])} to {_percent(figures['eval_high'])}"
        self._say(f"held-out games at step {step}: {_percent(figures['eval_win_rate'])} won ({interval})")
        if step == 0:
            self._first_step_began = time.monotonic()
        return figures

    def games(self, traces: Sequence[Trace]) -> Metrics:
        self._folder.add_games(traces)
        _require_most_played(traces)
        self._games += len(traces)
        return step_metrics(traces)

    def step(self, step: int, metrics: Metrics) -> None:
        now = time.monotonic()
        metrics = metrics | {"wall_seconds": round(now - self._started, 1)}
        self._folder.add_metrics(step, metrics)
        self._log(step, {name: value for name, value in metrics.items() if not name.startswith("eval_")})
        left = timedelta(seconds=round((now - self._first_step_began) / step * (self._total - step)))
        figures = f"win rate {_percent(metrics['win_rate'])}, {left} left"
        self._progress.update(self._bar, completed=step, figures=figures)
        if not self._progress.console.is_terminal:
            self._say(f"step {step}/{self._total}: {figures}")

    def finish(self) -> Metrics:
        summary = self._held_out.summary() | {"steps": self._total, "training_games": self._games}
        summary["wall_seconds"] = round(time.monotonic() - self._started, 1)
        self._folder.write_summary(summary)
        self.doing("done")
        return summary

    def _say(self, line: str) -> None:
        self._progress.console.print(line, highlight=False, soft_wrap=True)


@contextmanager
def open_journal(folder: RunFolder, started: float) -> Iterator[Journal]:
    folder.create()
    text = TextColumn("{task.description:<14}"), TextColumn("{task.fields[figures]}")
    columns = text[0], BarColumn(), MofNCompleteColumn(), text[1], TimeElapsedColumn()
    with open_monitors(folder.config) as log, Progress(*columns, console=Console(stderr=True)) as progress:
        yield Journal(folder, log, progress, started)


def _require_most_played(traces: Sequence[Trace]) -> None:
    outages = [trace["outage"] for trace in traces if trace["outage"]]
    if 2 * len(outages) > len(traces):
        raise RunFailed(f"{len(outages)} of {len(traces)} games were void, so the run stops. {outages[0]}")


def _percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
