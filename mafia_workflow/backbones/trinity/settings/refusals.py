"""All that the Trinity backbone cannot do, each by the name of its setting."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from mafia_workflow.engines.vllm.environment import LORA_RANKS
from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.player_names import PAST
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.starting_weights import names_trained_weights

log = logging.getLogger(__name__)

# A step is one batch of games and one update. These keys of Trinity's would break that, or our run folder.
_RESERVED = {
    "": ("mode", "stages", "project", "group", "name", "checkpoint_root_dir", "ray_namespace"),
    "algorithm": ("algorithm_type", "advantage_fn", "bypass_old_logprobs", "sample_strategy"),
    "buffer": ("explorer_input", "total_epochs"),
    "explorer": ("over_rollout", "eval_on_startup"),
    # Our seats apply the model's own template.
    "model": ("custom_chat_template", "chat_template_path"),
    "monitor": ("monitor_type",),
    "synchronizer": ("sync_style", "sync_interval", "sync_offset", "explorer_sync_interval", "trainer_sync_interval"),
    "trainer": ("save_hf_checkpoint", "trainer_type"),
}
# Our loop reads these too, so they can only be changed in our own settings.
_OURS = {
    "model.model_path": "model.path",
    "model.temperature": "model.temperature",
    "model.top_p": "model.top_p",
    "model.top_k": "model.top_k",
    "model.max_model_len": "model.context_tokens",
    "model.max_response_tokens": "model.max_reply_tokens",
    "model.enable_thinking": "model.thinking",
    "model.tinker.base_url": "cluster.tinker_url",
    "algorithm.repeat_times": "algorithm.group_size",
    "algorithm.policy_loss_fn": "algorithm.loss",
    "buffer.batch_size": "algorithm.batch_size",
    "buffer.total_steps": "algorithm.total_steps",
    "trainer.total_steps": "algorithm.total_steps",
    "trainer.save_interval": "algorithm.save_interval_steps",
    "explorer.eval_interval": "algorithm.eval_interval_steps",
}
# Our loop does the work of the parts of Trinity that read the rest of these sections.
_READ_IN_SECTION = {
    "buffer": (),
    "data_processor": (),
    "monitor": (),
    "algorithm.advantage_fn_args": (),
    "algorithm.sample_strategy_args": (),
    "algorithm.policy_loss_fn_args": ("clip_range_low", "clip_range_high", "clip_ratio_c"),
    "explorer": ("name", "rollout_model", "auxiliary_models", "runner_per_model"),
}


def refuse_what_trinity_cannot_do(plan: Plan) -> None:
    refusals = [*_learning(plan), *_players(plan), *_trinity_block(plan.config.trinity)]
    if refusals:
        raise BadInput("\n".join(refusals))
    for key in _unread_keys(plan.config.trinity):
        log.warning("trinity.%s has no effect: our loop does the work of the part of Trinity that reads it.", key)


def has_own_engines(plan: Plan) -> bool:
    """Whether the auxiliary gets engines. Otherwise it is no model of ours, or it plays on the policy's."""
    auxiliary = plan.players.auxiliary
    return auxiliary.kind == "local" and auxiliary.adapter is None and not plan.config.cluster.is_one_gpu


def _learning(plan: Plan) -> Iterator[str]:
    config = plan.config
    lora = config.lora
    if lora and lora.top_layers:
        yield "lora.top_layers: Trinity adapts every layer. Set it to null."
    if config.cluster.tinker:
        if config.logging.gradient_norms:
            yield "logging.gradient_norms: a Tinker service gives no gradient's norm without making an update."
        if names_trained_weights(config.model.path):
            yield "model.path: a Tinker service starts only from its own base models, and takes no weights of ours."
        if not lora:
            yield "lora: a Tinker service trains only LoRA adapters. Set lora.rank."
        elif lora.alpha:
            yield "lora.alpha: a Tinker service chooses alpha itself. Set it to null."
        return
    if lora and lora.rank not in LORA_RANKS:
        yield f"lora.rank: vLLM takes only {LORA_RANKS}."
    if not lora and config.cluster.is_one_gpu:
        yield "lora: on one GPU, Trinity trains only an adapter. Set lora.rank."
    if config.cluster.tinker_url:
        yield "cluster.tinker_url: it needs cluster.tinker: true."


def _players(plan: Plan) -> Iterator[str]:
    config = plan.config
    players = plan.players
    auxiliary = players.auxiliary
    if {config.workflow_args.answer, auxiliary.style.answer} != {"text"}:
        yield (
            "workflow_args.answer: Trinity's trainer knows no legal-answer mask, so `choice` and `reasoned` need "
            "the local backbone. Use `text`."
        )
    engines = {"model": config.model} | ({"auxiliary_model": auxiliary.sampling} if has_own_engines(plan) else {})
    for name, sampling in engines.items():
        if (sampling.context_tokens or 0) <= sampling.max_reply_tokens:
            yield f"{name}.context_tokens: Trinity needs it to be set, and above max_reply_tokens."
    guests = [("opponents", spec) for spec in players.guests.values() if spec.kind == "local"]
    guests += [("auxiliary_model.roles", spec) for spec in players.roles.values() if spec.kind == "local"]
    if (teacher := players.teacher) and teacher.kind == "local" and teacher != auxiliary:
        guests.append(("warm_start.player", teacher))
    if players.uses(PAST):
        guests.append(("opponents", plan.checkpoint(0)))
    if auxiliary.kind == "local" and not has_own_engines(plan):
        guests.append(("auxiliary_model.path", auxiliary))
    for key, spec in guests:
        if not _fits_the_policys_engines(plan, spec):
            yield (
                f"{key}: Trinity has engines only for the policy and for whole auxiliary weights. Another player can "
                "share the policy's if this run tunes LoRA on vLLM, and it is the same model, bare or with an adapter "
                "of no higher rank, that answers in text. Or use a control or an endpoint."
            )


def _fits_the_policys_engines(plan: Plan, spec: PlayerSpec) -> bool:
    lora = plan.config.lora
    if lora is None or plan.config.cluster.tinker:
        return False
    rank = spec.adapter.rank if spec.adapter else 0
    return spec.model == plan.players.policy.model and rank <= lora.rank and spec.style.answer == "text"


def _trinity_block(block: Mapping[str, Any]) -> Iterator[str]:
    for key, value in _dotted(block):
        section, _, name = key.rpartition(".")
        if key in _OURS:
            yield f"trinity.{key}: set {_OURS[key]} instead."
        elif name in _RESERVED.get(section, ()):
            yield f"trinity.{key}: our loop cannot honour a change to it."
        elif key == "trainer.trainer_strategy" and value != "fsdp2":
            yield f"trinity.{key}: our loop can schedule, save and resume only fsdp2."


def _unread_keys(block: Mapping[str, Any]) -> Iterator[str]:
    for key, _ in _dotted(block):
        section, _, name = key.rpartition(".")
        if name not in _READ_IN_SECTION.get(section, (name,)) or key == "trainer.max_checkpoints_to_keep":
            yield key


def _dotted(block: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in block.items():
        yield prefix + name, value
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
