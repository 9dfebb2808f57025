"""Reading text as people really save it, and writing files so that a crash leaves no half of one."""

import errno
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def expanded(path: str | Path) -> Path:
    """A path that a user typed, with `~` filled in. `Path.expanduser` would raise for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_file(path: Path) -> bool:
    """Whether a path that a user typed is a file. `Path.is_file` would raise for a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def or_shipped(path: str | Path) -> Path:
    """The path, or the package's own copy of a file under configs/ or data/ that is not in the working directory."""
    path, package = expanded(path), Path(__file__).parent
    if is_file(path) or path.parts[:1] not in (("configs",), ("data",)):
        return path
    # A wheel holds them inside the package, and a checkout beside it.
    root = package / "shipped" if (package / "shipped").is_dir() else package.parent
    if not is_file(root / path):
        return path
    folder = path.parts[0]
    _say_that_ours_is_used(str(path) if Path(folder).is_dir() else f"{folder}/", Path.cwd())
    return root / path


@cache
def _say_that_ours_is_used(missing: str, _working_directory: Path) -> None:
    """Give the notice once for each thing that is missing."""
    log.warning("There is no %s here, so the one that comes with mafia-workflow is used.", missing)


def read_text(path: Path, max_bytes: int) -> str:
    """Read a UTF-8 file, with or without a byte-order mark. Every line ending becomes a newline."""
    return "".join(read_lines(path, max_bytes))


def read_lines(path: Path, max_bytes: int) -> Iterator[str]:
    """The text of `read_text`, one line at a time, each with its ending."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise _too_large(path, max_bytes)
            # A pipe or a device has no size, so what it gives is counted too.
            room = max_bytes
            while line := file.readline(room + 1):
                room -= len(line)
                if room < 0:
                    raise _too_large(path, max_bytes)
                yield line
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(
            f"{path}: this is not UTF-8 text. It may be in UTF-16 or a Windows encoding. Save the file as UTF-8."
        ) from None


def _too_large(path: Path, max_bytes: int) -> BadInput:
    return BadInput(f"{path}: the file is larger than the limit of {max_bytes // 2**20} MiB.")


@contextmanager
def os_errors_of_rust() -> Iterator[None]:
    """Raise an OSError where safetensors or tokenizers report one, such as a full disk, in their own way."""
    try:
        yield
    except Exception as error:
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
        raise


def is_written_through(path: Path) -> bool:
    """Whether this is a link, or a device such as /dev/stdout. A new file in its place would destroy it."""
    return not path.is_dir() and (path.is_symlink() or (path.exists() and not path.is_file()))


def write_whole(path: Path, content: str) -> None:
    """Write a file so that it appears whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        target = path if is_written_through(path) else draft
        target.write_text(content, encoding="utf-8", newline="\n", errors="backslashreplace")
        if target == draft:
            flush(draft)
            draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        if error.errno in DISK_FULL:
            raise
        raise BadInput(f"{path}: cannot be written: {error.strerror}.") from None


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each path's last part, or as many of its last parts as tell it from the others."""
    everyones = [path.resolve().parts for path in paths]

    def name(parts: tuple[str, ...]) -> str:
        others = [other for other in everyones if other != parts]
        size = next(n for n in range(1, len(parts) + 2) if all(other[-n:] != parts[-n:] for other in others))
        return "/".join(parts[-size:])

    return list(map(name, everyones))
