"""The page as one HTML document, which asks a server for its data or carries it inside."""

import base64
import gzip
import hashlib
import json
from pathlib import Path
from typing import Any

from mafia_workflow.files import write_whole
from mafia_workflow.rules import Role, Side
from mafia_workflow.viewer.aggregate import aggregate
from mafia_workflow.viewer.library import Library
from mafia_workflow.viewer.reports import Report

_STATIC = Path(__file__).parent / "static"
_SCRIPTS = ["dom", "data", "knowledge", "stage", "inspector", "suspicion", "board", "finder", "replay"]
_SCRIPTS += ["charts", "saving", "measures", "probes", "conduct", "comparison", "reports", "live", "app"]
# Games are packed in bundles, and the page unpacks only the one that it shows.
_BUNDLE = 50
_NEWEST_BYTES = 2**19


def page(embedded: dict[str, Any] | None = None) -> str:
    script = "".join((_STATIC / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    script = script.replace("MAFIA_SIDE_ROLES", json.dumps([role for role in Role if role.side is Side.MAFIA]))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    head, _, tail = (_STATIC / "page.html").read_text(encoding="utf-8").partition("{{data}}")
    head = head.replace("{{digest}}", digest).replace("{{style}}", (_STATIC / "style.css").read_text(encoding="utf-8"))
    return head + json.dumps(embedded).replace("<", "\\u003c") + tail.replace("{{script}}", script)


def write_page(library: Library, path: Path, metrics_only: bool = False) -> None:
    catalogue, reports = library.catalogue(), [read() for _, read in library.reports]
    if metrics_only:
        names = [f"{report['format'].removeprefix('mafia-')} {number}" for number, report in enumerate(reports, 1)]
        catalogue, reports = {"datasets": [], "reports": names, "notices": []}, list(map(aggregate, reports))
    datasets = {dataset["id"]: dataset["games"] for dataset in catalogue["datasets"]}
    bundles = {
        name: [_packed(library, name, range(games)[start : start + _BUNDLE]) for start in range(0, games, _BUNDLE)]
        for name, games in datasets.items()
    }
    rows = {name: library.rows(name) for name in datasets}
    write_whole(
        path, page({"catalogue": catalogue, "reports": reports, "rows": rows, "bundles": bundles, "bundle": _BUNDLE})
    )


def write_run_report(folder: Path, summary: Report | None = None) -> None:
    """Write a run's report.html, with its figures and its newest games. A run that has finished gives its summary."""
    library = Library([folder], _NEWEST_BYTES)
    if summary:
        name, read = library.reports.pop()
        library.add_report(name, read() | {"state": "finished", "summary": summary})
    write_page(library, folder / "report.html")


def _packed(library: Library, dataset: str, places: range) -> str:
    games = json.dumps([library.game(dataset, place) for place in places], separators=(",", ":"))
    return base64.b64encode(gzip.compress(games.encode(), 6, mtime=0)).decode()
