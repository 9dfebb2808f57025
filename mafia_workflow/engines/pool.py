"""The engines of the models that a command runs. Each is loaded once, however many seats and adapters use it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config.schema import Sampling
from mafia_workflow.engines.interface import AdapterEngine

if TYPE_CHECKING:
    from mafia_workflow.engines.template import ChatTemplate


class EnginePool(ABC):
    """One subclass for each kind of engine. `engines/selection.py` picks among them."""

    # How many of the newest adapters stay loaded when no game needs them.
    spare_adapters = 0

    def __init__(self) -> None:
        # The model and name of each adapter that is loaded, oldest first.
        self._adapters: list[tuple[str, str]] = []

    @abstractmethod
    def prepare(self, ranks: Mapping[str, int]) -> None:
        """These models are about to play together, each with adapters of at most that rank."""

    @abstractmethod
    def engine(self, path: str) -> AdapterEngine: ...

    @abstractmethod
    def template(self, path: str, sampling: Sampling, adapter_folder: str | None = None) -> "ChatTemplate":
        """For prompts that this model's engine can hold."""

    @abstractmethod
    def cache_tokens(self, path: str) -> int | None:
        """How many tokens of chats may be in play on this model. None is no limit."""

    @abstractmethod
    def close(self) -> None: ...

    def load_adapter(self, path: str, adapter: Adapter) -> None:
        """Under the adapter's own name, unless it is loaded already."""
        if (path, adapter.name) not in self._adapters:
            self.engine(path).load_adapter(adapter.name, adapter)
            self._adapters.append((path, adapter.name))

    def unload_old_adapters(self, needed: Collection[str]) -> None:
        """Training and self-play bring ever new ones."""
        old = max(0, len(self._adapters) - self.spare_adapters)
        for path, name in self._adapters[:old]:
            if name not in needed:
                self.engine(path).unload_adapter(name)
                self._adapters.remove((path, name))
