"""Which base model an adapter was trained on: a Hub model's revision, or a checksum of each file in a folder.

A run and an exported adapter keep this in `base.json`. An adapter plays wrongly on any other base, and shows no error.
"""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mafia_workflow.errors import BadInput
from mafia_workflow.files import write_whole

BASE_RECORD = "base.json"
_VERSION = 1
# The files that decide how a model plays. Its README may change freely.
_MODEL_FILES = ("*.safetensors", "config.json", "tokenizer*", "vocab.json", "merges.txt", "chat_template.*")
_DOWNLOADED = ["*.safetensors", "*.json", "*.jinja", "*.txt", "*.model"]

Stamp = tuple[tuple[str, int, int, int], ...]


class Identity(NamedTuple):
    """A Hub model has a `revision`, and a folder has `sha256`. It holds no path of this machine."""

    name: str
    revision: str | None = None
    sha256: dict[str, str] | None = None

    def write(self, folder: Path) -> None:
        write_whole(folder / BASE_RECORD, json.dumps({"version": _VERSION, **self._asdict()}, indent=2) + "\n")


def identity_of(model: str) -> Identity:
    """Identify a folder by its files, or a Hub model by the revision in this machine's cache."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return Identity(model, cached_revision(model))
    if name := hub_name(folder):
        return Identity(name, folder.name)
    return Identity(folder.resolve().name, sha256=_checksums(folder.resolve(), stamp(str(folder))))


def recorded_identity(folder: Path) -> Identity | None:
    """Read the `base.json` of a run or an export. Those of earlier releases have none."""
    path = folder / BASE_RECORD
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
        identity = Identity(stored["name"], stored["revision"], stored["sha256"] and dict(stored["sha256"]))
        is_newer = stored["version"] > _VERSION
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"{path} is damaged. Remove it to use the base model unchecked.") from None
    if is_newer:
        raise BadInput(f"{path}: format {stored['version']} is newer than this release reads.")
    return identity


def as_recorded(model: str, folder: Path) -> str:
    """The name or folder from which to load the base that the run or export in `folder` was trained on."""
    recorded = recorded_identity(folder)
    if recorded is None:
        return model
    if not Path(model).expanduser().is_dir():
        return at_revision(recorded.name, recorded.revision) if recorded.revision else model
    present = identity_of(model).sha256
    if recorded.sha256 and present is not None and present != recorded.sha256:
        changed = sorted({name for name, _ in present.items() ^ recorded.sha256.items()})
        raise BadInput(
            f"The base model {model} has changed since {folder} was trained on it: {', '.join(changed)}. "
            f"Put the old files back. If the change is harmless, remove {folder / BASE_RECORD}."
        )
    return model


def at_revision(name: str, revision: str) -> str:
    """A Hub model's name while that means this revision, and otherwise a folder with the revision's files."""
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache

    try:
        if cached_revision(name) is None and not _cached_folder(name, revision):
            hf_hub_download(name, "config.json")
        if cached_revision(name) == revision:
            return name
        weights = ("model.safetensors", "model.safetensors.index.json")
        if any(isinstance(try_to_load_from_cache(name, file, revision=revision), str) for file in weights):
            return str(_cached_folder(name, revision))
        return snapshot_download(name, revision=revision, allow_patterns=_DOWNLOADED, ignore_patterns="*/*")
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(f"Revision {revision} of the base model '{name}' could not be downloaded: {cause}") from None


def cached_revision(name: str) -> str | None:
    """The commit that a Hub model's name means on this machine, if it has been fetched."""
    folder = _cached_folder(name, "main")
    return folder.name if folder else None


def _cached_folder(name: str, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:  # It is no name of a Hub model, but the path of a missing folder.
        return None
    return Path(config).parent if isinstance(config, str) else None


def hub_name(folder: Path) -> str | None:
    """The Hub model of which a folder in the Hub's cache holds one revision."""
    repository = folder.parent.parent.name
    if folder.parent.name == "snapshots" and repository.startswith("models--"):
        return repository.removeprefix("models--").replace("--", "/")
    return None


def stamp(model: str | None) -> Stamp:
    """A cache key that changes when a file in a model's folder does. It is empty for a Hub model."""
    if not model or not (folder := Path(model).expanduser()).is_dir():
        return ()
    files = {path.name: path.stat() for path in sorted(folder.iterdir()) if path.is_file()}
    return tuple((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in files.items())


@lru_cache(maxsize=16)
def _checksums(folder: Path, files: Stamp) -> dict[str, str]:
    checksums = {}
    for name, *_ in files:
        if any(map(Path(name).match, _MODEL_FILES)):
            with (folder / name).open("rb") as file:
                checksums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums
