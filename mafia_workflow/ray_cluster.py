"""Joining the Ray cluster that `ray start` began, or running a private one that stays on loopback."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.telemetry import QUIET

log = logging.getLogger(__name__)

# Under `uv run`, Ray would copy the working directory and rebuild the environment for each worker.
_ALWAYS = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0", **QUIET}
_HUB_VARIABLES = ("HF_TOKEN", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_ENDPOINT")
# Ray reads its token once in a process, so every private cluster of this process has the same one.
_TOKEN = secrets.token_hex(32)


def running_address() -> str | None:
    """Where a running cluster answers. This does not import Ray, which reads its settings on import."""
    chosen = os.environ.get("RAY_ADDRESS", "")
    if chosen == "local":
        return None
    if chosen and chosen != "auto":
        if not answers(chosen):
            raise BadInput(f"RAY_ADDRESS is {chosen}, but nothing answers there.")
        return chosen
    roots = (os.environ.get("RAY_TMPDIR"),) if "RAY_TMPDIR" in os.environ else (os.environ.get("TMPDIR"), "/tmp")
    for note in (Path(root, "ray", "ray_current_cluster") for root in roots if root):
        # A cluster that was killed leaves its note behind.
        if os.access(note, os.R_OK) and answers(address := note.read_text().strip()):
            return address
    return None


def answers(address: str) -> bool:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme, 6379)
        socket.create_connection((parts.hostname, port), timeout=5).close()
    except (OSError, ValueError):
        return False
    return True


def passed_on(*names: str) -> dict[str, str]:
    """Variables that workers need from this shell. A cluster's nodes were started from other ones."""
    return {name: os.environ[name] for name in (*names, *_HUB_VARIABLES) if name in os.environ}


@contextmanager
def connect(worker_environment: Mapping[str, str] = {}, **options: Any) -> Iterator[None]:
    """A private Ray is stopped on the way out. One that we joined is left running."""
    address = running_address()
    variables = {**QUIET, **worker_environment}
    options |= {"logging_level": logging.ERROR}
    with ExitStack() as stack:
        stack.enter_context(_environment(_ALWAYS))
        if address:
            log.info("Joining the Ray cluster at %s.", address)
            ray = _join(address, runtime_env={"env_vars": variables}, **options)
        else:
            log.info("Starting Ray on this machine...")
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="mafia-ray-", ignore_cleanup_errors=True))
            private = private_environment(Path(scratch))
            scratch_home = private.pop("HOME")
            stack.enter_context(_environment(private))
            ray = _start(scratch_home, runtime_env={"env_vars": variables | {"HOME": str(Path.home())}}, **options)
        try:
            yield
        finally:
            ray.shutdown()


def nodes() -> list[Mapping[str, float]]:
    """The resources of each living node. Call it only inside `connect`."""
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _join(address: str, **options: Any) -> Any:
    import ray

    try:
        ray.init(address=address, **options)
    except ray.exceptions.AuthenticationError:
        raise BadInput(
            f"The Ray cluster at {address} wants a token that this machine lacks. "
            "Copy ~/.ray/auth_token from the head node, or set RAY_AUTH_TOKEN."
        ) from None
    except ConnectionError as error:
        raise RunFailed(f"Could not join the Ray cluster at {address}: {error}") from None
    return ray


def private_environment(home: Path) -> dict[str, str]:
    """For Ray's own processes. Unless this file is in its home, the head asks cloud metadata addresses."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        # Despite its name, this is the switch that keeps a node on loopback, on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Ray would start a process for each core. Our workers have their own environment, and could use none of them.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        **_ALWAYS,
    }


def _start(home: str, **options: Any) -> Any:
    with _environment({"HOME": home}):
        import ray

        ray.init(address="local", include_dashboard=False, object_store_memory=2**30, **options)
    return ray


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """A program that calls `train` gets its own environment back."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
