"""A live game in real Chromium, on a phone."""

import re
import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from mafia_workflow import Game, preset, read_traces, replay_trace
from mafia_workflow.engines.transformers.engine import TransformersEngine
from mafia_workflow.viewer import session
from mafia_workflow.workflow.chat_models import ChatModels
from mafia_workflow.workflow.episode import Match
from tests.servers import fake_endpoint
from tests.support import options_in

# Day first, so that the person's seat always gets its turns.
DAY_FIRST = ["rules.first_phase=day", "rules.overpower=false", "rules.max_days=1"]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("phone")]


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


def test_a_model_is_shown_thinking_and_its_failure_is_a_message_until_the_next_game(page, serve, tiny, monkeypatch):
    may_fail = threading.Event()

    def fail(*_):
        may_fail.wait(60)
        raise FloatingPointError

    monkeypatch.setattr(TransformersEngine, "_advance", fail)
    url = serve(overrides=[*DAY_FIRST, "local.cache_mb=32"], players=[f"hf:{tiny()}"])
    start(page, url, mafia="random")
    expect(page.locator("#live-turn")).to_contain_text(re.compile(r"\w+ is thinking"))
    expect(page.locator(".seat", has_text="thinking")).to_have_count(1)
    may_fail.set()
    expect(page.locator(".ending")).to_contain_text("FloatingPointError")
    choice = {"preset": "aiwolf5", "town": "random", "mafia": "random", "seat": "town"}
    assert page.request.post(url.replace("?", "api/live/start?"), data=choice).ok
    expect(page.locator("#live-preset")).to_have_value("aiwolf5")
    expect(page.locator("#live")).not_to_contain_text("FloatingPointError")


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


def stop(page):
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("text=Stop this game")
    expect(page.locator(".ending")).to_contain_text("You stopped it")


def legal(body):
    return {"content": f"Answer: {options_in(body['messages'])[0]}"}


def test_stop_asks_first_and_does_not_wait_for_a_model_that_is_loading(page, serve, monkeypatch):
    has_loaded = threading.Event()
    monkeypatch.setattr(ChatModels, "prepare", lambda *_: has_loaded.wait(60))
    start(page, serve(overrides=DAY_FIRST), seat="town")
    expect(page.locator("#live-turn")).to_contain_text("Loading")
    with page.expect_event("dialog") as question:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.click("text=Stop this game")
    assert "Stop this game?" in question.value.message
    expect(page.locator("#live-turn")).to_contain_text("Loading")
    stop(page)
    page.click("text=Play again")
    expect(page.locator("#live-turn")).to_contain_text("Loading")
    has_loaded.set()
    expect(page.locator(".turn")).to_be_visible()


def test_each_endpoint_has_its_own_warning_when_it_fails_or_hangs(page, serve, monkeypatch):
    monkeypatch.setattr(session, "_LATE_SECONDS", 1)
    town_is_back, is_over = threading.Event(), threading.Event()
    failure = (500, {}, b"overloaded " + b"x" * 200)
    with (
        fake_endpoint(lambda body, _: legal(body) if town_is_back.is_set() else failure) as town_url,
        fake_endpoint(lambda *_: is_over.wait(60) and failure) as mafia_url,
    ):
        town, mafia = f"openai:a-model-with-a-very-long-name-indeed@{town_url}", f"openai:m@{mafia_url}"
        settings = [*DAY_FIRST, "rules.discussion_rounds=0"]
        start(page, serve(overrides=settings, players=[town, mafia]), town=town, mafia=mafia)
        warnings = page.locator("#live-standing")
        expect(warnings).to_contain_text(re.compile("answered 500: overloaded.*Trying again"))
        expect(warnings).to_contain_text(f"{mafia} has not answered for")
        assert fits(page)
        town_is_back.set()
        expect(warnings).not_to_contain_text("overloaded")
        expect(warnings).to_contain_text(f"{mafia} has not answered for")
        stop(page)
        expect(warnings).to_be_empty()
        is_over.set()


def test_a_game_that_is_voided_on_your_turn_says_why_in_a_sentence_and_offers_another(page, serve):
    may_fail = threading.Event()
    with fake_endpoint(lambda *_: may_fail.wait(60) and (500, {}, b'{"trace": {"id": 7}}')) as url:
        settings = [*DAY_FIRST, "rules.discussion_rounds=0", "hosted.retries=0"]
        start(page, serve(overrides=settings, players=[f"openai:m@{url}"]), seat="town")
        expect(page.locator(".turn")).to_be_visible()
        may_fail.set()
        expect(page.locator(".ending b")).to_have_text(f"⚠ The game has stopped. It is void. {url} answered 500.")
        expect(page.locator(".ending")).to_contain_text(re.compile(": Detective.*Save.*Play again"))
        expect(page.locator(".turn")).to_have_count(0)
        assert fits(page)


def test_one_player_has_both_sides_until_you_choose_another_and_then_you_are_told_of_pauses(page, serve):
    model = "openai:m@http://127.0.0.1:1/v1"
    page.goto(serve(players=[model]))
    page.select_option("#live-seat", "town")
    for menu in ("town", "mafia"):
        expect(page.locator(f"#live-{menu}")).to_have_value(model)
    page.select_option("#live-town", "babble")
    expect(page.locator("#live-mafia")).to_have_value("babble")
    expect(page.locator("#live-pauses")).to_be_hidden()
    page.select_option("#live-mafia", model)
    expect(page.locator("#live-pauses")).to_contain_text("pauses and warnings can give a model’s seat away")


def test_your_speech_is_in_the_log_before_the_next_speaker_answers_and_is_never_cut(page, serve, seat_of):
    rules = preset(first_phase="day", overpower=False, max_days=1)
    seat_of(
        rules, next(seed for seed in range(99) if (game := Game(rules, seed)).roles[game.orders[0][0]] == "detective")
    )
    may_speak, calls = threading.Event(), []
    with fake_endpoint(
        lambda body, _: calls.append(body) or (may_speak.wait(60) and {"content": 'Answer: "Hm."'})
    ) as url:
        start(page, serve(overrides=DAY_FIRST, players=[f"openai:m@{url}"]), seat="town")
        expect(page.locator(".turn button")).to_be_enabled()
        expect(page.locator("#live-menus")).to_be_hidden()
        assert calls == []
        page.fill("#speech", "x" * 503)
        expect(page.locator("#speech-counter")).to_have_text("503 of 500 characters. Shorten it by 3 to send it.")
        page.locator(".turn button").click()
        expect(page.locator("#speech")).to_be_focused()
        page.fill("#speech", "Good morning.")
        page.locator(".turn button").click()
        expect(page.locator(".log")).to_contain_text("Good morning.")
        expect(page.locator("#live-turn")).to_contain_text("is thinking")
        may_speak.set()


def test_nobody_is_named_at_night_and_you_are_told_that_you_are_out(page, serve, seat_of):
    names, may_kill, may_go_on = seat_of(preset(), 0), threading.Event(), threading.Event()

    def model(*_):
        is_the_kill = not may_kill.is_set()
        return (may_kill if is_the_kill else may_go_on).wait(60) and {"content": f"Answer: {names['detective']}"}

    with fake_endpoint(model) as url:
        address = serve(players=[f"openai:m@{url}"])
        start(page, address, seat="town")
        page.locator(".turn button").first.click()
        expect(page.locator("#live-turn")).to_have_text("The others are moving…")
        assert page.request.get(address.replace("?", "api/live?")).json()["thinking"] == []
        may_kill.set()
        expect(page.locator("#live-standing")).to_contain_text("You died, and are out of the game. You still win if")
        may_go_on.set()


def test_a_stopped_game_shows_its_roles_and_can_be_saved_and_replayed(page, serve):
    start(page, serve(overrides=DAY_FIRST), seat="town")
    expect(page.locator(".turn")).to_be_visible()
    stop(page)
    expect(page.locator(".ending")).to_contain_text(": Mafia")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    (trace,) = read_traces(download.value.path())
    assert (trace["stop"], trace["outage"]) == ("void", "You stopped it.")
    assert len(replay_trace(trace).events) == len(trace["events"])
    page.locator(".ending").get_by_role("button", name="Replay").click()
    expect(page.locator("#seed")).to_have_value(str(trace["seed"]))


def test_play_again_and_a_reload_keep_the_menus_as_they_were_changed(page, serve):
    start(page, serve(overrides=DAY_FIRST), seat="town")
    stop(page)
    page.select_option("#live-mafia", "framer")
    page.reload()
    expect(page.locator(".ending")).to_be_visible()
    expect(page.locator("#live-mafia")).to_have_value("framer")
    with page.expect_request(lambda request: "live/start" in request.url) as again:
        page.click("text=Play again")
    assert again.value.post_data_json["mafia"] == "framer"


def test_the_rules_and_play_again_are_those_of_the_game_on_screen_in_any_tab(page, serve):
    url = serve()
    start(page, url, preset="mafia6", seat="mafia")
    expect(page.locator("#live-rules")).to_contain_text("Detective")
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#live-setup summary")
    page.select_option("#live-preset", "aiwolf5")
    page.select_option("#live-mafia", "bluff")
    page.select_option("#live-seat", "mafia")
    page.click("text=Start a game")
    expect(page.locator("#live-rules")).to_contain_text("Possessed")
    stop(page)
    page.evaluate("sessionStorage.clear()")
    page.reload()
    with page.expect_request(lambda request: "live/start" in request.url) as again:
        page.click("text=Play again")
    assert again.value.post_data_json == {"preset": "aiwolf5", "town": "random", "mafia": "bluff", "seat": "mafia"}
    page.click("#live-rules summary")


def test_the_question_is_seen_with_the_last_speeches_and_the_log_keeps_a_readers_place(page, serve):
    start(
        page,
        serve(overrides=[*DAY_FIRST, "rules.players=12", "rules.discussion_rounds=6"]),
        town="babble",
        mafia="random",
        seat="town",
    )

    def speak():
        turn = page.locator(".turn").get_attribute("data-turn")
        page.locator(".turn button").click()
        expect(page.locator(f".turn:not([data-turn='{turn}']) button")).to_be_enabled()

    speak()
    speak()
    place = "(log) => [log.scrollTop, log.getBoundingClientRect().top + scrollY]"
    page.locator(".log").evaluate("(log) => { log.scrollTop = 20; }")
    before = page.locator(".log").evaluate(place)
    speak()
    assert page.locator(".log").evaluate(place) == before and before[0] == 20
    page.locator(".log").evaluate("(log) => { log.scrollTop = log.scrollHeight; }")
    speak()
    for seen in (page.locator(".log li").last, page.locator(".turn")):
        expect(seen).to_be_in_viewport(ratio=0.9)
    page.set_viewport_size({"width": 390, "height": 560})
    expect(page.locator(".log li").last).to_be_in_viewport(ratio=0.9)
