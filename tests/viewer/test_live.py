"""A live game in real Chromium, at both widths."""

import re
import threading

import pytest
from playwright.sync_api import expect

from mafia_workflow import read_traces
from mafia_workflow.engines.transformers.engine import TransformersEngine

# Day first, so that the person's seat always gets its turns.
DAY_FIRST = ["rules.first_phase=day", "rules.overpower=false", "rules.max_days=1"]


@pytest.fixture(params=[390, 1440], autouse=True)
def _width(request, page):
    page.set_viewport_size({"width": request.param, "height": 900})


def start(page, url, **choices):
    page.goto(url)
    for name, value in choices.items():
        page.select_option(f"#live-{name}", value)
    page.click("text=Start a game")


def test_a_double_click_is_one_move_and_neither_start_nor_a_reload_loses_anything(page, serve):
    start(page, serve(overrides=DAY_FIRST), mafia="bluff", seat="town")
    moves = []
    page.on("request", lambda request: "live/move" in request.url and moves.append(request))
    first = page.locator(".turn").get_attribute("data-turn")
    page.locator(".turn button").dblclick(delay=120)
    expect(page.locator(f".turn:not([data-turn='{first}']) button")).to_be_enabled()
    turn = page.locator(".turn").get_attribute("data-turn")
    page.fill("#speech", "Half a thought")
    with page.expect_event("dialog") as question:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.click("text=Start a game")
    assert "End it" in question.value.message
    page.reload()
    expect(page.locator(f"[data-turn='{turn}'] #speech")).to_have_value("Half a thought")
    expect(page.locator("#live-mafia")).to_have_value("bluff")
    assert len(moves) == 1


def test_a_finished_game_shows_its_roles_and_can_be_saved_replayed_or_played_again(page, serve, tmp_path):
    start(page, serve(overrides=[*DAY_FIRST, "rules.discussion_rounds=0", "rules.runoff=false"]), seat="mafia")
    page.locator(".turn button").first.click()
    expect(page.locator(".ending")).to_contain_text(re.compile(r"The game is over.*: Detective"))
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    (trace,) = read_traces(download.value.path())
    page.locator(".ending").get_by_role("button", name="Replay").click()
    expect(page.locator("#seed")).to_have_value(str(trace["seed"]))
    page.go_back()
    page.click("text=Play again")
    expect(page.locator(".turn")).to_be_visible()


def test_a_model_is_shown_thinking_and_its_failure_is_a_message(page, serve, tiny, monkeypatch):
    may_fail = threading.Event()

    def fail(*_):
        may_fail.wait(60)
        raise FloatingPointError

    monkeypatch.setattr(TransformersEngine, "_advance", fail)
    url = serve(overrides=[*DAY_FIRST, "local.cache_mb=32"], players=[f"hf:{tiny()}"])
    start(page, url, town=f"hf:{tiny()}")
    expect(page.locator("#live-turn")).to_contain_text(re.compile(r"\w+ is thinking"))
    expect(page.locator(".seat", has_text="thinking")).to_have_count(1)
    may_fail.set()
    expect(page.locator(".ending")).to_contain_text("FloatingPointError")
    expect(page.get_by_text("Play again")).to_be_visible()
