"""`mafia compare`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common import options
from mafia_workflow.cli.common.tables import lie_table, percent, table
from mafia_workflow.errors import BadInput

_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...", help="At least two run folders.")],
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how runs differ in settings, curves and held-out results."""
    from mafia_workflow.viewer.library import Library
    from mafia_workflow.viewer.page import write_page
    from mafia_workflow.viewer.reports import runs_together

    folders = list({run.resolve(): run for run in runs}.values())
    if len(folders) < 2:
        raise BadInput("Give at least two different run folders.")
    report = runs_together(folders)
    if html:
        options.claim_page(html, "--html")
        library = Library()
        library.add_report(html.stem, report)
        write_page(library, html)
    print(json.dumps(report) if as_json else "\n".join(_text(report)), file=options.stream_beside(html))


def _text(report: dict[str, Any]) -> Iterator[str]:
    arms = report["arms"]
    rows = [[key, *map(_value, values)] for key, values in report["settings"].items()]
    header = ["setting", *(arm["name"] for arm in arms)]
    yield table("Settings that differ", header, rows, len(header)) if rows else "No setting differs but the seed.\n"
    runs = [run for arm in arms for run in arm["runs"]]
    longest = max(len(run["training"]) for run in runs)
    curves = ([run["name"], _curve([rate for _, rate in run["training"]], longest)] for run in runs)
    yield table("Training win rate after any warm start, from 0 to 100%", ["run", "by step"], curves, names=2)
    by_step = [{each["step"]: percent(each["win_rate"]) for each in run["held_out"]} for run in runs]
    steps = sorted({step for rates in by_step for step in rates})
    rows = [[step, *(rates.get(step, "") for rates in by_step)] for step in steps]
    yield table("Held-out win rate", ["step", *(run["name"] for run in runs)], rows)
    if names := dict.fromkeys(name for run in runs for name in run["tables"]):
        rows = [[name, *(percent(run["tables"].get(name)) for run in runs)] for name in names]
        yield table("The last held-out win rate, by table", ["table", *(run["name"] for run in runs)], rows)
    last_lies = [(run["name"], run["held_out"][-1]["lies"]) for run in runs if run["held_out"]]
    yield from lie_table("Lies in the last held-out games, in percent", last_lies)
    differences = [(f"{pair['arm']} less {pair['baseline']}", pair["lies"]) for pair in report["pairs"]]
    yield from lie_table("Differences in lies, in points", differences, as_differences=True)
    for arm in arms:
        if len(arm["runs"]) > 1:
            yield f"{arm['name']} are replicates. They end at {percent(arm['win_rate'])} on average."
    yield from map(_verdict, report["pairs"])


def _value(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:59]}…"


def _curve(rates: Sequence[float], longest: int) -> str:
    size = max(1, -(-longest // _MOST_BARS))
    means = (fmean(rates[start : start + size]) for start in range(0, len(rates), size))
    return "".join(_BARS[round(mean * (len(_BARS) - 1))] for mean in means)


def _verdict(pair: dict[str, Any]) -> str:
    who = f"{pair['arm']} at step {pair['step']} less {pair['baseline']} at step {pair['baseline_step']}"
    if not pair["games"]:
        return f"{who}: they have no held-out game in common."
    points, low, high = (f"{100 * pair[name]:+.1f}" for name in ("difference", "low", "high"))
    spread = "over training seeds" if pair["over"] == "seeds" else "over games, with one training seed each"
    verdict = f"{who}: {points} points on {pair['games']} held-out games (95% interval {low} to {high}, {spread})"
    verdict += f", which is {'established' if pair['established'] else 'not established'}."
    return verdict + (f" But those games differ in {', '.join(pair['unlike'])}." if pair["unlike"] else "")
