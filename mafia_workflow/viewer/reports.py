"""The figures of a run, an evaluation or a league, as the page takes them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mafia_workflow.config import Config, parse_config
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.run_comparison import compare
from mafia_workflow.files import distinct_names, read_text
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.traces.trace import lines_of

Report = dict[str, Any]

_VERSION = 1
_MAX_BYTES = 64 * 2**20
_NEEDS = {
    "mafia-eval": ("side", "seeds", "results", "pairs"),
    "mafia-league": ("seeds", "ratings", "matrix", "champion"),
    "mafia-compare": ("arms", "settings", "pairs"),
}


def run_report(folder: Path) -> Report:
    metrics = []
    for number, line in enumerate(lines_of(path) if (path := folder / "metrics.jsonl").exists() else (), 1):
        if line.endswith(b"\n"):  # The run may be in the middle of its last line.
            metrics.append(_parsed(line, f"{path}, line {number}"))
    summary, held_out, league = (_optional(folder / f"{name}.json") for name in ("summary", "held_out", "league"))
    config = parse_config(folder / "config.yaml")
    return {
        "format": "mafia-run",
        "finished": summary is not None,
        "settings": config.model_dump(mode="json"),
        "teacher": _teacher(config),
        "metrics": metrics,
        "summary": summary or held_out,
        "league": league,
    }


def _teacher(config: Config) -> str:
    """Who makes the policy's moves in the warm start."""
    warm_start = config.warm_start
    if warm_start and warm_start.control:
        return f"the script {' or '.join(warm_start.control)}"
    return (warm_start and warm_start.player) or "a teacher"


def runs_together(folders: Sequence[Path]) -> Report:
    """What `mafia compare` shows."""
    report = compare(folders)
    by_name = dict(zip(distinct_names(folders), folders, strict=True))
    for run in (run for arm in report["arms"] for run in arm["runs"]):
        metrics = run_report(by_name[run["name"]])["metrics"]
        own = [
            line for line in metrics if line.get("phase") != RunPhase.WARM_START and line.get("win_rate") is not None
        ]
        run["training"] = [[line["step"], line["win_rate"]] for line in own]
    return report


def saved_report(path: Path) -> Report | None:
    """What `--json` printed for `eval`, `league` or `compare`. None for any other file."""
    report = None
    with suppress(BadInput, ValueError, RecursionError):
        if b"mafia-trace" not in next(lines_of(path), b"")[:64]:
            report = json.loads(read_text(path, _MAX_BYTES))
    if not isinstance(report, dict) or str(report.get("format")) not in _NEEDS:
        return None
    _check_version(report, str(path))
    if missing := [key for key in _NEEDS[report["format"]] if key not in report]:
        raise BadInput(f"{path}: the report has no '{missing[0]}'.")
    return report


def _optional(path: Path) -> Report | None:
    return _parsed(read_text(path, _MAX_BYTES), str(path)) if path.exists() else None


def _parsed(text: str | bytes, where: str) -> Report:
    with suppress(json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        if isinstance(content := json.loads(text, parse_constant=lambda _: None), dict):
            _check_version(content, where)
            return content
    raise BadInput(f"{where}: this is not a JSON object.")


def _check_version(content: Report, where: str) -> None:
    if content.get("version") != _VERSION:
        raise BadInput(f"{where}: format {content.get('version')} is newer than this release reads.")
