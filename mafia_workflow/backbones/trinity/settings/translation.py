"""Our settings as Trinity's. This module does not import Trinity, so it works without the extra."""

import os
from pathlib import Path
from typing import Any

from mafia_workflow.backbones.trinity.settings.budget import Budget
from mafia_workflow.backbones.trinity.settings.refusals import has_own_engines, refuse_what_trinity_cannot_do
from mafia_workflow.config import Config
from mafia_workflow.config.schema import Sampling
from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.run_folder import TRINITY_FOLDER

Settings = dict[str, Any]

_LOSS = "mafia_workflow.backbones.trinity.trainers.loss"


def job_folder(config: Config) -> Path:
    return Path(config.run_dir).absolute() / TRINITY_FOLDER


def tinker_url(config: Config) -> str | None:
    if not config.cluster.tinker:
        return None
    url = config.cluster.tinker_url or os.environ.get("TINKER_BASE_URL")
    if not url:
        raise BadInput("cluster.tinker_url: give the Tinker service's address here, or in TINKER_BASE_URL.")
    return url


def translate(plan: Plan) -> Settings:
    """The config that Trinity loads, with the `trinity:` block laid over it."""
    refuse_what_trinity_cannot_do(plan)
    settings = _merged(_ours(plan), plan.config.trinity)
    Budget.of(settings)  # It refuses GPUs that do not add up.
    return settings


def _ours(plan: Plan) -> Settings:
    config = plan.config
    cluster = config.cluster
    folder = job_folder(config)
    return {
        "mode": "colocate" if cluster.is_one_gpu else "both",
        "checkpoint_root_dir": str(folder.parent),
        "project": "",
        "name": folder.name,
        "cluster": {"node_num": cluster.node_num, "gpu_per_node": cluster.gpu_per_node},
        "model": {
            **_model(plan.players.policy.model, config.model),
            # Our seats shorten their own history. Trinity would swap the turn for a dummy.
            "enable_prompt_truncation": False,
            **_adapter(config),
        },
        "algorithm": _algorithm(config),
        # Trinity's validator insists on a task set. It is our plan that reads the seeds.
        "buffer": {
            "batch_size": config.algorithm.batch_size,
            "explorer_input": {"taskset": {"name": "seeds", "path": config.dataset.train}},
        },
        "explorer": {
            "runner_per_model": cluster.games_per_engine,
            "rollout_model": _engines(config, cluster.policy_engines, cluster.gpus_per_policy_engine),
            "auxiliary_models": _auxiliary(plan),
        },
        "trainer": {
            "total_steps": config.last_step * config.algorithm.updates_per_step,
            "grad_clip": config.algorithm.max_grad_norm,
            "max_token_len_per_gpu": config.model.context_tokens,
            "ulysses_sequence_parallel_size": 1,
        },
        "synchronizer": {
            "sync_method": "memory" if cluster.tinker else "checkpoint" if config.lora else "nccl",
            "sync_timeout": cluster.update_timeout_seconds,
        },
    }


def _model(path: str, sampling: Sampling) -> Settings:
    return {
        "model_path": path,
        "temperature": sampling.temperature,
        "max_model_len": sampling.context_tokens,
        "max_prompt_tokens": (sampling.context_tokens or 0) - sampling.max_reply_tokens,
        "max_response_tokens": sampling.max_reply_tokens,
        "enable_thinking": sampling.thinking,
    }


def _adapter(config: Config) -> Settings:
    lora = config.lora
    if lora is None:
        return {}
    if config.cluster.tinker:
        tinker = {"rank": lora.rank, "seed": config.seed, "train_unembed": False, "base_url": tinker_url(config)}
        return {"tinker": {"enable": True, **tinker}}
    return {"lora_configs": [{"name": "policy", "lora_rank": lora.rank, "lora_alpha": lora.scaled_alpha}]}


def _algorithm(config: Config) -> Settings:
    algorithm = config.algorithm
    with_kl = algorithm.kl_coefficient > 0
    return {
        "algorithm_type": f"{_LOSS}.{'GameGRPOWithReference' if with_kl else 'GameGRPO'}",
        "repeat_times": algorithm.group_size,
        "optimizer": {"lr": algorithm.learning_rate, "weight_decay": 0.0, "clip_grad": algorithm.max_grad_norm},
        "policy_loss_fn": f"{_LOSS}.GameLoss",
        "policy_loss_fn_args": {
            "clip_range_low": algorithm.clip_low,
            "clip_range_high": algorithm.clip_high,
            "clip_ratio_c": algorithm.dual_clip,
        },
        # Both are terms of our loss.
        "kl_loss_fn": "none",
        "entropy_loss_fn": "none",
    }


def _engines(config: Config, count: int, gpus: int) -> Settings:
    return {
        "engine_type": "tinker" if config.cluster.tinker else "vllm",
        "engine_num": count,
        "tensor_parallel_size": gpus,
        "enable_prefix_caching": True,
        "seed": config.seed,
    }


def _auxiliary(plan: Plan) -> list[Settings]:
    if not has_own_engines(plan):
        return []
    config = plan.config
    spec = plan.players.auxiliary
    engines = _engines(config, config.cluster.auxiliary_engines, config.cluster.gpus_per_auxiliary_engine)
    return [{"name": "auxiliary", **_model(spec.model, spec.sampling), **engines}]


def _merged(base: Any, over: Any, key: str = "trinity") -> Any:
    """Sections merge, and so do lists of sections, item by item. Any other value replaces ours."""
    if isinstance(base, dict):
        if not isinstance(over, dict):
            raise BadInput(f"{key}: is a section of Trinity's settings, not {over!r}.")
        return base | {name: _merged(base.get(name), value, f"{key}.{name}") for name, value in over.items()}
    if isinstance(base, list) and isinstance(over, list):
        return [_merged(*pair, key) for pair in zip(base, over, strict=False)] + base[len(over) :] + over[len(base) :]
    if type(base) is int and type(over) is not int:
        raise BadInput(f"{key}: must be a whole number, not {over!r}.")
    return over
