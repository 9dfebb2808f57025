"""A typed client. OpenEnv's `GenericEnvClient` works too, with plain dictionaries."""

from typing import Any

from openenv.core.client_types import StepResult
from openenv.core.env_client import EnvClient
from openenv.core.env_server import State

from openenv_bridge.models import MafiaAction, MafiaObservation


class MafiaEnv(EnvClient[MafiaAction, MafiaObservation, State]):
    def __init__(self, base_url: str | None = None, *, token: str | None = None, **options: Any) -> None:
        if token:
            options["headers"] = (options.get("headers") or {}) | {"Authorization": f"Bearer {token}"}
        super().__init__(base_url, **options)

    def _step_payload(self, action: MafiaAction) -> dict[str, Any]:
        return {"verb": action.verb} | action.model_dump(mode="json", exclude_defaults=True)

    def _parse_result(self, payload: dict[str, Any]) -> StepResult[MafiaObservation]:
        observation = MafiaObservation(**payload["observation"], reward=payload["reward"], done=payload["done"])
        return StepResult(observation=observation, reward=observation.reward, done=observation.done)

    def _parse_state(self, payload: dict[str, Any]) -> State:
        return State(**payload)
