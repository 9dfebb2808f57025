"""Sending a run's metrics to SwanLab, TensorBoard and W&B. metrics.jsonl is written whatever is chosen here."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.errors import BadInput
from mafia_workflow.training.records.metrics import Metrics

Log = Callable[[int, Metrics], None]


def check_installed(config: Config) -> None:
    for name in config.monitors:
        if find_spec(name) is None:
            raise BadInput(f'monitors: {name} is not installed. Run: pip install -e ".[{name}]"')


@contextmanager
def open_monitors(config: Config) -> Iterator[Log]:
    with ExitStack() as stack:
        logs = [stack.enter_context(_MONITORS[name](config)) for name in dict.fromkeys(config.monitors)]

        def log(step: int, metrics: Metrics) -> None:
            numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
            for send in logs:
                send(step, numbers)

        yield log


@contextmanager
def _swanlab(config: Config) -> Iterator[Log]:
    import swanlab

    folder = Path(config.run_dir)
    # It would otherwise capture the terminal and record this machine's hardware, packages and git remote.
    probes = dict.fromkeys(("hardware", "runtime", "requirements", "git", "monitor"), False)
    # No setting turns its greeting off. When the run ends, it says how to view the charts.
    with redirect_stdout(io.StringIO()):
        run = swanlab.init(
            mode="local",
            project="mafia-workflow",
            name=folder.name,
            log_dir=str(folder / "swanlab"),
            config=config.model_dump(mode="json"),
            settings=swanlab.Settings(interactive=False, terminal={"proxy_type": "none"}, probe=probes),
        )
    with run:
        yield lambda step, numbers: run.log(numbers, step=step)


@contextmanager
def _tensorboard(config: Config) -> Iterator[Log]:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(Path(config.run_dir, "tensorboard"))) as writer:

        def log(step: int, numbers: Metrics) -> None:
            for name, value in numbers.items():
                writer.add_scalar(name, value, step)
            writer.flush()

        yield log


@contextmanager
def _wandb(config: Config) -> Iterator[Log]:
    import wandb

    # Offline unless the user has given a key or a mode, so that it never stops to ask for a login.
    mode: Any = os.environ.get("WANDB_MODE") or ("online" if os.environ.get("WANDB_API_KEY") else "offline")
    with wandb.init(
        project=os.environ.get("WANDB_PROJECT", "mafia-workflow"),
        name=Path(config.run_dir).name,
        dir=config.run_dir,
        mode=mode,
        config=config.model_dump(mode="json"),
        settings=wandb.Settings(console="off", x_disable_meta=True, x_disable_stats=True),
    ) as run:
        yield lambda step, numbers: run.log(numbers, step=step)


_MONITORS = {"swanlab": _swanlab, "tensorboard": _tensorboard, "wandb": _wandb}
