"""`mafia bench`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import percent, table

_GAMES = ("mafia6", "werewolf7")
_PEERS = ("rollout_vs_vllm", "engine_utilisation", "engine_utilisation_at_gpu_pace", "learner_vs_plain")


def bench(
    overrides: options.Overrides = None,
    only_words: Annotated[bool, typer.Option("--words", help="Time only a step of learn_words.yaml.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Measure the speed of a training step. Run it on an idle machine."""
    from mafia_workflow.bench import suite, words

    if only_words:
        figures = words.measure(overrides or ())
        print(json.dumps({"words": figures}) if as_json else _words_table(figures))
        return
    report = suite.run(overrides or ())
    print(json.dumps(report) if as_json else "\n".join(_text(report)))


def _words_table(figures: dict[str, Any]) -> str:
    header = ["model", "games", "seconds to play one", "to learn from one", "peak MiB", "of matmul rate"]
    seconds = [f"{figures[f'{part}_seconds_per_game']:.2f}" for part in ("rollout", "learner")]
    row = [figures["model"], figures["games"], *seconds, figures["peak_mb"], percent(figures["flops_utilisation"])]
    return table("A step in free speech", header, [row])


def _text(report: dict[str, Any]) -> Iterator[str]:
    yield ", ".join(
        f"{name} {value:.0f}" if "flops" in name else f"{name} {value}" for name, value in report["machine"].items()
    )
    header = ["game", "part", "seconds", "tokens", "of its tree"]
    rows = ([game, part, *_part_row(report[game][part])] for game in _GAMES for part in ("rollout", "learner"))
    yield table("\nOne group of games", header, rows, names=2)
    header = ["game", "of matmul rate", "calls per decision", "overhead, ms", "log-probability gap"]
    yield table("The whole step", header, ([game, *_step_row(report[game])] for game in _GAMES))
    yield _words_table(report["words"])
    sizes = (report["scaling"][size] for size in ("small", "large"))
    steps = ([size["games"], f"{size['seconds']:.1f}", size["peak_mb"], size["budget_mb"]] for size in sizes)
    yield table("Scaling", ["games", "seconds", "peak MiB", "budget MiB"], steps)
    yield f"The bare rules: {report['engine_steps_per_second']:,.0f} actions a second.\n"
    peers = ([name, "not measured" if report[name] is None else f"{report[name]:.2f}"] for name in _PEERS)
    yield table("Against peers", ["ratio", "measured"], peers)
    if report["vllm"] is None:
        yield "No vLLM was used, so engine_utilisation is that at a GPU's pace. Give local.vllm_url for the real one."


def _part_row(part: dict[str, Any]) -> list[str]:
    return [f"{part['seconds']:.1f}", f"{part['tokens']:,}", f"{part['token_overhead']:.3f}"]


def _step_row(step: dict[str, Any]) -> list[str]:
    own = [f"{step['calls_per_decision']:.2f}", f"{step['overhead_ms']:.2f}", f"{step['logprob_gap']:.1g}"]
    return [percent(step["flops_utilisation"]), *own]
