"""Real servers on loopback, each ended by the id of the process that we started."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from mafia_workflow.ray_cluster import private_environment


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name):
    return str(Path(sys.executable).with_name(name))


@contextmanager
def process(command, ready, env=None, patience=180, cwd=None):
    """Runs until the block ends. `ready` is asked, with the output so far, whether it has started."""
    with tempfile.NamedTemporaryFile("w") as log:
        environment = os.environ | {"PYTHONUNBUFFERED": "1"} | (env or {})
        child = subprocess.Popen(
            command, env=environment, cwd=cwd, stdout=log, stderr=subprocess.STDOUT, start_new_session=True
        )
        child.log = Path(log.name)
        try:
            deadline = time.monotonic() + patience
            while not ready(output := child.log.read_text()):
                assert child.poll() is None and time.monotonic() < deadline, output
                time.sleep(0.2)
            yield child
        finally:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


@contextmanager
def ray_start(*cpus_per_node, gpus=0, env=None):
    """A cluster as `ray start` makes it. Yields the environment in which a command finds it."""
    # A short path, because Ray keeps Unix sockets under it.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="r", ignore_cleanup_errors=True) as folder:
        nodes = private_environment(Path(folder)) | {"RAY_TMPDIR": folder, "HF_HOME": HF_HOME} | (env or {})
        port, several = free_port(), len(cpus_per_node) > 1
        head = ["--head", f"--port={port}", "--include-dashboard=false", "--disable-usage-stats"]
        with ExitStack() as stack:
            for place, cpus in enumerate(cpus_per_node):
                command = [program("ray"), "start", *([f"--address=127.0.0.2:{port}"] if place else head), "--block"]
                command += [f"--num-cpus={cpus}", f"--num-gpus={gpus}", f"--object-store-memory={2**28}"]
                # Any free ports, so that two test runs can share a machine.
                command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
                if several:
                    # Ray swaps 127.0.0.1 for the machine's outside address, but leaves the rest of loopback alone.
                    nodes["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
                    command.append(f"--node-ip-address=127.0.0.{2 + place}")
                stack.enter_context(process(command, lambda output: "block forever" in output, nodes))
            nodes["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
            yield {name: value for name, value in nodes.items() if name.startswith("RAY_")} | {"RAY_ADDRESS": ""}


@contextmanager
def fake_endpoint(respond):
    """An OpenAI-compatible address for exact replies and faults.

    `respond` gets the request's body and headers, which hold its path under "Path". It returns a message, raw
    bytes, or (status, headers, bytes).
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.headers["Path"] = self.path
            reply = respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers)
            if isinstance(reply, dict):
                usage = {"prompt_tokens": 7, "completion_tokens": 2}
                reply = json.dumps({"choices": [{"message": reply, "finish_reason": "stop"}], "usage": usage}).encode()
            status, headers, body = reply if isinstance(reply, tuple) else (200, {}, reply)
            with suppress(OSError):
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
