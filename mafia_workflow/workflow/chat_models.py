"""The chat model behind each player that is a language model."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from mafia_workflow.config.schema import Hosted, Local
from mafia_workflow.engines.chat import ChatModel
from mafia_workflow.engines.interface import Engine
from mafia_workflow.engines.pool import EnginePool
from mafia_workflow.engines.selection import open_pool
from mafia_workflow.engines.teacher_forcing import TeacherForcing
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.workflow.specs import PlayerSpec

if TYPE_CHECKING:
    from mafia_workflow.engines.endpoint.client import Endpoint


def on_engine(spec: PlayerSpec, engine: Engine, template: ChatTemplate, policy_adapter: str | None) -> ChatModel:
    """A player's chat model on this engine. `policy_adapter` is the engine's name for the weights being trained."""
    if spec.is_taught:
        return TeacherForcing(template, spec.sampling.max_reply_tokens)
    own_adapter = spec.adapter.name if spec.adapter else None
    return TemplatedModel(engine, template, spec.sampling, policy_adapter if spec.kind == "provided" else own_adapter)


def adapter_ranks(specs: Iterable[PlayerSpec]) -> dict[str, int]:
    """For each model, the highest rank among these players' adapters, or 0."""
    ranks: dict[str, int] = {}
    for spec in specs:
        ranks[spec.model] = max(ranks.get(spec.model, 0), spec.adapter.rank if spec.adapter else 0)
    return ranks


class ChatModels:
    """The chat models of a command's players. Without a `pool`, it opens one when a model first needs it."""

    def __init__(self, local: Local, hosted: Hosted, pool: EnginePool | None = None) -> None:
        self._local = local
        self._hosted = hosted
        self._pool = pool
        self._provided: dict[PlayerSpec, ChatModel] = {}
        self._endpoints: dict[PlayerSpec, Endpoint] = {}

    @property
    def pool(self) -> EnginePool:
        if self._pool is None:
            self._pool = open_pool(self._local)
        return self._pool

    def provide(self, spec: PlayerSpec, model: ChatModel) -> None:
        """Seat this model for the spec, and load none. A backbone does so for the policy."""
        self._provided[spec.unwrapped] = model

    def prepare(self, specs: Collection[PlayerSpec]) -> None:
        """Call it before these players are seated together."""
        ours = [spec for spec in specs if spec.kind == "local" and spec not in self._provided]
        if ours and self._pool is None:
            from mafia_workflow.engines.pretrained import keeping_merges

            self._local = keeping_merges(self._local, {spec.model for spec in ours})
        if ours:
            self.pool.prepare(adapter_ranks(sorted(ours, key=lambda spec: spec.model)))
            self.pool.unload_old_adapters({spec.adapter.name for spec in ours if spec.adapter})

    def of(self, spec: PlayerSpec) -> ChatModel:
        spec = spec.unwrapped
        if spec in self._provided:
            return self._provided[spec]
        if spec.kind == "endpoint":
            return self._endpoint(spec)
        if spec.adapter:
            self.pool.load_adapter(spec.model, spec.adapter)
        return self.on_pool(spec, policy_adapter=None)

    def on_pool(self, spec: PlayerSpec, policy_adapter: str | None) -> ChatModel:
        template = self.pool.template(spec.model, spec.sampling, spec.tokenizer_folder)
        return on_engine(spec, self.pool.engine(spec.model), template, policy_adapter)

    def cache_tokens(self, model: str) -> int | None:
        return self._pool.cache_tokens(model) if self._pool else None

    async def close(self) -> None:
        """Connections belong to an event loop, so they are closed before it ends. They open again when needed."""
        for endpoint in self._endpoints.values():
            await endpoint.close()

    def stop_engines(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = None

    def _endpoint(self, spec: PlayerSpec) -> ChatModel:
        from mafia_workflow.engines.endpoint.client import Endpoint

        if spec not in self._endpoints:
            self._endpoints[spec] = Endpoint(spec.model, spec.base_url, spec.sampling, self._hosted)
        return self._endpoints[spec]
