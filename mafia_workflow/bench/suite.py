"""Every measurement of `mafia bench`, as one report."""

import gc
import logging
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch

from mafia_workflow.bench import replay, rules_speed, scaling, words
from mafia_workflow.bench.counting import matmul_rate
from mafia_workflow.bench.step import Step, compare
from mafia_workflow.config import Config, load_config
from mafia_workflow.engines.selection import uses_vllm

log = logging.getLogger(__name__)

REPORT_VERSION = 1
HEADLINE = ("token_overhead", "flops_utilisation", "calls_per_decision", "overhead_ms")

_COMMON = ["lora.top_layers=4", "algorithm.group_size=4", "workflow_args.answer=choice"]
_COMMON += ["model.max_reply_tokens=24", "auxiliary_model.max_reply_tokens=24", "workflow_args.on_error=forfeit"]
_GAMES = {
    "mafia6": ["rules.speech=claims"],
    "werewolf7": ["workflow_args.preset=werewolf7", "rules.max_days=1"],
}
_SCALING = [
    "rules.speech=claims",
    "rules.discussion_rounds=1",
    "workflow_args.prompt=compact",
    "rules.max_days=1",
    "algorithm.batch_size=1",
]
# A step of 32 games, as on a GPU. Speeches are free text, and ballots are choices.
_GPU_STEP = ["algorithm.group_size=8", "algorithm.batch_size=4"]
_GPU_STEP += ["model.max_reply_tokens=384", "auxiliary_model.max_reply_tokens=384", "model.context_tokens=null"]


def run(overrides: Sequence[str]) -> dict[str, Any]:
    configs = {name: load_config(None, [*_COMMON, *game, *overrides]) for name, game in _GAMES.items()}
    is_on_vllm = uses_vllm(configs["mafia6"].local)
    log.info("Timing the bare rules.")
    report: dict[str, Any] = {"format": "mafia-bench", "version": REPORT_VERSION}
    report |= {"engine_steps_per_second": rules_speed.actions_a_second(), "textarena_steps_per_second": None}
    log.info("Timing a step, and one %d times as large.", scaling.FACTOR)
    report["scaling"] = scaling.measure(load_config(None, [*_COMMON, *_SCALING, *overrides]))
    log.info("Timing a step in free speech.")
    report["words"] = words.measure(overrides)
    for name, config in configs.items():
        log.info("Timing a step of %s, and then the baseline.", name)
        step = Step(config)
        rate = matmul_rate(step.model)
        report[name] = compare(step, config.seed, rate)
        report["machine"] = {
            "model": config.model.path,
            "device": str(step.model.device),
            "dtype": str(step.model.dtype).removeprefix("torch."),
            "processor": platform.machine(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "torch": torch.__version__,
            "matmul_gflops": rate / 1e9,
        }
        adapter = step.learner.adapter()
        del step
        gc.collect()
        torch.cuda.empty_cache()
    gpu_step = load_config(None, [*_COMMON, *_GPU_STEP, *overrides])
    log.info("Timing a rollout on a server that answers at a GPU's pace.")
    report["gpu_pace"] = asdict(replay.at_gpu_pace(gpu_step))
    report["vllm"] = None
    if is_on_vllm:
        log.info("Timing a rollout on vLLM.")
        config = _one_group(configs["werewolf7"]) if report["machine"]["device"] == "cpu" else gpu_step
        report["vllm"] = asdict(replay.on_vllm(config, adapter))
    return report | {key: report["mafia6"][key] for key in HEADLINE} | _against_peers(report)


def _one_group(config: Config) -> Config:
    return config.model_copy(update={"algorithm": config.algorithm.model_copy(update={"batch_size": 1})})


def _against_peers(report: dict[str, Any]) -> dict[str, float | None]:
    ours, vllm = report["werewolf7"], report["vllm"]
    rollout_vs_vllm = None
    if vllm and report["machine"]["device"] == "cpu":
        # The two sample different words, so each is timed for each token that it sampled.
        our_rate = ours["sampled_tokens"] / ours["rollout"]["seconds"]
        rollout_vs_vllm = our_rate / (vllm["sampled_tokens"] / vllm["seconds"])
    return {
        "rollout_vs_vllm": rollout_vs_vllm,
        "engine_utilisation": (vllm or report["gpu_pace"])["engine_utilisation"],
        "engine_utilisation_at_gpu_pace": report["gpu_pace"]["engine_utilisation"],
        "learner_vs_plain": min(report[game]["learner_vs_plain"] for game in _GAMES),
    }
