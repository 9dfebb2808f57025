"""A user's own function or class, written FILE.py:NAME or MODULE:NAME. Nothing imports it until it is to be run."""

import hashlib
import importlib
import math
import re
import runpy
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from mafia_workflow.errors import BadInput, RunFailed

_contents: dict[str, bytes] = {}


def names_code(text: str) -> bool:
    return bool(re.fullmatch(r"(?:.+\.py|[A-Za-z_][\w.]*):[A-Za-z_]\w*", text))


def located(text: str) -> str:
    """The same name, for a process in another working directory."""
    source, _, name = text.rpartition(":")
    return f"{Path(source).expanduser().absolute()}:{name}" if source.endswith(".py") else text


def load(text: str, afresh: bool = False) -> Callable[..., Any]:
    """Load the named function or class. With `afresh`, an edited file runs again, as a notebook needs."""
    source, _, name = located(text).rpartition(":")
    if afresh or source not in _contents:
        _contents[source] = Path(source).read_bytes() if source.endswith(".py") and Path(source).is_file() else b""
    found = _names_in(source, _contents[source]).get(name)
    if not callable(found):
        raise BadInput(f"{source} has no function or class '{name}'.")
    return found


@contextmanager
def blamed(who: str, passing: tuple[type[BaseException], ...] = ()) -> Iterator[None]:
    """Turn an exception in the user's code, or a `sys.exit` there, into a failure that says whose it is and where."""
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as error:
        raise RunFailed(f"{who} raised {described(error)}") from error


def described(error: BaseException) -> str:
    """An exception on one line, with the first place of its traceback that is outside this package."""
    package = str(Path(__file__).parent)
    places = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(package)]
    where = f" ({places[0].filename}, line {places[0].lineno})" if places else ""
    return " ".join(f"{type(error).__name__}: {error}{where}".split())


def finite_number(value: Any) -> float | None:
    """The value as a finite float, or None. It may be a Python or NumPy number or boolean, or a one-value tensor."""
    if hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1:
        value = value.item()
    return float(value) if isinstance(value, Real) and math.isfinite(value) else None


def digest(text: str) -> str:
    """The SHA-256 of the named code's file, as it was loaded. A module's is that of an empty file."""
    return hashlib.sha256(_contents.get(located(text).rpartition(":")[0], b"")).hexdigest()


@cache
def _names_in(source: str, content: bytes) -> dict[str, Any]:
    """Run a file or import a module, and give its names. One content runs once in a process."""
    try:
        return runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except (OSError, ImportError, SyntaxError) as error:
        raise BadInput(f"{source} cannot be loaded: {error}") from None
