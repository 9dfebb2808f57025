"""A run's report in real Chromium, on a phone: who played, when, and what can be saved."""

import csv
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from statistics import fmean
from xml.etree import ElementTree

import pytest
import yaml
from filelock import FileLock
from playwright.sync_api import expect

from mafia_workflow.viewer import page as pages
from mafia_workflow.viewer.library import Library
from mafia_workflow.workflow.traces.trace import append_traces
from tests.training.in_process import Run

CLASHING_LABELS = """() => [...document.querySelectorAll('.canvas svg')].filter((chart) => {
  const texts = [...chart.querySelectorAll('text:not(.value)')];
  const boxes = texts.map((each) => each.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  const values = texts.filter((each) => each.getAttribute('text-anchor') === 'end').map((each) => each.textContent);
  const frame = chart.getBoundingClientRect();
  return new Set(values).size < values.length
    || boxes.some((a, n) => a.left < frame.left || a.right > frame.right || boxes.slice(0, n).some((b) => meet(a, b)));
}).map((chart) => chart.getAttribute('aria-label'))"""

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("phone")]


@pytest.fixture(scope="module")
def stopped(tiny, tmp_path_factory):
    """A run with a warm start of 2 steps, which is stopped after step 3 of 5."""
    settings = ["warm_start={control: coordinated, steps: 2}", "algorithm.total_steps=3", "evaluation.games=6"]
    settings += ["auxiliary_model.path=bluff", "algorithm.entropy_coefficient=0.1", "algorithm.group_size=4"]
    settings += ["workflow_args.decisions=[vote, speech]"]
    run = Run(tiny(), tmp_path_factory.mktemp("stopped"), *settings)
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        pool.submit(run.train, lambda step: 1 / (step - 4)).result()
    return run


def figure(page, title):
    return page.locator("figure").filter(has=page.locator("figcaption", has_text=title)).first


def saved(page, chart, kind):
    with page.expect_download() as download:
        chart.get_by_role("button", name=kind).click()
    return download.value.path().read_text()


def test_a_warm_start_is_shaded_and_its_games_are_the_teachers(page, serve, stopped):
    page.goto(serve(stopped.path))
    reward = figure(page, "Training reward")
    expect(reward.locator(".canvas .shaded")).to_have_count(1)
    expect(reward.locator(".legend")).to_contain_text("warm start: the model copies the script coordinated")
    rows = list(csv.DictReader(saved(page, reward, "CSV").splitlines()))
    assert [(row["series"], int(row["step"]), float(row["value"])) for row in rows] == [
        ("each step", 3, stopped.metrics[2]["reward"]),
        ("mean of 10 steps", 3, stopped.metrics[2]["reward"]),
        *(("the script coordinated, not the model", line["step"], line["reward"]) for line in stopped.metrics[:2]),
    ]
    page.goto(f"{page.url.partition('#')[0]}#page=replay&dataset=0-1")
    expect(page.locator(".title")).to_contain_text("played by the script coordinated, not the model")
    expect(page.locator(".inspector")).to_contain_text("the script coordinated, for the model to copy")


def test_the_headline_has_its_step_and_the_report_has_lies_and_each_term(page, serve, stopped):
    page.goto(serve(stopped.path))
    expect(page.locator(".figures")).to_contain_text("held-out wins, at step 2 of 5")
    expect(page.locator(".verdict-line")).to_contain_text("at step 2 of 5")
    expect(page.locator(".panel", has_text="Lies, with 95%")).to_contain_text("100.0%")
    expect(figure(page, "Held-out lie rate")).to_be_visible()
    expect(figure(page, "Loss").locator(".legend")).to_contain_text("imitation")
    drawing = ElementTree.fromstring(saved(page, figure(page, "Held-out win rate"), "SVG"))
    assert drawing.tag == "{http://www.w3.org/2000/svg}svg" and "random control" in "".join(drawing.itertext())
    assert f"{stopped.path.name}: 6 held-out games at each step, as Town against bluff" in "".join(drawing.itertext())
    expect(figure(page, "Training reward").locator(".counts")).to_contain_text("training games, as Town against bluff")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def silent(stopped, tmp_path):
    """That run, as if its model had begun by accusing the Mafia and had ended by saying nothing."""
    folder = shutil.copytree(stopped.path, tmp_path / "run")
    games = stopped.games
    for game in games:
        mafia = next(seat["name"] for seat in game["seats"] if seat["role"] == "mafia")
        text = f"Vote for {mafia}" if game["context"]["step"] == 0 else ""
        for decision in game["decisions"]:
            if decision["ask"] == "speech":
                decision["action"] = {"verb": "speak", "text": text}
    (folder / "games.jsonl").unlink()
    (folder / "report.jsonl").unlink()
    append_traces(folder / "games.jsonl", games)
    results = json.loads((folder / "held_out.json").read_text())
    results["evaluations"][-1]["lies"]["town"] |= {"speeches": 0, "claim_rate": None, "lie_rate": None}
    (folder / "held_out.json").write_text(json.dumps(results))
    return folder


def test_a_run_that_was_not_probed_shows_its_side_its_opponent_and_its_silence(page, silent, monkeypatch):
    monkeypatch.setattr(pages, "_NEWEST_BYTES", 1)
    pages.write_run_report(silent)
    page.goto((silent / "report.html").as_uri())
    for words in ("Trained as Town, against bluff.", "Not probed", "The trained Town stays silent"):
        expect(page.locator(".headline")).to_contain_text(words)
    expect(page.locator("tr", has_text="never spoke").first).to_contain_text("step 2Town")
    expect(page.locator("[data-speeches='villager after'] li")).to_have_text(["100.0%says nothing"])
    expect(page.locator("[data-speeches='villager before'] li")).to_have_text(["100.0%Vote for [Mafia]"])
    page.click("[data-speeches='villager before'] a")
    expect(page.locator(".title")).to_contain_text("held out, step 0")
    expect(page.locator(".seat.acting .role")).to_have_text("Villager")
    expect(page.locator("#position")).to_contain_text("in this sample")


def test_the_probes_verdict_stands_beside_the_gain(page, serve, silent):
    result = {"side": "town", "probe": "mimic", "label": "Against its mimic", "before": 0.5, "after": 0.25}
    result |= {"gain": -0.25, "gain_low": -0.4, "gain_high": -0.1, "established": True, "games": 200}
    probes = {"verdict": "It wins by a tell.", "warnings": ["tell"], "results": [result]}
    summary = json.loads((silent / "held_out.json").read_text()) | {"probes": probes}
    (silent / "summary.json").write_text(json.dumps(summary))
    page.goto(serve(silent))
    expect(page.locator(".headline .probes")).to_have_text("⚠ Probes: It wins by a tell.")
    expect(page.locator("tr", has_text="Against its mimic")).to_contain_text("50.0%25.0%−25.0")
    expect(page.locator("#provenance")).to_contain_text("mafia-workflow")
    (silent / "probe.json").write_text(json.dumps({"format": "mafia-probe", "version": 1} | probes))
    page.goto(serve(silent / "probe.json"))
    expect(page.locator("#report")).to_contain_text("It wins by a tell.")


def test_a_sweeps_folder_opens_on_its_arms_curves_with_their_bands(page, serve, stopped, tmp_path):
    for rank, seed in product((4, 16), (1, 2)):
        folder = shutil.copytree(stopped.path, tmp_path / f"{rank}-{seed}")
        settings = yaml.safe_load((folder / "config.yaml").read_text())
        settings["lora"]["rank"] = rank
        (folder / "config.yaml").write_text(yaml.safe_dump(settings | {"seed": seed}))
    page.goto(serve(tmp_path))
    curves = figure(page, "Held-out win rate as Town, by arm")
    expect(curves.locator(".legend span")).to_have_text(["lora.rank=16 (2 seeds)", "lora.rank=4 (2 seeds)"])
    expect(curves.locator(".canvas .edge")).to_have_count(4)
    expect(curves.locator(".counts")).to_contain_text("the wider of two: over training seeds, and over games")
    rows = list(csv.DictReader(saved(page, curves, "CSV").splitlines()))
    assert len(rows) == 4 and all(float(row["low"]) < float(row["high"]) for row in rows)
    assert "6 held-out games" in rows[0]["counts"] and rows[0]["source"] == "All runs together"
    page.click("text=Give the arms short names")
    page.get_by_role("textbox", name="lora.rank=16").fill("large")
    page.keyboard.press("Enter")
    page.reload()
    expect(curves.locator(".legend span")).to_have_text(["large (2 seeds)", "lora.rank=4 (2 seeds)"])


def test_a_run_that_joins_a_sweep_is_in_the_menus_and_replay_opens_the_chosen_run(page, serve, stopped, tmp_path):
    shutil.copytree(stopped.path, tmp_path / "sweep/early")
    page.goto(serve(tmp_path / "sweep"))
    expect(page.locator("#report-chooser option")).to_have_count(2)
    page.click("nav >> text=Replay")
    expect(page.locator(".title")).to_contain_text("early:")
    shutil.copytree(stopped.path, tmp_path / "late").rename(tmp_path / "sweep/late")
    page.click("nav >> text=Report")
    page.select_option("#report-chooser", label="late")
    page.click("nav >> text=Replay")
    expect(page.locator(".title")).to_contain_text("late:")


def test_shared_figures_say_which_settings_differ_and_hide_their_values(page, stopped, tmp_path):
    for name, judges in {"a": {"win": 1}, "b": {"win": 1, "secret.py:judge": 1}}.items():
        folder = shutil.copytree(stopped.path, tmp_path / "sweep" / name)
        settings = yaml.safe_load((folder / "config.yaml").read_text())
        settings["reward"]["judges"] = judges
        (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    pages.write_page(Library([tmp_path / "sweep"]), tmp_path / "shared.html", metrics_only=True)
    page.goto((tmp_path / "shared.html").as_uri())
    expect(page.locator(".panel", has_text="Settings that differ")).to_contain_text("reward.judgesnot shown")
    assert "secret.py" not in (tmp_path / "shared.html").read_text()


def test_an_old_address_gets_a_sentence(page, serve):
    page.goto(f"{serve()}0")
    expect(page.locator("body > p")).to_contain_text("needs its token, which is new at each start")


@pytest.fixture(scope="module")
def self_play(tiny, tmp_path_factory):
    """A sweep of two training seeds, with their probes."""
    folder = tmp_path_factory.mktemp("self_play")
    settings = ["workflow_args.preset=mini", "workflow_args.trainable_target=both", "evaluation.games=6"]
    settings += ["workflow_args.decisions=[vote, speech]", "opponents.mix={self: 1, 'mimic:self': 1, skeptic: 1}"]
    settings += ["partners.mix={self: 1, trusting: 1}", "evaluation.probe_games=6", "evaluation.controls=[random]"]
    settings += ["algorithm.batch_size=8", "algorithm.group_size=2", "evaluation.temperature=0"]
    with ThreadPoolExecutor(1) as pool:
        return [pool.submit(Run(tiny(), folder / f"seed-{n}", *settings, f"seed={n}").train).result() for n in (0, 1)]


def test_the_page_leads_with_the_worst_case_and_opens_a_game_that_was_lost_there(page, serve, self_play):
    run = self_play[0]
    page.goto(serve(run.path))
    worst = run.summary["probes"]["worst"][0]
    lead = page.locator(".headline p").first
    expect(lead).to_contain_text(f"As Town, it does worst a{worst['label'][1:].replace('`', '')}")
    expect(page.locator(".glossary")).to_contain_text("Its mimic is the model itself")
    lead.get_by_role("link").click()
    expect(page.locator(".title")).to_contain_text(f"probes, as town · {worst['probe']},")
    page.keyboard.press("End")
    expect(page.locator(".log li").last).not_to_contain_text("Town wins")
    page.go_back()
    page.locator("tr", has_text="Against its mimic").first.get_by_role("link").first.click()
    page.keyboard.press("End")
    expect(page.locator(".inspector")).to_contain_text("This seat is a mimic")
    expect(page.locator(".inspector")).to_contain_text("at temperature 1. This seat played at 0")


def test_games_are_filtered_by_step_opponent_and_partner(page, serve, self_play):
    run = self_play[0]
    contexts = [game["context"] for game in run.games if game["context"]["phase"] == "train"]
    wanted = next(context for context in contexts if "partner" in context)
    page.goto(f"{serve(run.path)}#page=replay&dataset=seed-0: training")
    for menu, key in {"trained": "step", "opponent": "opponent", "partner": "partner"}.items():
        page.select_option(f"#{menu}", str(wanted[key]))
        contexts = [context for context in contexts if context.get(key) == wanted[key]]
        expect(page.locator("#position")).to_have_text(re.compile(f"game \\d+ of {len(contexts)}$"))
    expect(page.locator(".title")).to_contain_text(f"against {wanted['opponent']}, with trusting")


@pytest.mark.parametrize("side", ["town", "mafia"])
def test_self_play_has_a_curve_and_controls_for_each_side(page, serve, self_play, side):
    page.goto(serve(self_play[0].path.parent))
    rows = list(csv.DictReader(saved(page, figure(page, f"Training wins as {side.title()}"), "CSV").splitlines()))
    assert float(rows[0]["value"]) == pytest.approx(fmean(run.metrics[0][f"side_win_rate/{side}"] for run in self_play))
    page.select_option("#report-chooser", label="seed-0")
    curve = figure(page, f"Held-out win rate as {side.title()}, with")
    expect(curve.locator(".counts")).to_contain_text(f"6 held-out games at each step, as {side.title()} against")
    expect(curve.locator(".legend span")).to_have_count(2)
    lies = page.locator(".panel", has_text="Speeches and lies").filter(has_text=f"as {side.title()} against")
    expect(lies).to_contain_text("The lie rate is the share of claims that are false")
    controls = lies.locator("tr", has_text="random (control)")
    expect(controls.filter(has_text="its opponent")).to_contain_text("Mafia" if side == "town" else "Town")


def test_the_page_waits_for_a_run_and_tells_training_from_stopped(page, serve, stopped, tmp_path):
    folder = tmp_path / "soon"
    page.goto(serve(folder))
    expect(page.locator(".waiting")).to_contain_text("does not exist yet")
    with FileLock(folder / ".lock"):
        expect(page.locator(".waiting")).to_contain_text("loading its models")
        shutil.copytree(stopped.path, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".lock"))
        expect(page.locator(".figures")).to_contain_text("3 of 5steps, still training")
        expect(page.locator(".stopped")).to_have_count(0)
    expect(page.locator(".stopped")).to_contain_text("stopped before its end")


def add_steps(folder, steps):
    """With values that differ only in a late digit, or are very large."""
    with (folder / "metrics.jsonl").open("a") as file:
        for step in steps:
            line = {"version": 1, "step": step, "games": 1, "listening_loss": 1.0 + 1e-5 * (step % 7)}
            file.write(json.dumps(line | {"grad_norm": 1234567.0 * step}) + "\n")


def test_axis_labels_neither_overlap_nor_repeat(page, serve, stopped, tmp_path):
    add_steps(shutil.copytree(stopped.path, tmp_path / "run"), range(100_000, 100_009))
    page.goto(serve(tmp_path / "run"))
    expect(figure(page, "Listening loss").locator(".canvas svg")).to_be_visible()
    assert page.evaluate(CLASHING_LABELS) == []


def test_an_update_keeps_the_readers_place(page, serve, stopped, tmp_path):
    folder = shutil.copytree(stopped.path, tmp_path / "run")
    page.goto(serve(folder))
    page.click("#settings summary")
    page.evaluate("document.querySelectorAll('.scroll').forEach((each) => { each.scrollLeft = 30; })")
    place = (
        "[scrollY, document.activeElement.tagName, [...document.querySelectorAll('.scroll')].map((e) => e.scrollLeft)]"
    )
    before = page.evaluate(place)
    with (folder / "metrics.jsonl").open("a") as file:
        file.write(json.dumps(stopped.metrics[-1] | {"step": 4}) + "\n")
    expect(page.locator(".figures")).to_contain_text("4 of 5")
    assert page.evaluate(place) == before and before[0] > 0
