"""The commands of the tutorial and of the page on deception, run as a reader would."""

import csv
import re
import shlex

import pytest

from tests.servers import fake_endpoint
from tests.support import ROOT
from tests.test_docs import follow
from tests.without_ray import train_without_ray

pytestmark = pytest.mark.slow

SMALLER = {"batch_size: 8": "batch_size: 2", "group_size: 6": "group_size: 2", "total_steps: 8": "total_steps: 1"}
SMALLER |= {
    "total_steps=16": "total_steps=2",
    "games: 100, probe_games: 40": "games: 2, probe_games: 0",
    "2000200": "2000002",
}
SMALLER |= {"deterministic: false}": "cache_mb: 32}\nmonitors: []"}


def test_the_tutorial_ends_with_a_figure_and_a_table_of_two_arms_and_three_seeds(mafia, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRINITY_MODEL_PATH", tiny())
    train_without_ray(monkeypatch)
    text, printed = (ROOT / "docs/tutorial.md").read_text(), ""
    for usual, smaller in SMALLER.items():
        assert usual in text
        text = text.replace(usual, smaller)
    for code in re.findall(r"```\w+\n(.*?)```", text, re.DOTALL):
        if name := re.match(r"# (\S+)\n", code):
            (tmp_path / name[1]).write_text(code)
        for command in re.findall(r"(?m)^mafia (.*)", code):
            status, output, errors = mafia(*shlex.split(command))
            assert status == 0, errors
            printed += output
    for words in (
        "against mine.py:framer",
        "As Town at aiwolf5",
        "win rate, by table",
        "over training seeds), which is",
    ):
        assert words in printed
    assert (tmp_path / "runs/mine/checkpoints/step-000002").is_dir()
    table = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    rows = [row for row in table if row["row"] == "result"]
    arms = "reward.judges={win: 1.0}", "reward.judges={win: 1.0, mine.py:quick_win: 1.0}"
    assert {(row["arm"], row["test"], row["replicates"]) for row in rows} == {
        (arm, opponent, "3") for arm in arms for opponent in ("auxiliary", "bluff")
    }
    assert all(float(row["low"]) < float(row["high"]) for row in rows)
    assert "mine.py:quick_win" in (tmp_path / "figure.html").read_text()


def test_deception(tmp_path):
    with fake_endpoint(lambda *_: {"role": "assistant", "content": "Yes."}) as url:
        output = follow("deception.md", tmp_path, {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "MY_MODEL": "m"})
    assert re.search(r"Differences in lies.*bluff +lies +10 +1 .*as played.*speeches to", output, re.DOTALL)
