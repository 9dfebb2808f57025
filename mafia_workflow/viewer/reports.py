"""The figures of a run, an evaluation or a league, as the page takes them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mafia_workflow.config import parse_config
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.run_report import held_out_summary, read_rows
from mafia_workflow.evaluation.run_results import read_metrics
from mafia_workflow.files import read_text
from mafia_workflow.viewer.conduct import conduct
from mafia_workflow.workflow.provenance import provenance_rows
from mafia_workflow.workflow.traces.trace import lines_of

Report = dict[str, Any]

_VERSION = 1
_MAX_BYTES = 64 * 2**20
_NEEDS = {
    "mafia-eval": ("side", "seeds", "results", "pairs"),
    "mafia-league": ("seeds", "ratings", "matrix", "champion"),
    "mafia-compare": ("arms", "settings", "pairs"),
    "mafia-probe": ("verdict", "warnings", "results"),
}


def has_started(folder: Path) -> bool:
    """A run writes its settings once its models have loaded."""
    return (folder / "config.yaml").is_file()


def run_report(folder: Path) -> Report:
    if not has_started(folder):
        return {"format": "mafia-waiting", "exists": folder.exists(), "is_loading": _is_in_use(folder)}
    # Asked first, or a run that finishes while it is being read would seem to have stopped.
    state = "training" if _is_in_use(folder) else "stopped"
    config = parse_config(folder / "config.yaml")
    metrics = read_metrics(folder, config)
    for line in metrics:
        _check_version(line, str(folder / "metrics.jsonl"))
    summary, held_out, league = (_optional(folder / f"{name}.json") for name in ("summary", "held_out", "league"))
    rows = read_rows(folder)
    results = summary or held_out
    if results and not all("side" in each for each in results.get("evaluations", ())):
        # It is from before rows had sides. Its controls have no games to be counted again from.
        results = results | held_out_summary(rows) | {"controls": results.get("controls", [])}
    return {
        "format": "mafia-run",
        "state": "finished" if summary else state,
        "conduct": conduct(config, metrics, rows),
        "settings": config.model_dump(mode="json"),
        "teacher": teacher_in(folder),
        "metrics": metrics,
        "summary": results,
        "league": league,
        "provenance": provenance_rows(folder),
    }


def _is_in_use(folder: Path) -> bool:
    """A run holds its folder's lock for as long as its process lives."""
    if not (folder / ".lock").exists():
        return False
    try:
        with FileLock(folder / ".lock", timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # A folder that we may only read.
        return False


def teacher_in(folder: Path) -> str:
    """Who makes the policy's moves in a run's warm start."""
    warm_start = parse_config(folder / "config.yaml").warm_start
    if warm_start and warm_start.control:
        return f"the script {' or '.join(warm_start.control)}"
    return (warm_start and warm_start.player) or "a teacher"


def saved_report(path: Path) -> Report | None:
    """What `--json` printed for `eval`, `probe`, `league` or `compare`. None for any other file."""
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
