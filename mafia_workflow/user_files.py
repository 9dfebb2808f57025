"""The source files of a user's own code: the named one, and those beside it that it imports."""

import ast
import importlib.util
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class File(NamedTuple):
    path: Path
    content: bytes


def own_files(source: str) -> dict[str, File]:
    """By module name, with the named one first. `source` is a file's absolute path, or a module's name."""
    if source.endswith(".py"):
        name = Path(source).stem
        path = Path(source)
        root = path.parent
    else:
        spec = importlib.util.find_spec(source)
        if not (spec and spec.origin and spec.origin.endswith(".py")):
            return {}
        name = source
        path = Path(spec.origin)
        root = path.parents[name.count(".") + (path.name == "__init__.py")]
    # Among installed libraries, only the named package is the user's.
    is_installed = str(root) in sysconfig.get_paths().values()
    files = {name: File(path, path.read_bytes())}
    unread = [name]
    while unread:
        importer = unread.pop()
        for imported in _imports(importer, files[importer]):
            package = imported.partition(".")[0]
            is_a_library = package == __package__ or (is_installed and package != name.partition(".")[0])
            if imported not in files and not is_a_library and (found := _file_of(imported, root)):
                files[imported] = File(found, found.read_bytes())
                unread.append(imported)
    return files


def _imports(name: str, file: File) -> Iterator[str]:
    """Every module that a file may import, in a function too, with the packages above it."""
    package = name.split(".") if file.path.name == "__init__.py" else name.split(".")[:-1]
    for node in ast.walk(ast.parse(file.content, file.path)):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        base: list[str] = []
        if isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += node.module.split(".") if node.module else []
        for alias in node.names:
            parts = [*base, *alias.name.split(".")]
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _file_of(module: str, root: Path) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)
