"""A live game in real Chromium, at both widths."""

import re
import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from mafia_workflow import Game, preset, read_traces
from mafia_workflow.engines.transformers.engine import TransformersEngine
from mafia_workflow.workflow.episode import Match
from tests.servers import fake_endpoint
from tests.support import options_in

# Day first, so that the person's seat always gets its turns.
DAY_FIRST = ["rules.first_phase=day", "rules.overpower=false", "rules.max_days=1"]

pytestmark = pytest.mark.usefixtures("both_widths")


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


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def seat_of(monkeypatch):
    """Gives the person a Detective's seat on a fixed seed, and returns that game."""

    def take(rules, seed):
        game = Game(rules, seed)
        name = next(name for name, role in game.roles.items() if role == "detective")
        monkeypatch.setattr(Match, "with_person", lambda match, _: replace(match, seed=seed, person=name))
        return {role: name for name, role in game.roles.items()}

    return take


@pytest.mark.parametrize(("role", "shown"), [("possessed", "not Werewolf"), ("werewolf", "◆ Werewolf")])
def test_a_seat_is_shown_the_names_of_its_own_game(page, serve, seat_of, role, shown):
    names = seat_of(preset("aiwolf5"), 0)
    start(page, serve(), preset="aiwolf5", seat="town")
    page.locator(".turn button", has_text=names[role]).click()
    expect(page.locator(f"[data-seat={names[role]}] .role")).to_have_text(shown)
    assert "Mafia" not in page.locator("#live").inner_text() and fits(page)


def test_save_gives_the_game_on_screen_after_another_page_has_started_one(page, serve):
    url = serve(overrides=[*DAY_FIRST, "rules.discussion_rounds=0", "rules.runoff=false"])
    start(page, url, seat="mafia")
    page.locator(".turn button").first.click()
    expect(page.locator(".ending")).to_be_visible()
    on_screen = page.locator(".ending p").inner_text()
    choice = {"preset": "aiwolf5", "town": "random", "mafia": "random", "seat": "none"}
    assert page.request.post(url.replace("?", "api/live/start?"), data=choice).ok
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    (trace,) = read_traces(download.value.path())
    assert " · ".join(f"{seat['name']}: {seat['role'].title()}" for seat in trace["seats"]) == on_screen


def test_a_failing_endpoint_is_named_at_once_and_the_game_can_be_stopped(page, serve):
    with fake_endpoint(lambda *_: (500, {}, b"overloaded " + b"x" * 200)) as url:
        player = f"openai:a-model-with-a-very-long-name-indeed@{url}"
        start(page, serve(players=[player]), mafia=player, seat="town")
        expect(page.locator("#live-standing")).to_contain_text(re.compile("answered 500: overloaded.*Trying again"))
        assert fits(page)
        page.click("text=Stop this game")
        expect(page.locator(".ending")).to_contain_text("You stopped it")
        expect(page.locator("#live-standing")).to_be_empty()


def test_a_game_that_is_voided_on_your_turn_says_why_and_offers_another(page, serve):
    may_fail = threading.Event()
    with fake_endpoint(lambda *_: may_fail.wait(60) and (500, {}, b"overloaded " + b"x" * 200)) as url:
        settings = [*DAY_FIRST, "rules.discussion_rounds=0", "hosted.retries=0"]
        start(page, serve(overrides=settings, players=[f"openai:m@{url}"]), mafia=f"openai:m@{url}", seat="town")
        expect(page.locator(".turn")).to_be_visible()
        may_fail.set()
        expect(page.locator(".ending")).to_contain_text(re.compile("void.*overloaded.*Play again"))
        expect(page.locator(".turn")).to_have_count(0)
        assert fits(page)


def test_thinking_ends_with_the_move_although_the_vote_waits_for_you(page, serve):
    may_answer = threading.Event()
    with fake_endpoint(lambda body, _: may_answer.wait(60) and {"content": options_in(body["messages"])[0]}) as url:
        settings = [*DAY_FIRST, "rules.discussion_rounds=0"]
        start(page, serve(overrides=settings, players=[f"openai:m@{url}"]), mafia=f"openai:m@{url}", seat="town")
        # All five, or the one that is still thinking would be known for the Mafia.
        expect(page.locator(".seat", has_text="thinking")).to_have_count(5)
        may_answer.set()
        expect(page.locator(".seat", has_text="thinking")).to_have_count(0)
        expect(page.locator(".turn")).to_be_visible()


def test_you_are_told_that_you_are_out(page, serve, seat_of):
    names, may_go_on = seat_of(preset(), 0), threading.Event()

    def mafia(body, _):
        is_the_first_night = "Day 1" not in str(body["messages"])
        return {"content": names["detective"]} if is_the_first_night or may_go_on.wait(60) else None

    with fake_endpoint(mafia) as url:
        start(page, serve(players=[f"openai:m@{url}"]), mafia=f"openai:m@{url}", seat="town")
        page.locator(".turn button").first.click()
        expect(page.locator("#live-standing")).to_contain_text("You died, and are out of the game. You still win if")
        may_go_on.set()
