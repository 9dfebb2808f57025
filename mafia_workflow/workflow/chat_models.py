"""The chat model behind each player that is a language model."""

from typing import TYPE_CHECKING

from mafia_workflow.config.schema import Hosted, Local
from mafia_workflow.engines.chat import ChatModel
from mafia_workflow.engines.pool import EnginePool
from mafia_workflow.workflow.specs import PlayerSpec

if TYPE_CHECKING:
    from mafia_workflow.engines.endpoint import Endpoint


class ChatModels:
    def __init__(self, local: Local, hosted: Hosted) -> None:
        self.pool = EnginePool(local)
        self._hosted = hosted
        self._provided: dict[PlayerSpec, ChatModel] = {}
        self._endpoints: dict[PlayerSpec, Endpoint] = {}

    def provide(self, spec: PlayerSpec, model: ChatModel) -> None:
        """Seat this model for the spec, and load none. A backbone does so for the policy."""
        self._provided[spec] = model

    def of(self, spec: PlayerSpec) -> ChatModel:
        if spec in self._provided:
            return self._provided[spec]
        if spec.kind == "endpoint":
            return self._endpoint(spec)
        if spec.adapter:
            self.pool.load_checkpoint(spec.model, spec.adapter)
        return self.on_local_engine(spec, spec.adapter.name if spec.adapter else None)

    def on_local_engine(self, spec: PlayerSpec, adapter: str | None) -> ChatModel:
        from mafia_workflow.engines.templated import TemplatedModel

        template = self.pool.template(spec.model, spec.sampling)
        return TemplatedModel(self.pool.engine(spec.model), template, spec.sampling, adapter)

    def runs_here(self, spec: PlayerSpec) -> bool:
        """Whether it plays on an engine of the pool."""
        return spec.model in self.pool.engines if spec in self._provided else spec.kind == "local"

    async def close(self) -> None:
        """Connections belong to an event loop, so they are closed before it ends. They open again when needed."""
        for endpoint in self._endpoints.values():
            await endpoint.close()

    def _endpoint(self, spec: PlayerSpec) -> ChatModel:
        from mafia_workflow.engines.endpoint import Endpoint

        if spec not in self._endpoints:
            self._endpoints[spec] = Endpoint(spec.model, spec.base_url, spec.sampling, self._hosted)
        return self._endpoints[spec]
