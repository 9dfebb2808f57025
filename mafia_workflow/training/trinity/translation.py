"""Our settings as Trinity's. This module does not import Trinity, so it works without the extra."""

import os
from pathlib import Path
from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Sampling
from mafia_workflow.errors import BadInput
from mafia_workflow.rules.discussion import CREDITS
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.trinity.budget import Budget
from mafia_workflow.training.trinity.refusals import refuse_what_trinity_cannot_do
from mafia_workflow.workflow.judges import located

Settings = dict[str, Any]

_HERE = "mafia_workflow.training.trinity"
HELD_OUT = "held_out"
# Time-outs are per call. One for a whole game would let a long losing game escape its loss.
_NO_LIMIT_SECONDS = 7 * 24 * 3600


def job_folder(config: Config) -> Path:
    return Path(config.run_dir).absolute() / "trinity"


def tinker_url(config: Config) -> str | None:
    if not config.cluster.tinker:
        return None
    url = config.cluster.tinker_url or os.environ.get("TINKER_BASE_URL")
    if not url:
        raise BadInput("cluster.tinker_url: give the Tinker service's address here, or in TINKER_BASE_URL.")
    return url


def translate(plan: Plan) -> Settings:
    """The config that Trinity loads, with the `trinity:` block laid over it."""
    config = plan.config
    refuse_what_trinity_cannot_do(plan)
    settings = _merged(_ours(plan), config.trinity)
    budget = Budget.of(settings)
    shards = 0 if config.cluster.tinker else budget.trainer // settings["trainer"]["ulysses_sequence_parallel_size"]
    # verl takes a fixed number of samples in an update, in equal parts for its data-parallel shards.
    most = config.algorithm.batch_size * config.algorithm.group_size * _most_samples_per_game(config)
    rows = settings["buffer"].setdefault("train_batch_size", -(-most // (shards or 1)) * (shards or 1))
    if shards and rows % shards:
        raise BadInput(f"trinity.buffer.train_batch_size: {rows} does not divide among {shards} trainer shards.")
    settings["algorithm"]["sample_strategy_args"] = {"shards": shards}
    return settings


def _most_samples_per_game(config: Config) -> int:
    """One per seat in a chat. Otherwise one per call, of which this is a generous count."""
    rules = config.game_rules
    seats = sum(role in config.trainable_roles for role in rules.cast)
    if config.workflow_args.prompt == "chat" and not config.model.thinking:
        return seats
    turns = rules.discussion_rounds if rules.discussion == "scheduled" else CREDITS * rules.players
    return seats * (turns + 2) * (rules.players // 2 - 1)


def _ours(plan: Plan) -> Settings:
    config, cluster, algorithm = plan.config, plan.config.cluster, plan.config.algorithm
    folder = job_folder(config)
    # The workflow's workers have other working directories, so they get resolved model paths.
    travelling = config.model_dump(mode="json", exclude={"trinity"})
    travelling["model"]["path"] = plan.seating.policy.model
    if plan.seating.auxiliary.kind == "local":
        travelling["auxiliary_model"]["path"] = plan.seating.auxiliary.model

    travelling["reward"]["judges"] = {located(name): weight for name, weight in config.reward.judges.items()}

    def tasks(name: str) -> Settings:
        return {"name": name, "path": str(folder / "tasks" / name), "workflow_args": {"settings": travelling}}

    return {
        "checkpoint_root_dir": str(folder.parent),
        "project": "",
        "name": folder.name,
        "cluster": {"node_num": cluster.node_num, "gpu_per_node": cluster.gpu_per_node},
        "model": {
            **_model(plan.seating.policy.model, config.model),
            # Our seats shorten their own history. Trinity would swap the turn for a dummy.
            "enable_prompt_truncation": False,
            **_adapter(config),
        },
        "algorithm": _algorithm(config),
        "buffer": {
            "batch_size": algorithm.batch_size,
            "total_steps": algorithm.total_steps,
            "explorer_input": {
                "default_workflow_type": f"{_HERE}.workflow.MafiaWorkflow",
                "taskset": tasks("train"),
                "eval_tasksets": [tasks(HELD_OUT)] if plan.eval_seeds else [],
            },
            "trainer_input": {
                # Given a path that ends in .jsonl, the queue would keep a copy of every token on disk.
                "experience_buffer": {"name": "samples", "path": "nowhere", "max_read_timeout": _NO_LIMIT_SECONDS}
            },
        },
        "data_processor": {"experience_pipeline": {"save_input": False}},
        "explorer": {
            "runner_per_model": cluster.games_per_engine,
            "max_repeat_times_per_runner": 1,
            "max_retry_times": 1,
            "max_timeout": _NO_LIMIT_SECONDS,
            "eval_interval": algorithm.eval_interval_steps,
            "eval_on_startup": False,
            "rollout_model": _engines(config, cluster.policy_engines, cluster.gpus_per_policy_engine),
            "auxiliary_models": _auxiliary(plan),
        },
        "trainer": {
            "total_steps": algorithm.total_steps,
            "save_interval": algorithm.save_interval_steps,
            "save_hf_checkpoint": "always",
            "grad_clip": algorithm.max_grad_norm,
            "max_token_len_per_gpu": config.model.context_tokens,
            "ulysses_sequence_parallel_size": 1,
        },
        "synchronizer": {
            "sync_method": "memory" if cluster.tinker else "checkpoint" if config.lora else "nccl",
            "sync_style": "fixed",
            "sync_interval": 1,
            "sync_timeout": cluster.update_timeout_seconds,
        },
        "monitor": {"monitor_type": f"{_HERE}.mailbox.MailboxMonitor"},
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
    algorithm, with_kl = config.algorithm, config.algorithm.kl_coefficient > 0
    return {
        "algorithm_type": f"{_HERE}.algorithm.{'GameGRPOWithReference' if with_kl else 'GameGRPO'}",
        "repeat_times": algorithm.group_size,
        "optimizer": {"lr": algorithm.learning_rate, "weight_decay": 0.0, "clip_grad": algorithm.max_grad_norm},
        "advantage_fn": f"{_HERE}.algorithm.GameAdvantage",
        "advantage_fn_args": {"length_normalisation": algorithm.length_normalisation},
        "sample_strategy": f"{_HERE}.algorithm.WholeStep",
        "policy_loss_fn": f"{_HERE}.algorithm.{'StepMeanPPOWithKL' if with_kl else 'StepMeanPPO'}",
        "policy_loss_fn_args": {
            "clip_range_low": algorithm.clip_low,
            "clip_range_high": algorithm.clip_high,
            "clip_ratio_c": algorithm.dual_clip,
            "loss_agg_mode": "token-mean",
            "entropy_coefficient": algorithm.entropy_coefficient,
            **({"kl_coefficient": algorithm.kl_coefficient} if with_kl else {}),
        },
        "loss_agg_mode": "token-mean",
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
    """Controls and endpoints are seated inside the workflow, and need no engine."""
    config, spec = plan.config, plan.seating.auxiliary
    if spec.kind != "local":
        return []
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
