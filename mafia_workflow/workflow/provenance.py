"""What made a run: the package's version and commit, the command, the libraries and the hardware.

Reports and model cards are shared, so secrets, addresses and this machine's paths are removed before it is written.
"""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any

from mafia_workflow.files import write_whole

_FILE = "provenance.json"
_VERSION = 1
_LIBRARIES = ("torch", "transformers", "peft", "agentscope", "ray", "vllm", "trinity-rft", "verl", "tinker")
_HIDDEN = "..."
_ADDRESS = re.compile(r"\b[a-z][a-z0-9+]*://[^\s,}\]`]+", re.IGNORECASE)
# The folders of a path that begins at a root, at a home, or above the working directory.
_FOLDERS = re.compile(r"(?<![\w./-])(?:[A-Z]:\\|~[\w-]*/|\.\./|/)(?=\S)(?:[^/\\,:{}\[\]`\n]*[/\\])*(?=[^/\\\s])")
# These settings are passed on to other programs, and may hold anything.
_MAY_BE_SECRET = re.compile(r"^\W*(hosted|trinity)|vllm_args", re.IGNORECASE)


def record_start(run_dir: Path) -> None:
    """Add an entry for this command, which starts the run or resumes it."""
    commit, is_modified = _commit()
    start = {
        "date": date.today().isoformat(),
        "package": _version_of("mafia-workflow"),
        "commit": commit,
        "modified": is_modified,
        "command": _command(),
        "libraries": _libraries(),
        "hardware": _hardware(),
    }
    record = {"version": _VERSION, "starts": [*_starts(run_dir), start]}
    write_whole(run_dir / _FILE, json.dumps(record, indent=2) + "\n")


def provenance_rows(run_dir: Path) -> list[tuple[str, str]]:
    """Labels and texts for a table. A resume adds only what it changed. An older or damaged record gives none."""
    rows: list[tuple[str, str]] = []
    shown: dict[str, str] = {}
    try:
        for number, start in enumerate(_starts(run_dir)):
            when = f", resumed on {start['date']}" if number else ""
            described = _described(start)
            rows += [(label + when, text) for label, text in described.items() if shown.get(label) != text]
            shown = described
    except (LookupError, TypeError, AttributeError):
        return []
    return rows


def shareable(text: str) -> str:
    """The text without addresses, and with only the last name of each path that leaves the working directory."""
    return _FOLDERS.sub(f"{_HIDDEN}/", _ADDRESS.sub(_HIDDEN, text))


def _described(start: dict[str, Any]) -> dict[str, str]:
    package = f"mafia-workflow {start['package']}"
    if start["commit"]:
        package += f", commit {start['commit'][:10]}"
    if start["modified"]:
        package += ", with uncommitted changes"
    return {
        "Package": package,
        "Command": str(start["command"]),
        "Libraries": ", ".join(f"{name} {version}" for name, version in start["libraries"].items()),
        "Hardware": str(start["hardware"]),
    }


def _starts(run_dir: Path) -> list[dict[str, Any]]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(json.loads((run_dir / _FILE).read_bytes())["starts"])
    return []


def _commit() -> tuple[str | None, bool]:
    """The commit of the package's own checkout, or the one that pip installed, and whether files have changed since."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists():
        git = ["git", "--no-optional-locks", "-C", str(root)]
        with suppress(OSError, subprocess.CalledProcessError):
            commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True, stderr=subprocess.DEVNULL)
            changes = subprocess.check_output([*git, "status", "--porcelain", "--untracked-files=no"], text=True)
            return commit.strip(), bool(changes)
    with suppress(metadata.PackageNotFoundError, LookupError):
        origin = json.loads(metadata.distribution("mafia-workflow").read_text("direct_url.json") or "{}")
        return origin["vcs_info"]["commit_id"], False
    return None, False


def _command() -> str:
    program, *arguments = sys.argv
    name = Path(program).name
    if "mafia_workflow.cli" not in sys.modules:
        # We cannot tell which of another program's arguments are secret.
        return f"mafia_workflow.train(), called from {name or 'Python'}"
    words = ["mafia"] if name in ("mafia", "__main__.py") else ["python", name]
    for argument in arguments:
        key, equals, _ = argument.partition("=")
        is_secret = equals and _MAY_BE_SECRET.search(argument)
        words.append(f"{key}={_HIDDEN}" if is_secret else argument)
    return shlex.join(map(shareable, words))


def _libraries() -> dict[str, str]:
    installed = {name: version for name in _LIBRARIES if (version := _version_of(name))}
    return {"python": platform.python_version(), **installed}


def _version_of(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(distribution)
    return None


def _hardware() -> str:
    """The machine that ran the command, and the rest of its Ray cluster."""
    import psutil
    import torch

    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    parts = [processor, f"{os.cpu_count()} cores", f"{psutil.virtual_memory().total / 10**9:.0f} GB"]
    cards = Counter(torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count()))
    parts += [f"{count} x {name}" for name, count in cards.items()]
    ray = sys.modules.get("ray")
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]] if ray and ray.is_initialized() else []
    if len(nodes) > 1:
        parts.append(f"in a cluster of {len(nodes)} nodes and {sum(node.get('GPU', 0) for node in nodes):.0f} GPUs")
    return ", ".join(parts)
