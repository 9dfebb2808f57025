"""The viewer in real Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from mafia_workflow.rules import preset
from mafia_workflow.viewer.library import Library
from mafia_workflow.viewer.page import write_page
from mafia_workflow.workflow.specs import PlayerSpec
from tests.support import VARIANTS, FakeChatModel, fake_player, first_option
from tests.training.in_process import Run

pytestmark = pytest.mark.slow

ENDINGS = {"town": "Town wins", "mafia": "win.", "draw": "draw"}
MARKUP = """</script><img src=x onerror="document.title='hacked'"> <b>&amp;</b> {{script}}"""
OVERLAPS = """() => {
  const boxes = [...document.querySelectorAll('.seat, .middle, .caption, .sky')].map((e) => e.getBoundingClientRect());
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  return boxes.some((a, n) => boxes.slice(0, n).some((b) => meet(a, b)))
    || document.documentElement.scrollWidth > innerWidth;
}"""


def known_roles(page):
    return [text for text in page.locator(".seat .role").all_inner_texts() if text != "?"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_preset_and_style_can_be_stepped_to_its_end(page, serve, record, variant):
    path, (trace, *_) = record(VARIANTS[variant], town="babble")
    page.goto(serve(path))
    expect(page.locator(".seat")).to_have_count(len(trace["seats"]))
    events = [event for event in trace["events"] if event["kind"] != "role"]
    first_vote = next(at for at, event in enumerate(events) if event["kind"] == "ballots")
    for at in range(first_vote + 1):
        page.keyboard.press("ArrowRight")
        expect(page.locator(".log li")).to_have_count(at + 1)
        if events[at]["kind"] in ("night", "day"):
            expect(page.locator(".phase")).to_contain_text(events[at]["kind"].title())
    ballots = events[first_vote]["ballots"]
    assert page.locator(".arrow").count() == sum(voter != target for voter, target in ballots)
    assert sum(map(int, page.locator(".votes").all_inner_texts())) == len(ballots)
    page.keyboard.press("End")
    expect(page.locator(".middle.result")).to_contain_text(ENDINGS[trace["outcome"]])
    assert page.locator(".gone").count() == sum(e["kind"] in ("death", "voted_out", "shot") for e in events)


def test_a_perspective_shows_only_what_it_knew_and_the_address_keeps_it(page, serve, record):
    path, traces = record(VARIANTS["werewolf7"])
    wolf = next(seat["name"] for seat in traces[1]["seats"] if seat["role"] == "werewolf")
    page.goto(serve(path) + "#dataset=0-0&game=1&step=25")
    expect(page.locator("#seed")).to_have_value("1")
    assert len(known_roles(page)) == 7 and page.locator(".verdict").count() > 0
    page.select_option("#perspective", label="Public")
    expect(page.locator(".tag")).to_have_count(0)
    assert (known_roles(page), page.locator(".verdict, .decision").count()) == ([], 0)
    page.click(f"[data-seat={wolf}]")
    page.reload()
    expect(page.locator("#perspective")).to_have_value(wolf)
    assert known_roles(page) == ["◆ Werewolf"] * 2
    assert "You checked" not in page.locator("#boards").inner_text()


def test_two_policies_are_compared_on_one_seed_from_their_first_differing_move(page, serve, record):
    path, _ = record(VARIANTS["claims"], "random", "random")
    record(VARIANTS["claims"], "random", "bluff")
    page.goto(serve(path))
    page.select_option("#rival", label="games.jsonl: random against bluff")
    expect(page.locator("#difference")).to_contain_text(re.compile(r"silence, against \w+: “I checked"))
    page.click("text=Go to it")
    expect(page.locator(".is-now .differs")).to_have_count(2)


def test_play_carries_on_into_the_next_game_that_matches_the_filters(page, serve, record):
    path, traces = record(VARIANTS["claims"], seeds=range(20))
    won = [str(trace["seed"]) for trace in traces if trace["outcome"] == "town"]
    page.goto(serve(path))
    page.select_option("#winner", "town")
    expect(page.locator("#position")).to_contain_text(f"game 1 of {len(won)}")
    page.keyboard.press("Tab")
    page.select_option("#speed", "16")
    page.click("#play")
    expect(page.locator("#seed")).to_have_value(won[1])


@pytest.mark.parametrize("served", [True, False], ids=["served", "one file"])
def test_markup_in_a_speech_appears_as_typed_and_can_be_searched_for(page, serve, record, tmp_path, served):
    def says_markup(view):
        return view.legal_actions[0]._replace(text=MARKUP if view.open_ended else "")

    path, _ = record(preset(overpower=False), PlayerSpec.of_object(says_markup), seeds=[0])
    path.write_bytes(path.read_bytes() + path.read_bytes()[:-99])
    write_page(Library([path]), tmp_path / "page.html")
    page.goto((serve(path) if served else (tmp_path / "page.html").as_uri()) + "#step=999")
    expect(page.locator(".log q", has_text="onerror").first).to_have_text(MARKUP)
    expect(page.locator("#notices")).to_contain_text("cut short")
    assert (page.title(), page.locator("img").count()) == ("mafia-workflow", 0)
    for text, words in (("no such words", "No game matches"), ("</SCRIPT><img", "onerror")):
        page.fill("#text", text)
        page.keyboard.press("Enter")
        expect(page.locator("#boards")).to_contain_text(words)


@pytest.mark.parametrize("players", [6, 15, 20])
def test_nothing_overlaps_on_a_phone_or_a_desktop(page, serve, record, players):
    spec = fake_player()
    backend = FakeChatModel(
        lambda q: f'Answer: "{"word " * 90}"' if "speak" in q.messages[-1]["content"][-200:] else first_option(q)
    )
    rules = preset(players=players, discussion_rounds=1, overpower=False, max_days=1)
    url = serve(record(rules, spec, seeds=[0], backends={spec: backend})[0])
    for width in (390, 1440):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto("about:blank")
        page.goto(f"{url}#step={players + 8}")
        expect(page.locator(".middle q")).to_be_visible()
        assert not page.evaluate(OVERLAPS)


def test_a_runs_page_follows_it_as_it_trains_and_shows_what_was_trained(page, serve, aside, tiny, tmp_path):
    settings = ["evaluation.games=6", "evaluation.probe_games=2", "algorithm.total_steps=3", "algorithm.group_size=8"]
    run = Run(tiny(), tmp_path, *settings)
    with pytest.raises(ZeroDivisionError):
        aside(run.train, lambda step: 1 / (step - 2))
    page.goto(serve(tmp_path))
    expect(page.locator(".figures")).to_contain_text("1 of 3steps, stopped")
    aside(run.train)
    expect(page.locator(".figures")).to_contain_text("steps, finished")
    expect(page.locator(".legend").first).to_contain_text("random control")
    assert page.locator(".canvas svg").count() >= 8
    games = [game for game in run.games if game["context"]["phase"] == "train"]
    place, game = next((place, game) for place, game in enumerate(games) if game["advantages"]["town"])
    vote = next(decision["at"] for decision in game["decisions"] if decision["call"])
    page.goto(f"{page.url.partition('#')[0]}#page=replay&dataset=0-1&game={place}&step={vote}")
    expect(page.locator(".credit").first).to_contain_text(f"{abs(game['advantages']['town']):.2f}")
    assert page.locator("details[open] .tokens mark").count() > 0 and page.locator("details[open] .meter").count() > 1
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".verdict-line")).to_contain_text(run.summary["verdict"])
    expect(page.locator(".probes")).to_contain_text(run.summary["probes"]["verdict"].replace("`", ""))


def test_evaluations_and_leagues_have_pages(page, mafia, aside, tmp_path):
    players = ["--player", "random", "--player", "reveal"]
    (tmp_path / "league.json").write_text(aside(mafia, "league", *players, "--seeds", "0:40", "--json")[1])
    aside(mafia, "eval", "--town", "reveal", "--seeds", "0:40", "--html", tmp_path / "eval.html")
    assert mafia("view", tmp_path / "league.json", "--out", tmp_path / "league.html")[0] == 0
    for name, words in (("eval", "reveal minus random"), ("league", "Ratings as Town")):
        page.goto((tmp_path / f"{name}.html").as_uri())
        expect(page.locator("#report")).to_contain_text(words)
    page.goto((tmp_path / "eval.html").as_uri())
    expect(page.locator("figure .counts")).to_contain_text("40 games for each player, as Town against")
    expect(page.locator("figure .value").first).to_have_text(re.compile(r"reveal: \d+\.\d%"))


def play_as_a_person(page, url, **choices):
    """Returns each answer that the browser got from the live routes."""
    responses = []
    page.on("response", lambda response: "/api/live" in response.url and responses.append(response))
    page.goto(url)
    for name, value in choices.items():
        page.select_option(f"#live-{name}", value)
    page.click("text=Start a game")
    while True:
        page.locator(".turn").or_(page.get_by_text("The game is over")).wait_for()
        if not (turn := page.evaluate("document.querySelector('.turn')?.dataset.turn")):
            return [response.json() for response in responses]
        if page.locator("#speech").count():
            page.fill("#speech", "I am <i>only</i> watching.")
        page.locator(".turn button").first.click()
        expect(page.locator(f"[data-turn='{turn}']")).to_have_count(0)


def test_a_person_plays_to_the_end_and_their_browser_gets_no_hidden_role(page, serve):
    # Several games, because a seat that dies on the first night is sent nothing but the end.
    url, checked = serve(overrides=["rules.players=9"]), 0
    for _ in range(8):
        *states, last = [
            state
            for state in play_as_a_person(page, url, preset="werewolf7", mafia="bluff", seat="town")
            if state.get("game")
        ]
        you, whole = last["you"], last["game"]
        seen = [
            {k: v for k, v in e.items() if k != "claims"} for e in whole["events"] if you in e.get("audience", [you])
        ]
        for state in (state for state in states if state["id"] == last["id"] and not state.get("over")):
            game = state.pop("game")
            events = [{k: v for k, v in event.items() if k != "claims"} for event in game["events"]]
            assert events == seen[: len(events)]
            # A poll may land in the others' turn to speak or vote. At night, nobody is named.
            phases = [event["kind"] for event in events if event["kind"] in ("night", "death", "day")]
            assert not state["thinking"] or phases[-1] != "night"
            assert set(state) == {"id", "choice", "you", "rules", "turn", "thinking", "troubles"}
            assert whole["seed"] not in json.dumps([state, game])
            assert game | {"events": []} == {
                "me": you,
                "cast": ["werewolf", "seer", "witch", "villager"],
                "seats": [{"name": s["name"]} for s in whole["seats"]],
                "events": [],
                "decisions": [],
            }
            assert not any("true" in claim for event in game["events"] for claim in event.get("claims", ()))
            checked += 1
        if checked > 3:
            break
        page.goto("about:blank")
    assert checked > 3 and len(known_roles(page)) == 9


def test_a_checkpoint_named_on_the_command_line_can_be_watched(page, serve, saved_run):
    page.goto(serve(overrides=["local.cache_mb=32"], players=[f"run:{saved_run}"]))
    page.select_option("#live-town", f"run:{saved_run}@2")
    page.click("text=Start a game")
    expect(page.locator(".decision .meter").first).to_be_visible()


def test_two_games_keep_to_one_day_and_phase_whoever_moved_in_secret(page, serve, record):
    rules = preset("werewolf7", discussion_rounds=1)
    seeds = range(40)
    (one, firsts), (other, seconds) = (
        record(rules, town, "random", seeds, name=f"{town}.jsonl") for town in ("skeptic", "random")
    )

    def second_night(trace):
        return sum(event["day"] == 2 and "audience" in event for event in trace["events"])

    seed = next(a["seed"] for a, b in zip(firsts, seconds, strict=True) if 0 < second_night(a) < second_night(b) - 1)
    page.goto(f"{serve(one, other)}#page=replay&seat=-")
    page.fill("#seed", str(seed))
    page.keyboard.press("Enter")
    page.select_option("#rival", index=1)
    expect(page.locator(".phase")).to_have_count(2)
    for step in range(1, 99):
        expect(page.locator("#position")).to_contain_text(f"Step {step} of")
        first, second = page.locator(".phase").all_inner_texts()
        assert first == second
        if first.endswith("Day 2"):
            break
        page.click("#forward")
    assert step < 98
