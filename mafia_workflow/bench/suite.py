"""Every measurement of `mafia bench`, as one report."""

import logging
import os
import platform
from collections.abc import Sequence
from typing import Any

import torch

from mafia_workflow.bench import engines, scaling
from mafia_workflow.bench.counting import matmul_rate
from mafia_workflow.bench.step import Step, compare
from mafia_workflow.config import load_config

log = logging.getLogger(__name__)

REPORT_VERSION = 1
HEADLINE = ("step_speedup", "token_overhead", "flops_utilisation", "calls_per_decision", "overhead_ms")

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


def run(overrides: Sequence[str], one_in: int) -> dict[str, Any]:
    configs = {name: load_config(None, [*_COMMON, *game, *overrides]) for name, game in _GAMES.items()}
    log.info("Timing the bare engine.")
    report: dict[str, Any] = {"format": "mafia-bench", "version": REPORT_VERSION}
    report |= engines.measure()
    log.info("Timing a step, and one %d times as large.", scaling.FACTOR)
    report["scaling"] = scaling.measure(load_config(None, [*_COMMON, *_SCALING, *overrides]))
    for name, config in configs.items():
        log.info("Timing a step of %s, and then the baseline.", name)
        step = Step(config)
        rate = matmul_rate(step.model)
        report[name] = compare(step, config.seed, one_in, rate)
        log.info("Ours was %.1f times as fast.", report[name]["step_speedup"])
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
        del step
    return report | {key: report["mafia6"][key] for key in HEADLINE}
