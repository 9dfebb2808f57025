"""A run's report in real Chromium, at both widths: who played, when, and what can be saved."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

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

pytestmark = pytest.mark.usefixtures("both_widths")


@pytest.fixture(scope="module")
def stopped(tiny, tmp_path_factory):
    """A run with a warm start of 2 steps, which is stopped after step 3 of 5."""
    settings = ["warm_start={control: coordinated, steps: 2}", "algorithm.total_steps=3", "evaluation.games=6"]
    settings += ["auxiliary_model.path=bluff", "algorithm.entropy_coefficient=0.1", "algorithm.group_size=8"]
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
    expect(reward.locator(".shaded")).to_have_count(1)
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
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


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
