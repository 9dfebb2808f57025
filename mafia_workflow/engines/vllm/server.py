"""A vLLM server of our own: started on loopback, started again if it dies, and stopped however we end."""

import logging
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from mafia_workflow.engines.vllm import guard
from mafia_workflow.engines.vllm.connection import Address
from mafia_workflow.errors import RunFailed
from mafia_workflow.telemetry import QUIET

log = logging.getLogger(__name__)

# It covers a download of the weights, and compiling.
_START_SECONDS = 3600
_PROGRESS_SECONDS = 20
_ERROR = re.compile(r"\b(?:\w*Error|error): .*")


class Server:
    def __init__(self, path: str, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        port = _free_port()
        self.address = Address(f"http://127.0.0.1:{port}", secrets.token_hex(16))
        self._path = path
        self._command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", path]
        self._command += ["--host", "127.0.0.1", "--port", str(port), *arguments]
        self._environment = {
            **QUIET,
            **os.environ,
            **environment,
            # vLLM looks there for the compilers that pip installed with it.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "VLLM_API_KEY": self.address.key,
            "VLLM_HOST_IP": "127.0.0.1",
        }
        descriptor, name = tempfile.mkstemp(".log", "mafia-vllm-")
        os.close(descriptor)
        self._log = Path(name)
        self._is_stopped = False
        self._has_failed = False
        # Held while the card is the learner's, because a new server would find no room then.
        self._card = threading.Lock()

    def start(self) -> None:
        self._launch()
        threading.Thread(target=self._restart_when_dead, daemon=True).start()

    def _seed(self) -> list[str]:
        """A new one at each start, unless `local.vllm_args` gives one."""
        is_given = any(argument.partition("=")[0] == "--seed" for argument in self._command)
        return [] if is_given else ["--seed", str(secrets.randbits(31))]

    def stop(self) -> None:
        self._is_stopped = True
        self._end_process()
        if not self._has_failed:
            self._log.unlink(missing_ok=True)

    @contextmanager
    def asleep(self) -> Iterator[None]:
        """Its weights wait in the host's memory, and its cache is dropped."""
        with self._card:
            self._order("/sleep")
            yield
            self._order("/wake_up")

    def _order(self, route: str) -> None:
        """A server that cannot obey is ended, so that it is started again."""
        with suppress(httpx.TransportError):
            if self.address.call("POST", route).is_success:
                return
        self._end_process()

    def _launch(self) -> None:
        log.info("Starting vLLM for %s. This takes a few minutes. Its log is %s.", self._path, self._log)
        with self._log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", guard.__file__, *self._command, *self._seed()],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        began = time.monotonic()
        next_report = _PROGRESS_SECONDS
        while not self.address.is_up():
            waited = time.monotonic() - began
            if self._process.poll() is not None or waited > _START_SECONDS:
                self._has_failed = True
                raise RunFailed(f"vLLM did not start for {self._path}. {self._cause()} Its log is {self._log}.")
            if waited > next_report:
                log.info("vLLM, after %d seconds: %s", waited, self._last_line())
                next_report += _PROGRESS_SECONDS
            time.sleep(0.5)

    def _restart_when_dead(self) -> None:
        while True:
            self._process.wait()
            with self._card:
                if self._is_stopped:
                    return
                self._has_failed = True
                log.warning("vLLM has died, so it is started again.")
                try:
                    self._launch()
                except RunFailed as failure:
                    log.error("%s", failure)
                    return

    def _end_process(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()

    def _cause(self) -> str:
        """The first error, since the later ones only pass it on."""
        found = _ERROR.search(self._log.read_text(errors="replace"))
        return found[0] if found else self._last_line()

    def _last_line(self) -> str:
        lines = self._log.read_text(errors="replace").strip().splitlines()
        return lines[-1].rpartition("] ")[2][:160] if lines else "no output yet"


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
