"""A user's own function or class, written FILE.py:NAME or MODULE:NAME. Nothing imports it until it is to be run."""

import hashlib
import importlib
import importlib.util
import math
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.user_files import File, own_files


class _Loaded(NamedTuple):
    module: ModuleType
    files: dict[str, File]


# By the file or the module that a name begins with.
_loaded: dict[str, _Loaded] = {}
# By module name.
_imported_files: dict[str, File] = {}
_added_folders: set[str] = set()


def names_code(text: str) -> bool:
    return bool(re.fullmatch(r"(?:.+\.py|[A-Za-z_][\w.]*):[A-Za-z_]\w*", text))


def located(text: str) -> str:
    """The same name, for a process in another working directory."""
    source, _, name = text.rpartition(":")
    return f"{Path(source).expanduser().absolute()}:{name}" if source.endswith(".py") else text


def load(text: str, afresh: bool = False) -> Callable[..., Any]:
    """Load the named function or class. With `afresh`, edited code runs again, as a notebook needs."""
    source, _, name = located(text).rpartition(":")
    try:
        if afresh or source not in _loaded:
            files = own_files(source)
            if source not in _loaded or _loaded[source].files != files:
                _loaded[source] = _Loaded(_imported(source, files), files)
    except (OSError, ImportError, SyntaxError) as error:
        raise BadInput(f"{source} cannot be loaded: {error}") from None
    found = getattr(_loaded[source].module, name, None)
    if not callable(found):
        raise BadInput(f"{source} has no function or class '{name}'.")
    return found


def digest(text: str) -> str:
    """The SHA-256 of the named code as it was loaded, and of the user's other files that it imports."""
    files = _loaded[located(text).rpartition(":")[0]].files
    return hashlib.sha256(b"".join(file.content for file in files.values())).hexdigest()


def _imported(source: str, files: Mapping[str, File]) -> ModuleType:
    for name, file in files.items():
        # Another folder's file may hold the name. After an edit, all the files run again.
        earlier = _imported_files.get(name, file)
        is_stale = earlier != file or (source in _loaded and name in _loaded[source].files)
        if is_stale and getattr(sys.modules.get(name), "__file__", None) == str(earlier.path):
            del sys.modules[name]
        _imported_files[name] = file
    importlib.invalidate_caches()
    if not source.endswith(".py"):
        return importlib.import_module(source)
    name, file = next(iter(files.items()))
    _search_after_libraries(file.path.parent)
    found = importlib.util.find_spec(name) if name.isidentifier() else None
    if not (found and found.origin == source):
        name = f"{name}_{hashlib.sha256(source.encode()).hexdigest()[:8]}"  # A library has that name.
    module = importlib.util.module_from_spec(ModuleSpec(name, None, origin=source))
    module.__file__ = source
    sys.modules[name] = module
    exec(compile(file.content, source, "exec"), vars(module))
    return module


def _search_after_libraries(folder: Path) -> None:
    """Let `import` find the files beside the user's. They hide no library, and come before any other such folder."""
    if str(folder) in sys.path and str(folder) not in _added_folders:
        return
    _added_folders.add(str(folder))
    others = [each for each in sys.path if each in _added_folders and each != str(folder)]
    sys.path[:] = [*(each for each in sys.path if each not in _added_folders), str(folder), *others]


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
