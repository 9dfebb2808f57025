"""A user's own function or class, written FILE.py:NAME or MODULE:NAME. Nothing imports it until it is to be run."""

import hashlib
import importlib
import re
import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from mafia_workflow.errors import BadInput

_contents: dict[str, bytes] = {}


def names_code(text: str) -> bool:
    return bool(re.fullmatch(r"(?:.+\.py|[A-Za-z_][\w.]*):[A-Za-z_]\w*", text))


def located(text: str) -> str:
    """The same name, for a process in another working directory."""
    source, _, name = text.rpartition(":")
    return f"{Path(source).expanduser().absolute()}:{name}" if source.endswith(".py") else text


def load(text: str, afresh: bool = False) -> Callable[..., Any]:
    """With `afresh`, as a command begins, a file that has been edited runs again. A notebook needs that."""
    source, _, name = located(text).rpartition(":")
    if afresh or source not in _contents:
        _contents[source] = Path(source).read_bytes() if source.endswith(".py") and Path(source).is_file() else b""
    found = _names_in(source, _contents[source]).get(name)
    if not callable(found):
        raise BadInput(f"{source} has no function or class '{name}'.")
    return found


def digest(text: str) -> str:
    """Of the file as it was loaded. A module's is that of an empty file."""
    return hashlib.sha256(_contents.get(located(text).rpartition(":")[0], b"")).hexdigest()


@cache
def _names_in(source: str, content: bytes) -> dict[str, Any]:
    """A file with this content runs once in a process, however many of its names are used."""
    try:
        return runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except (OSError, ImportError, SyntaxError) as error:
        raise BadInput(f"{source} cannot be loaded: {error}") from None
