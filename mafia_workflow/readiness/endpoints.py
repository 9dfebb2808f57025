"""Whether the servers that a run names will answer it."""

import logging

from mafia_workflow.config.schema import Hosted
from mafia_workflow.engines import idle_loop
from mafia_workflow.engines.chat import Query, TooLong
from mafia_workflow.engines.endpoint.client import Endpoint
from mafia_workflow.engines.vllm.connection import given_address, served_models
from mafia_workflow.errors import Outage, RunFailed
from mafia_workflow.ray_cluster import answers
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.specs import PlayerSpec

log = logging.getLogger(__name__)


def check_endpoints(plan: Plan, can_wait: bool) -> None:
    """A run `can_wait` for a server that is there and failing, as it would at any later step."""
    config = plan.config
    if config.backbone == "local" and config.local.vllm_url:
        served_models(given_address(config.local.vllm_url))
    endpoints = {(spec.model, spec.base_url): spec for spec in plan.matchmaker.frozen if spec.kind == "endpoint"}
    for spec in endpoints.values():
        idle_loop.run(_greet(spec, config.hosted, can_wait))


async def _greet(spec: PlayerSpec, hosted: Hosted, can_wait: bool) -> None:
    """One short call shows a wrong address, key or model name. It does not wait for a server that is down."""
    endpoint = Endpoint(spec.model, spec.base_url, spec.sampling, hosted.model_copy(update={"outage_seconds": 0}))
    try:
        await endpoint.complete(Query([{"role": "user", "content": "Say OK."}], seed=0))
    except TooLong:
        raise RunFailed(f"{spec.label} has no room for a reply. Lower auxiliary_model.max_reply_tokens.") from None
    except Outage as outage:
        if not (can_wait and answers(spec.base_url)):
            raise RunFailed(f"{outage} Start that server, or correct its address in {spec.label}.") from None
        log.warning("%s The run begins all the same.", outage)
    finally:
        await endpoint.close()
