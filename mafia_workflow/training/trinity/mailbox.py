"""How traces, figures and failures get from Trinity's processes to the command that started them.

Trinity drops evaluation experiences and logs most errors without raising them, so we carry our own.
"""

import math
from typing import Any, Literal

import ray
from trinity.utils.monitor import Monitor

Letter = tuple[Literal["game", "figures", "failure"], Any]

_NAME = "mafia-mailbox"


class _Mailbox:
    def __init__(self) -> None:
        self._letters: list[Letter] = []
        self._stage = 0

    def set_stage(self, stage: int) -> None:
        self._stage = stage

    def stage(self) -> int:
        return self._stage

    def post(self, letter: Letter) -> None:
        self._letters.append(letter)

    def collect(self) -> list[Letter]:
        letters, self._letters = self._letters, []
        return letters


def open_mailbox() -> Any:
    return ray.remote(_Mailbox).options(name=_NAME, num_cpus=0).remote()


def post(letter: Letter) -> Any:
    """A reference that resolves once the letter has arrived."""
    return ray.get_actor(_NAME).post.remote(letter)


def current_stage() -> Any:
    """A reference to the stage of the curriculum, which is the one thing that travels the other way."""
    return ray.get_actor(_NAME).stage.remote()


class MailboxMonitor(Monitor):
    """Passes Trinity's figures to our monitors. Its own SwanLab monitor cannot run without an account."""

    def __init__(self, project: str, group: str, name: str, role: str, config: Any = None) -> None:
        super().__init__(project, name, role, config)

    def log(self, data: dict[str, Any], step: int, commit: bool = False) -> None:
        # JSON has no NaN, so such a figure is left out.
        figures = {name: float(value) for name, value in data.items() if math.isfinite(value)}
        post(("figures", (self.role, step, figures)))

    def close(self) -> None:
        """Nothing is held."""
