"""Reading text as people really save it, and writing files so that a crash leaves no half of one."""

import codecs
import errno
import io
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def or_shipped(path: str | Path) -> Path:
    """A relative path under configs/ or data/ that is not in the working directory means the package's own copy."""
    path, package = Path(path).expanduser(), Path(__file__).parent
    if path.exists() or path.parts[:1] not in (("configs",), ("data",)):
        return path
    # A wheel holds them inside the package, and a checkout beside it.
    root = package / "shipped" if (package / "shipped").is_dir() else package.parent
    if not (root / path).is_file():
        return path
    log.warning("There is no %s here, so the one that comes with mafia-workflow is used.", path)
    return root / path


def read_text(path: Path, max_bytes: int) -> str:
    """UTF-8, or UTF-16 or UTF-32 with a byte-order mark. Every line ending becomes a newline."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise _too_large(path, max_bytes)
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path, max_bytes: int) -> Iterator[str]:
    """The text of `read_text`, one line at a time, each with its ending."""
    try:
        if path.stat().st_size > max_bytes:
            raise _too_large(path, max_bytes)
        with path.open("rb") as file:
            yield from io.TextIOWrapper(file, _encoding(file.peek(4)))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path}: this is not UTF-8 text. Save the file as UTF-8.") from None


def _encoding(start: bytes) -> str:
    return next((name for mark, name in _MARKS if start.startswith(mark)), "utf-8-sig")


def _too_large(path: Path, max_bytes: int) -> BadInput:
    return BadInput(f"{path}: the file is larger than the limit of {max_bytes // 2**20} MiB.")


@contextmanager
def os_errors_of_rust() -> Iterator[None]:
    """safetensors and tokenizers report a full disk in exceptions of their own."""
    try:
        yield
    except Exception as error:
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
        raise


def is_written_through(path: Path) -> bool:
    """A link, or a device such as /dev/stdout. Putting a new file in its place would destroy it."""
    return not path.is_dir() and (path.is_symlink() or (path.exists() and not path.is_file()))


def write_whole(path: Path, content: str) -> None:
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
