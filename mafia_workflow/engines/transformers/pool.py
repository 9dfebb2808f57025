"""The models that this process holds itself."""

import logging
from collections.abc import Mapping
from importlib.util import find_spec

from mafia_workflow.config.schema import Local, Sampling
from mafia_workflow.engines.pool import EnginePool
from mafia_workflow.engines.pretrained import chat_template
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.engines.transformers.engine import TransformersEngine
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)


class TransformersPool(EnginePool):
    # Unloading an adapter drops its cached prefixes.
    spare_adapters = 8

    def __init__(self, settings: Local) -> None:
        super().__init__()
        self._settings = settings
        self.engines: dict[str, TransformersEngine] = {}

    def prepare(self, ranks: Mapping[str, int]) -> None:
        for path in ranks:
            self.engine(path)

    def engine(self, path: str) -> TransformersEngine:
        if path not in self.engines:
            model = LoadedModel(path, self._settings)
            if model.device.type == "cuda" and self._settings.engine == "auto" and find_spec("vllm") is None:
                log.warning(
                    "vLLM is not installed, so each token is sampled on the CPU, from logits copied off the card. "
                    'vLLM samples on the card, for all of a step\'s games at once: pip install -e ".[gpu]"'
                )
            self.engines[path] = TransformersEngine(model)
        return self.engines[path]

    def template(self, path: str, sampling: Sampling, adapter_folder: str | None = None) -> ChatTemplate:
        engine = self.engine(path)
        if sampling.context_tokens and sampling.context_tokens > engine.cache_tokens:
            raise BadInput(
                f"local.cache_mb holds {engine.cache_tokens} tokens of {path}, "
                f"fewer than context_tokens ({sampling.context_tokens}). Raise one or lower the other."
            )
        return chat_template(path, sampling, min(engine.context_tokens, engine.cache_tokens), adapter_folder)

    def cache_tokens(self, path: str) -> int | None:
        return self.engines[path].cache_tokens if path in self.engines else None

    def close(self) -> None:
        """The models go with the pool."""
