"""Runs a command, and ends it with all its children when standard input closes: `python guard.py COMMAND...`

A pipe closes however its writer ends, so even after `kill -9` no server keeps the card. Start this in a session of
its own.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_GRACE_SECONDS = 10


def _end_with_the_pipe(server: subprocess.Popen[bytes]) -> None:
    sys.stdin.read()
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os.killpg(0, signal.SIGKILL))
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_end_with_the_pipe, args=(child,), daemon=True).start()
    child.wait()
    os.killpg(0, signal.SIGKILL)
