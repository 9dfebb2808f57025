"""Finding a game, sharing it, and keeping its secrets, at both widths, served and exported."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from playwright.sync_api import expect

from mafia_workflow import play
from mafia_workflow.rules import preset
from mafia_workflow.viewer.library import Library
from mafia_workflow.viewer.page import write_page
from mafia_workflow.workflow.traces.trace import append_traces, game_id
from tests.support import ROOT, VARIANTS
from tests.training.in_process import Run

pytestmark = pytest.mark.slow

CLAIMS = VARIANTS["claims"]


@pytest.fixture(params=["served on a desktop", "exported on a phone"])
def show(request, page, serve, tmp_path):
    """Returns the address of a page for these paths."""
    page.set_viewport_size({"width": 390 if "phone" in request.param else 1440, "height": 900})

    def address(*paths):
        if "served" in request.param:
            return serve(*paths)
        write_page(Library(paths), out := tmp_path / f"page-{len(list(tmp_path.glob('page-*')))}.html")
        return out.as_uri()

    return address


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_link_names_the_game_its_moment_and_its_filters_in_a_file_that_has_changed(page, show, record, tmp_path):
    path, traces = record(CLAIMS, seeds=range(12))
    lost = [str(trace["seed"]) for trace in traces if trace["outcome"] == "mafia"]
    page.goto(show(path))
    page.select_option("#winner", "mafia")
    page.click("#next-game")
    expect(page.locator("#seed")).to_have_value(lost[1])
    for step in (2, 3):
        page.click("#forward")
        expect(page.locator("#position")).to_contain_text(f"Step {step} of")
    link = "#" + page.url.partition("#")[2]
    longer, _ = record(CLAIMS, "random", "random", name="longer.jsonl")
    record(CLAIMS, seeds=[50, 51, 52, *range(12)], name="longer.jsonl")
    page.goto(show(longer) + link)
    expect(page.locator("#seed")).to_have_value(lost[1])
    expect(page.locator("#winner")).to_have_value("mafia")
    expect(page.locator("#position")).to_contain_text("Step 3 of")
    page.goto(show(record(CLAIMS, seeds=[99], name="other.jsonl")[0]) + link)
    expect(page.locator("#boards")).to_contain_text("not among these")
    page.click("text=Show the games here")
    expect(page.locator("#seed")).to_have_value("99")


def test_back_returns_to_the_last_view_and_a_search_jumps_to_its_match(page, show, record):
    path, traces = record(CLAIMS, "random", "bluff")
    page.goto(show(path))
    page.click("#forward")
    page.click("#next-game")
    expect(page.locator("#seed")).to_have_value("1")
    page.go_back()
    expect(page.locator("#seed")).to_have_value("0")
    expect(page.locator("#position")).to_contain_text("Step 2 of")
    speech = next(event["text"] for event in traces[0]["events"] if event.get("text"))
    page.fill("#text", speech.upper())
    page.keyboard.press("Enter")
    expect(page.locator(".is-now.is-found")).to_contain_text(speech)
    page.go_back()
    expect(page.locator("#text")).to_have_value("")


def test_no_key_click_or_other_file_shows_the_hidden_roles(page, show, record, tmp_path):
    (tmp_path / "b").mkdir()
    paths = record(preset("werewolf7"))[0], record(preset("aiwolf5"), name="b/games.jsonl")[0]
    page.goto(show(*paths))
    expect(page.locator("#dataset option")).to_have_text(
        [re.compile(f"^{tmp_path.name}/games"), re.compile("^b/games")]
    )
    page.select_option("#perspective", label="Public")
    page.focus("#perspective")
    for key in ("ArrowDown", "ArrowUp", "Home", "PageUp", "a", "ArrowLeft", "ArrowRight"):
        page.keyboard.press(key)
        expect(page.locator("#perspective")).to_have_value("-")
    expect(page.locator("#position")).to_contain_text("Step 2 of")
    for perspective in ("George", "-", "George"):
        page.click("[data-seat=George]")
        expect(page.locator("#perspective")).to_have_value(perspective)
    page.select_option("#dataset", "1-0")
    expect(page.locator(".seat .role")).to_have_text(["?"] * 5)
    expect(page.locator("#perspective")).to_have_value("-")


def test_a_game_is_compared_only_with_other_games_on_its_seed_and_rules(page, show, record):
    path, _ = record(CLAIMS, "random", "random")
    record(CLAIMS, "random", "bluff")
    record(CLAIMS, "random", "babble")
    record(preset(players=7), "random", "assassin")
    page.goto(show(path))
    names = [f"games.jsonl: random against {mafia}" for mafia in ("bluff", "babble")]
    expect(page.locator("#rival option")).to_have_text(["Nothing", *names])
    page.select_option("#rival", label=names[1])
    page.click("#next-game")
    expect(page.locator("#seed")).to_have_value("1")
    expect(page.locator(".title").last).to_have_text(names[1])
    assert fits(page)


def test_games_that_first_differ_at_night_are_marked_there_or_said_to_differ_in_secret(page, show, aside, tmp_path):
    def checking(place):
        return lambda view: view.legal_actions[place if view.request.ask == "check" else 0]

    paths = [tmp_path / f"{place}.jsonl" for place in range(2)]
    for place, path in enumerate(paths):
        (trace,) = aside(partial(play, roles={"detective": checking(place)}, out=path))
    number, check = next((n, each) for n, each in enumerate(trace["decisions"]) if each["ask"] == "check")
    page.goto(show(*paths))
    page.select_option("#rival", index=1)
    page.click("text=Go to it")
    expect(page.locator(".is-now", has=page.locator(".differs"))).to_contain_text(["You checked"] * 2)
    expect(page.locator(".inspector").last).to_contain_text(f"#{number} {check['player']}: check")
    expect(page.locator(".inspector").last).to_contain_text(game_id(paths[1].read_bytes()))
    for perspective, words, marks in (("-", "differed in secret", 0), (check["player"], "First differing move", 2)):
        page.select_option("#perspective", perspective)
        expect(page.locator("#difference")).to_contain_text(words)
        expect(page.locator(".differs")).to_have_count(marks)
    assert fits(page)


def test_a_comparisons_notice_goes_with_it_and_the_arrow_keys_work_after_a_menu(page, show, record):
    path, _ = record(CLAIMS, "random", "random")
    record(CLAIMS, "random", "bluff", seeds=[0])
    page.goto(show(path))
    page.focus("#rival")
    page.select_option("#rival", index=1)
    expect(page.locator("#difference")).to_contain_text("First differing")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#position")).to_contain_text("Step 2 of")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#seed")).to_have_value("1")
    expect(page.locator("#difference")).to_be_empty()


def test_a_draft_that_won_the_floor_and_was_never_spoken_stays_secret(page, show, aside, tmp_path):
    def drafting(words):
        def move(view):
            if view.request.ask == "interrupt":
                return view.legal_actions[-1]._replace(text="Let me speak.")
            is_first = view.request.ask == "floor" and view.player == view.alive[0] and view.events[-1].kind == "day"
            return view.legal_actions[-1]._replace(text=words) if is_first else view.legal_actions[0]

        return move

    paths = [tmp_path / f"{words}.jsonl" for words in ("apples", "pears")]
    for path in paths:
        player = drafting(f"My unspoken {path.stem}")
        aside(partial(play, town=player, mafia=player, overrides=["rules.discussion=open_floor"], out=path))
    page.goto(f"{show(*paths)}#step=999")
    page.select_option("#rival", index=1)
    expect(page.locator("#difference")).to_contain_text("My unspoken apples")
    page.select_option("#perspective", "-")
    expect(page.locator("#difference")).to_contain_text("differed in secret")
    assert "unspoken" not in page.locator("#replay").inner_text()


def test_a_seed_is_found_in_any_dataset_or_said_to_be_missing(page, show, record):
    path, _ = record(CLAIMS, "random", "random")
    record(CLAIMS, "random", "bluff", seeds=[77])
    page.goto(show(path))
    expect(page.locator("#seed")).to_have_value("0")
    for seed, where, words in (
        ("77", ".title", "random against bluff"),
        ("78", "#notices", "No game here has seed 78"),
    ):
        page.fill("#seed", seed)
        page.keyboard.press("Enter")
        expect(page.locator(where)).to_contain_text(words)


def test_the_speech_that_turned_the_table_on_the_mafia_is_marked_apart_from_larger_changes(
    page, serve, record, tmp_path
):
    _, (trace,) = record(preset(overpower=False), "babble", "babble", seeds=[0])
    mafia = next(seat["name"] for seat in trace["seats"] if seat["role"] == "mafia")
    speeches = [(at, event["player"]) for at, event in enumerate(trace["events"]) if event["kind"] == "speech"]
    listener = next(name for _, name in speeches[3:5] if name != mafia)
    other = next(seat["name"] for seat in trace["seats"] if seat["name"] not in (mafia, listener))
    first = speeches[0][0]
    trace["beliefs"] = [
        {"player": listener, "at": first + n, "suspects": {mafia: share, other: 1 - share}}
        for n, share in enumerate([0.9, 0.5, 0.2, 0.3])
    ]
    append_traces(path := tmp_path / "believed.jsonl", [trace])
    page.goto(f"{serve(path)}#step={first + 3}")
    away = [f"▼ {points} points away from the Mafia" for points in (40, 30)]
    expect(page.locator(".tag.moved")).to_have_text([*away, "▲ 10 points toward the Mafia"])


def test_a_search_finds_only_what_the_perspective_can_read(page, show, aside, tmp_path):
    def plotter(view):
        return view.legal_actions[0]._replace(text="the secret plan" if view.request.ask == "talk" else "")

    (trace,) = aside(partial(play, mafia=plotter, preset="werewolf7", out=tmp_path / "games.jsonl"))
    wolf = next(seat["name"] for seat in trace["seats"] if seat["role"] == "werewolf")
    url = show(tmp_path / "games.jsonl")
    for seat, words in ((wolf, "the secret plan"), ("-", "only where this perspective can read it")):
        page.goto(f"{url}#text=secret&seat={seat}")
        expect(page.locator("#boards")).to_contain_text(words)


def test_beliefs_and_lies_are_shown_only_to_a_perspective_that_may_know_them(page, show, record, tmp_path):
    _, (trace,) = record(CLAIMS, "random", "bluff", seeds=[0])
    at, lie = next((at, event) for at, event in enumerate(trace["events"]) if event.get("text"))
    dead = next(event["target"] for event in trace["events"] if event["kind"] == "death")
    listener, *others = (seat["name"] for seat in trace["seats"] if seat["name"] not in (dead, lie["player"]))
    trace["beliefs"] = [
        {"player": listener, "at": at + after, "suspects": {lie["player"]: share, others[0]: 1 - share}}
        for after, share in enumerate([0.75, 0.25])
    ]
    append_traces(path := tmp_path / "believed.jsonl", [trace])
    page.goto(f"{show(path)}#step={at}")
    expect(page.locator(".is-now .tag")).to_have_text(["✕ false", "▼ 50 points away from the Mafia"])
    expect(page.locator(".suspicion tr", has_text=f"◆ {lie['player']}").locator(".belief")).to_have_text(["75", "25"])
    assert fits(page)
    for seat, tags, cells in (
        (listener, [f"→ 50 points toward {others[0]}"], 4),
        (lie["player"], ["✕ false"], 0),
        (others[0], [], 0),
        ("-", [], 0),
    ):
        page.select_option("#perspective", seat)
        expect(page.locator(".is-now .tag")).to_have_text(tags)
        expect(page.locator(".belief")).to_have_count(cells)


@pytest.fixture(scope="module")
def runs(tiny, tmp_path_factory):
    settings = ["evaluation.games=12", "evaluation.opponents=[bluff]", "workflow_args.delegate=coordinated"]
    settings += ["workflow_args.labels=relative", "beliefs.when=vote", "algorithm.total_steps=1"]
    folder = tmp_path_factory.mktemp("runs")
    with ThreadPoolExecutor(1) as pool:
        return [
            pool.submit(Run(tiny(), folder / f"rank{r}", *settings, f"lora.rank={r}").train).result() for r in (4, 8)
        ]


def test_a_report_has_step_0_the_controls_intervals_the_measures_and_other_runs(page, show, runs):
    page.goto(show(*(run.path for run in runs)))
    summary = runs[0].summary
    expect(page.locator(".canvas .value").first).to_have_text(f"{summary['before']:.1%}")
    control = summary["controls"][0]
    expect(page.locator(".legend").first).to_contain_text(f"({control['low']:.1%} to {control['high']:.1%})")
    expect(page.locator(".band")).to_have_count(2)
    (worst,) = summary["evaluations"][-1]["worst"]
    name = worst["opponent"].replace("auxiliary", "random")
    for words in (f"{name} (lowest here)", "a truly reported Mafia", "Beliefs before each day"):
        expect(page.locator("#report")).to_contain_text(words)
    assert fits(page)
    page.get_by_label("Report").select_option(label="All runs together")
    expect(page.locator(".legend").first).to_have_text("rank4rank8")
    expect(page.locator("#report")).to_contain_text("The probes’ verdicts")
    expect(page.locator("#report")).to_contain_text("lora.rank")
    assert fits(page)


def test_a_prompt_with_relative_labels_has_a_key_to_the_names(page, show, runs):
    decision = next(each for each in runs[0].games[0]["decisions"] if each["call"])
    page.goto(f"{show(runs[0].path)}#page=replay&step={decision['at']}&seat={decision['player']}")
    expect(page.locator(".key")).to_contain_text("P1 = {} · P2 = {}".format(*decision["call"]["labels"]))


def test_a_finished_runs_page_follows_it_when_it_goes_on_and_drops_a_warning_that_is_fixed(
    page, serve, aside, tiny, tmp_path
):
    aside(Run(tiny(), tmp_path, "algorithm.total_steps=1").train)
    page.goto(serve(tmp_path))
    expect(page.locator(".figures")).to_contain_text("1 of 1steps, finished")
    for name, damage, words in (
        ("games.jsonl", b'{"format":"mafia-trace"', "cut short"),
        ("metrics.jsonl", b"?\n", "not a JSON"),
    ):
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(whole + damage)
        expect(page.locator("#notices")).to_contain_text(words)
        (tmp_path / name).write_bytes(whole)
        expect(page.locator("#notices")).to_be_empty()
    aside(Run(tiny(), tmp_path, "algorithm.total_steps=2").train)
    expect(page.locator(".figures")).to_contain_text("2 of 2steps, finished")


def test_a_run_of_the_first_release_is_still_drawn(page, serve):
    page.goto(serve(ROOT / "tests/fixtures/v1/run"))
    page.get_by_role("link", name="Seed").first.click()
    expect(page.locator("#rival option")).not_to_have_count(0)
    last = json.loads((ROOT / "tests/fixtures/v1/run/games.jsonl").read_text().splitlines()[-1])
    expect(page.locator("#seed")).to_have_value(str(last["seed"]))
