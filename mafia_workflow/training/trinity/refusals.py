"""Settings that Trinity would accept and then ignore, or that would break a run. Each is refused by name."""

from collections.abc import Mapping
from typing import Any

from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.seating import PAST

# A step is one batch of games and one update, in lockstep. These would break that, or our run folder.
_RESERVED = {
    "": ("mode", "stages", "project", "group", "name", "checkpoint_root_dir", "ray_namespace"),
    "algorithm": ("algorithm_type", "advantage_fn", "sample_strategy"),
    "buffer": ("explorer_input", "total_epochs"),
    "explorer": ("over_rollout", "eval_on_startup"),
    # Our seats apply the model's own template, and sample from the whole distribution.
    "model": ("top_p", "top_k", "custom_chat_template", "chat_template_path"),
    "monitor": ("monitor_type",),
    "synchronizer": ("sync_style", "sync_interval", "sync_offset", "explorer_sync_interval", "trainer_sync_interval"),
    "trainer": ("save_hf_checkpoint", "trainer_type"),
}
# Our workflow and loop read these too, so they can only be changed in our own settings.
_OURS = {
    "model.model_path": "model.path",
    "model.temperature": "model.temperature",
    "model.max_model_len": "model.context_tokens",
    "model.max_response_tokens": "model.max_reply_tokens",
    "model.enable_thinking": "model.thinking",
    "model.tinker.base_url": "cluster.tinker_url",
    "algorithm.repeat_times": "algorithm.group_size",
    "buffer.batch_size": "algorithm.batch_size",
    "buffer.total_steps": "algorithm.total_steps",
    "trainer.total_steps": "algorithm.total_steps",
    "trainer.save_interval": "algorithm.save_interval_steps",
    "explorer.eval_interval": "algorithm.eval_interval_steps",
}
_VLLM_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)


def refuse_what_trinity_cannot_do(plan: Plan) -> None:
    config, auxiliary = plan.config, plan.seating.auxiliary
    lora, tinker = config.lora, config.cluster.tinker
    refusals = {
        "workflow_args.answer": "choice" in (config.workflow_args.answer, auxiliary.style.answer)
        and "Trinity's trainer knows no legal-answer mask, so `choice` needs the local backbone. Use `text`.",
        "lora.top_layers": lora and lora.top_layers and "Trinity adapts every layer. Set it to null.",
        "lora": tinker and not lora and "a Tinker service trains only LoRA adapters. Set lora.rank.",
        "lora.alpha": tinker and lora and lora.alpha and "a Tinker service chooses alpha itself. Set it to null.",
        "lora.rank": lora and not tinker and lora.rank not in _VLLM_RANKS and f"vLLM takes only {_VLLM_RANKS}.",
        "algorithm.updates_per_step": config.algorithm.updates_per_step > 1 and "Trinity makes one. Set it to 1.",
        "auxiliary_model.path": auxiliary.adapter
        and "Trinity cannot load an adapter as the auxiliary. Give a folder of merged weights.",
        "algorithm.refill_groups": config.algorithm.refill_groups and "Trinity reads a fixed number of groups a step.",
        "algorithm.anneal_steps": config.algorithm.anneal_steps
        and "Trinity has its own schedules. Set trinity.algorithm.optimizer.lr_scheduler_type.",
        "algorithm.keep_checkpoints": config.algorithm.keep_checkpoints
        and "ours are links to Trinity's files, so pruning them would free nothing. Save less often.",
        "algorithm.shuffle_rewards": config.algorithm.shuffle_rewards and "this check needs the local backbone.",
        "warm_start": config.warm_start
        and "Trinity makes only GRPO updates. Start warm on the local backbone, and export merged weights.",
        "opponents": (plan.seating.uses(PAST) or any(s.kind == "local" for s in plan.seating.opponents.values()))
        and "Trinity has engines only for `self` and `auxiliary`. Mix those with controls and endpoints.",
        "cluster.tinker_url": config.cluster.tinker_url and not tinker and "it needs cluster.tinker: true.",
    }
    engines = {"model": config.model} | ({"auxiliary_model": auxiliary.sampling} if auxiliary.kind == "local" else {})
    for name, sampling in engines.items():
        if (sampling.context_tokens or 0) <= sampling.max_reply_tokens:
            refusals[f"{name}.context_tokens"] = "Trinity needs it to be set, and above max_reply_tokens."
    for key in _dotted(config.trinity):
        section, _, name = key.rpartition(".")
        if key in _OURS:
            refusals[f"trinity.{key}"] = f"set {_OURS[key]} instead."
        elif name in _RESERVED.get(section, ()):
            refusals[f"trinity.{key}"] = "our workflow cannot honour a change to it."
    if problems := [f"{key}: {reason}" for key, reason in refusals.items() if reason]:
        raise BadInput("\n".join(problems))


def _dotted(block: Mapping[str, Any], prefix: str = "") -> list[str]:
    inner = (key for name, value in block.items() if isinstance(value, dict) for key in _dotted(value, f"{name}."))
    return [prefix + key for key in (*block, *inner)]
