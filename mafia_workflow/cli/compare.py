"""`mafia compare`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import lie_table, percent, table, write_csv
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Side

_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40
_FIGURE = ("replicates", "win_rate", "low", "high")
_DIFFERENCE = ("games", "difference", "low", "high", "p_value", "established", "over")


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders, or a folder of runs.")],
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table and the curves here.")] = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare runs, with each setting's mean and interval over its training seeds."""
    from mafia_workflow.evaluation import run_comparison
    from mafia_workflow.evaluation.run_results import run_folders

    folders = run_folders(runs)
    if len(folders) < 2:
        raise BadInput(f"{folders[0]} is the only run, and a comparison needs at least two.")
    report = run_comparison.compare(folders)
    if csv and html and csv.resolve() == html.resolve():
        raise BadInput(f"--csv and --html both name {csv}. Give each a file of its own.")
    if html:
        options.claim_page(html, "--html")
    if csv:
        options.claim_file(csv, "--csv", "CSV")
        write_csv(csv, list(_csv_rows(report)))
    if html:
        options.write_html(report, html)
    print(json.dumps(report) if as_json else "\n".join(_text(report)), file=options.stream_beside(csv, html))


def _csv_rows(report: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One table in long form. The column `row` says what each row is."""
    for arm in report["arms"]:
        probes = [*({"probe": "worst"} | each for each in arm["worst"]), *arm["probes"]]
        sections = {"result": arm["opponents"], "probe": probes, "curve": arm["held_out"]}
        for kind, figures in sections.items():
            for figure in figures:
                yield {
                    "row": kind,
                    "arm": arm["name"],
                    "side": figure["side"],
                    "test": figure.get("probe") or figure.get("opponent", "auxiliary"),
                    "step": figure.get("step", arm["step"]),
                    **{name: figure[name] for name in _FIGURE},
                    "warnings": " ".join(arm["warnings"]),
                }
    for pair in report["pairs"]:
        who = {name: pair[name] for name in ("arm", "baseline", "side", "step", *_DIFFERENCE)}
        yield {"row": "pair", "test": "auxiliary", "warnings": " ".join(pair["warnings"])} | who


def _text(report: dict[str, Any]) -> Iterator[str]:
    arms = report["arms"]
    names = [arm["name"] for arm in arms]
    rows = [[key, *map(_value, values)] for key, values in report["settings"].items()]
    rows.append(["seed", *(", ".join(map(str, arm["seeds"])) for arm in arms)])
    yield table("Settings that differ", ["setting", *names], rows, len(arms) + 1)
    curves = {
        (side.value, arm["name"]): rates
        for side in Side
        for arm in arms
        if (rates := [each["win_rate"] for each in arm["training"] if each["side"] == side])
    }
    longest = max(map(len, curves.values()), default=0)
    drawn = ([*key, _curve(rates, longest)] for key, rates in curves.items())
    yield table(
        "Mean training win rate after any warm start, from 0 to 100%", ["side", "arm", "by step"], drawn, names=3
    )
    by_step = [{(each["side"], each["step"]): each for each in arm["held_out"]} for arm in arms]
    steps = sorted({key for figures in by_step for key in figures})
    yield from _figure_table("Held-out win rate", "step", names, by_step, steps)
    by_test = [_last_results(arm) for arm in arms]
    tests = list(dict.fromkeys(key for figures in by_test for key in figures))
    yield from _figure_table("The last win rate in each test", "test", names, by_test, tests)
    yield from _run_tables([run for arm in arms for run in arm["runs"]])
    differences = {
        f"{pair['arm']} minus {pair['baseline']}, as {pair['side'].title()}": pair["lies"] for pair in report["pairs"]
    }
    yield from lie_table("Differences in lies, in points", differences.items(), as_differences=True)
    for arm in arms:
        yield from _notes(arm)
    yield from map(_verdict, report["pairs"])


def _last_results(arm: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    opponents = {(each["side"], f"Against {each['opponent']}"): each for each in arm["opponents"]}
    worst = {(each["side"], "The probes' worst case"): each for each in arm["worst"]}
    return opponents | worst | {(each["side"], f"Probe: {each['label']}"): each for each in arm["probes"]}


def _figure_table(
    title: str, what: str, names: Sequence[str], by_arm: Sequence[dict[Any, Any]], keys: Sequence[tuple[str, Any]]
) -> Iterator[str]:
    rows = [[*key, *(_cell(figures.get(key)) for figures in by_arm)] for key in keys]
    if rows:
        yield table(f"{title}: the mean and 95% interval over training seeds", ["side", what, *names], rows, names=2)


def _cell(figure: dict[str, Any] | None) -> str:
    if figure is None or figure["win_rate"] is None:
        return "-"
    interval = "no interval" if figure["low"] is None else f"{100 * figure['low']:.1f} to {100 * figure['high']:.1f}"
    return f"{percent(figure['win_rate'])} ({interval})"


def _run_tables(runs: Sequence[dict[str, Any]]) -> Iterator[str]:
    tables = dict.fromkeys(name for run in runs for name in run["tables"])
    if tables:
        rows = [[run["name"], *(percent(run["tables"].get(name)) for name in tables)] for run in runs]
        yield table("The last held-out win rate, by table", ["run", *tables], rows)
    last_lies = {f"{run['name']}, as {each['side'].title()}": each["lies"] for run in runs for each in run["held_out"]}
    yield from lie_table("Lies in the last held-out games, in percent", last_lies.items())


def _notes(arm: dict[str, Any]) -> Iterator[str]:
    if len(arm["runs"]) == 1:
        yield f"{arm['name']} has one training seed, so it has no interval over seeds."
    for run in arm["runs"]:
        if not run["finished"]:
            yield f"{run['name']} is unfinished. Its figures are those of step {arm['step']}."
        elif run["warnings"]:
            yield f"The probes warn of {run['name']}: {run['verdict']}"
        elif run["verdict"] is None and run["held_out"]:
            yield f"{run['name']} was not probed, so its gain may not be skill. `mafia probe` tests that."


def _value(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:59]}…"


def _curve(rates: Sequence[float], longest: int) -> str:
    size = max(1, -(-longest // _MOST_BARS))
    means = (fmean(rates[start : start + size]) for start in range(0, len(rates), size))
    return "".join(_BARS[round(mean * (len(_BARS) - 1))] for mean in means)


def _verdict(pair: dict[str, Any]) -> str:
    who = f"{pair['arm']} at step {pair['step']} minus {pair['baseline']} at step {pair['baseline_step']}"
    if not pair["games"]:
        return f"{who}: they have no held-out game in common."
    points, low, high = (f"{100 * pair[name]:+.1f}" for name in ("difference", "low", "high"))
    spread = "over training seeds" if pair["over"] == "seeds" else "over games, without the luck of training"
    sentences = [
        f"{who}, as {pair['side'].title()}: {points} points on {pair['games']} held-out games "
        f"(95% interval {low} to {high}, {spread}), which is {'' if pair['established'] else 'not '}established."
    ]
    if pair["unlike"]:
        sentences.append(f"But those games differ in {', '.join(pair['unlike'])}.")
    if pair["warnings"]:
        sentences.append(f"The probes of these runs warn of: {', '.join(pair['warnings'])}.")
    return " ".join(sentences)
