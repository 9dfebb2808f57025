"""Trying a warm start's chats on the model's template, before any weights are loaded."""

import logging
from dataclasses import replace

from transformers import AutoConfig

from mafia_workflow.config import Config
from mafia_workflow.engines import pretrained
from mafia_workflow.engines.devices import pick_device
from mafia_workflow.engines.selection import uses_vllm
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.engines.transformers.layer_cache import cache_tokens
from mafia_workflow.engines.transformers.tree_forward import obstacle_to_sharing
from mafia_workflow.engines.vllm.memory import USUAL_CHAT_TOKENS
from mafia_workflow.training.plan import Plan

log = logging.getLogger(__name__)


def with_fitting_chats(plan: Plan) -> Plan:
    if plan.chats is None:
        return plan
    log.info("Checking the %d chats of %s.", len(plan.chats.lines), plan.chats.path)
    model = plan.players.policy.model
    limit = _longest_sample(model, plan.config)
    tokenizer = pretrained.load_tokenizer(model, plan.players.policy.tokenizer_folder)
    template = ChatTemplate(tokenizer, limit, plan.config.model.thinking)
    return replace(plan, chats=plan.chats.fitted_to(template))


def _longest_sample(model: str, config: Config) -> int:
    shape = pretrained.load(AutoConfig, model).get_text_config()
    limits = [config.model.context_tokens, getattr(shape, "max_position_embeddings", None)]
    if config.backbone == "local":
        device, dtype = pick_device(config.local)
        if not uses_vllm(config.local):
            limits += [] if obstacle_to_sharing(shape) else [cache_tokens(shape, config.local.cache_mb, dtype)]
        elif device.type == "cuda":
            limits.append(config.model.context_tokens or USUAL_CHAT_TOKENS)
    return min(filter(None, limits), default=USUAL_CHAT_TOKENS)
