import json
import time
from types import SimpleNamespace

import anyio
import pytest

from mafia_workflow.engines.endpoint import retrying
from tests.engines.endpoint.answers import SHORT
from tests.servers import fake_endpoint


@pytest.fixture
def play(mafia, tmp_path):
    """Plays an endpoint on both sides. Returns the status, the counts, the errors and the traces' text."""

    def run(respond, *settings):
        out = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        with fake_endpoint(respond) as url:
            players = ["--town", f"openai:m@{url}", "--mafia", f"openai:m@{url}"]
            status, output, errors = mafia("play", *players, "--out", out, "--json", *SHORT, *settings)
        return status, json.loads(output or "{}"), errors, out

    return run


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that retries would have slept. Their clock moves on by as much."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(retrying, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(anyio, "sleep", sleep)  # The openai client's.
    monkeypatch.setattr(retrying, "time", SimpleNamespace(monotonic=lambda: 1 + sum(waited), time=time.time))
    return waited
