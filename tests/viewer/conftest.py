import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from mafia_workflow.cli.view import live_games
from mafia_workflow.viewer.library import Library
from mafia_workflow.viewer.server import Viewer
from mafia_workflow.workflow.traces.trace import append_traces, trace_of
from tests.support import between, control, episodes

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser():
    """By module, because Playwright keeps an event loop running in this thread until it stops."""
    names = [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else ["chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if "CHROMIUM" in os.environ else pytest.skip)("Install Chromium, or name it in CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    expect.set_options(timeout=30_000)
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 390, "height": 700})


@pytest.fixture
def viewer_of():
    """Starts a viewer on these paths."""
    with ExitStack() as stack:

        def start(*paths, overrides=(), players=()):
            viewer = stack.enter_context(Viewer(Library(paths), live_games(overrides, players), 0))
            threading.Thread(target=viewer.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(viewer.shutdown)
            return viewer

        yield start


@pytest.fixture
def serve(viewer_of):
    """Starts a viewer, and returns the address that it would print."""
    return lambda *paths, **live: viewer_of(*paths, **live).url


@pytest.fixture
def aside():
    """Calls a function in another thread, where an event loop of its own can run beside Playwright's."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.fixture
def record(tmp_path, aside):
    """Plays games into a trace file. Returns its path and the traces."""

    def play(rules, town="reveal", mafia="bluff", seeds=range(3), backends=(), name="games.jsonl"):
        players = [control(player) if isinstance(player, str) else player for player in (town, mafia)]
        traces = list(map(trace_of, aside(episodes, [between(rules, s, *players) for s in seeds], backends)))
        append_traces(tmp_path / name, traces)
        return tmp_path / name, traces

    return play
