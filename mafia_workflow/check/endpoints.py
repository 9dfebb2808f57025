"""Whether the servers that a run names will answer it."""

import logging

from mafia_workflow.config import Config
from mafia_workflow.config.keys import check_key_has_one_host
from mafia_workflow.engines import idle_loop
from mafia_workflow.engines.chat import Query, TooLong
from mafia_workflow.engines.endpoint.client import Endpoint
from mafia_workflow.engines.vllm.connection import given_address, served_models
from mafia_workflow.errors import Outage, RunFailed
from mafia_workflow.players.dialogue import Dialogue
from mafia_workflow.ray_cluster import answers
from mafia_workflow.rules import Game
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.specs import PlayerSpec

log = logging.getLogger(__name__)


def check_endpoints(plan: Plan, can_wait: bool) -> None:
    """Try each server that a run names. A run `can_wait` for one that is there and failing, as at any later step."""
    config = plan.config
    if config.backbone == "local" and config.local.vllm_url:
        served_models(given_address(config.local.vllm_url))
    endpoints = {(spec.model, spec.base_url): spec for spec in plan.players.frozen if spec.kind == "endpoint"}
    check_key_has_one_host(config.hosted, [spec.label for spec in endpoints.values()])
    for spec in endpoints.values():
        idle_loop.run(_play_one_turn(spec, config, can_wait))


async def _play_one_turn(spec: PlayerSpec, config: Config, can_wait: bool) -> None:
    """Put a game's first turn to an endpoint, without waiting for a server that is down.

    That shows a wrong address, key or model name, a refused setting, and reasoning that leaves no room to answer.
    """
    game = Game(config.game_rules, 0)
    dialogue = Dialogue(spec.style.prompt, spec.style.language, spec.style.edition)
    dialogue.ask(game.view(next(iter(game.requests))))
    hosted = config.hosted.model_copy(update={"outage_seconds": 0})
    endpoint = Endpoint(spec.model, spec.base_url, spec.sampling, hosted)
    try:
        await endpoint.complete(Query(dialogue.messages, seed=0))
    except TooLong:
        raise RunFailed(
            f"{spec.label} has no room for a prompt and a reply. "
            "Lower auxiliary_model.max_reply_tokens, or give it more context."
        ) from None
    except Outage as outage:
        if not (can_wait and answers(spec.base_url)):
            raise RunFailed(f"{outage} Start that server, or correct its address in {spec.label}.") from None
        log.warning("%s The run begins all the same.", outage)
    finally:
        await endpoint.close()
