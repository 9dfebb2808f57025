"""The engines of the models that this process runs. Each is loaded once, however many seats and adapters use it."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config.schema import Local, Sampling
from mafia_workflow.errors import BadInput

if TYPE_CHECKING:
    from mafia_workflow.engines.template import ChatTemplate
    from mafia_workflow.engines.transformers.engine import TransformersEngine

_MOST_ADAPTERS = 8


class EnginePool:
    """Its imports wait until a model is needed: they take seconds, and controls need none of them."""

    def __init__(self, settings: Local) -> None:
        self._settings = settings
        self.engines: dict[str, TransformersEngine] = {}
        # The model and name of each checkpoint that is loaded, oldest first.
        self._checkpoints: list[tuple[str, str]] = []

    def engine(self, path: str) -> "TransformersEngine":
        from mafia_workflow.engines.transformers.engine import TransformersEngine
        from mafia_workflow.engines.transformers.model import Model

        if path not in self.engines:
            self.engines[path] = TransformersEngine(Model(path, self._settings))
        return self.engines[path]

    def template(self, path: str, sampling: Sampling) -> "ChatTemplate":
        """For prompts that this model's engine can hold."""
        from mafia_workflow.engines.pretrained import chat_template

        engine = self.engine(path)
        if sampling.context_tokens and sampling.context_tokens > engine.cache_tokens:
            raise BadInput(
                f"local.cache_mb holds {engine.cache_tokens} tokens of {path}, "
                f"fewer than context_tokens ({sampling.context_tokens}). Raise one or lower the other."
            )
        return chat_template(path, sampling, min(engine.context_tokens, engine.cache_tokens))

    def load_checkpoint(self, path: str, adapter: Adapter) -> None:
        """Under the adapter's own name, unless it is loaded already."""
        if (path, adapter.name) not in self._checkpoints:
            self.engine(path).load_adapter(adapter.name, adapter)
            self._checkpoints.append((path, adapter.name))

    def unload_old_checkpoints(self, needed: Collection[str]) -> None:
        """Self-play brings ever new ones."""
        for path, name in self._checkpoints[:-_MOST_ADAPTERS]:
            if name not in needed:
                self.engines[path].unload_adapter(name)
                self._checkpoints.remove((path, name))
