"""The folder that a run writes, laid out the same on every backbone."""

import json
from collections.abc import Iterable
from pathlib import Path

from mafia_workflow.config import Config, dump_config
from mafia_workflow.errors import BadInput
from mafia_workflow.files import write_whole
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.workflow.trace import Trace, append_traces

RUN_VERSION = 1


class RunFolder:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.path = Path(config.run_dir)

    def is_used(self) -> bool:
        return self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir()))

    def check_unused(self) -> None:
        if self.is_used():
            raise self._in_use()

    def create(self) -> None:
        """Called once the models have loaded, so that a failed start does not use up the folder."""
        config = self.config
        # A folder is saved whole, so that `run:` finds the model from any working directory.
        if (folder := Path(config.model.path).expanduser()).is_dir():
            model = config.model.model_copy(update={"path": str(folder.resolve())})
            config = config.model_copy(update={"model": model})
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # Exclusive creation settles a race between two runs.
            with (self.path / "config.yaml").open("x", encoding="utf-8") as file:
                file.write(dump_config(config))
        except FileExistsError:
            raise self._in_use() from None
        except OSError as error:
            raise BadInput(f"run_dir: {self.path} cannot be written: {error.strerror}.") from None

    def add_games(self, traces: Iterable[Trace]) -> None:
        append_traces(self.path / "games.jsonl", traces)

    def add_metrics(self, step: int, metrics: Metrics) -> None:
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps({"version": RUN_VERSION, "step": step, **metrics}) + "\n")

    def write_summary(self, summary: Metrics) -> None:
        write_whole(self.path / "summary.json", json.dumps({"version": RUN_VERSION, **summary}, indent=2) + "\n")

    def _in_use(self) -> BadInput:
        return BadInput(
            f"run_dir: {self.path} is not empty, and a run is never overwritten. "
            f"Choose another folder, as in run_dir={self.path}-2, or remove this one."
        )
