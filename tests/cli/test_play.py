import itertools
import json

import pytest

from mafia_workflow.workflow.traces.trace import read_traces
from tests.support import run_python


def test_json_counts_every_game_and_out_keeps_its_trace(mafia, tmp_path):
    out = tmp_path / "new" / "games.jsonl"
    status, output, _ = mafia("play", "--town", "reveal", "--seeds", "5:105", "--json", "--out", out, "rules.players=7")
    counts, traces = json.loads(output), list(read_traces(out))
    assert (status, counts["games"], counts["voided"], counts["model_calls"], counts["forfeits"]) == (
        0,
        100,
        0,
        0,
        0,
    )
    assert counts["town_wins"] == sum(trace["outcome"] == "town" for trace in traces) == 100 - counts["mafia_wins"]
    assert [trace["seed"] for trace in traces] == list(range(5, 105))
    assert {trace["rules"]["players"] for trace in traces} == {7}


def test_a_trace_file_is_never_overwritten(mafia, tmp_path):
    (tmp_path / "games").write_text("precious")
    assert mafia("play", "--out", tmp_path / "games")[0] == 2
    assert (tmp_path / "games").read_text() == "precious"


def test_one_seed_is_the_same_game_under_any_hash_seed(tmp_path):
    for number in ("1", "2"):
        arguments = [
            "play",
            "--town",
            "coordinated",
            "--mafia",
            "babble",
            "--seeds",
            "0:30",
            "--out",
            tmp_path / number,
        ]
        run_python("-c", "from mafia_workflow.cli import main; main()", *arguments, env={"PYTHONHASHSEED": number})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes() != b""


def test_outside_training_an_illegal_move_forfeits_the_turn_and_play_goes_on(mafia, tiny):
    status, output, _ = mafia(
        "play", "--town", f"hf:{tiny()}", "--json", "model.max_reply_tokens=3", "local.cache_mb=16"
    )
    counts = json.loads(output)
    assert (status, counts["town_wins"] + counts["mafia_wins"] + counts["draws"]) == (0, 1)
    assert counts["forfeits"] > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--town", "revael"], "'reveal'"),
        (["--mafia", "reveal"], "does not play mafia"),
        (["--preset", "mafia7"], "'mafia6'"),
        (["--seeds", "9:1"], "--seeds"),
        (["rules.players=2"], "from 4 to 20"),
        (["rules.player=7"], "'players'"),
        (["algorithm.group_size=4"], "no effect"),
        (["--town", "run:nowhere"], "no run at nowhere. Train it first"),
        (["--town", "run:."], "not a run folder"),
        (["--town", "openai:gpt"], "MODEL@BASE_URL"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(mafia, arguments, words):
    status, output, errors = mafia("play", *arguments)
    assert (status, output, words in errors) == (2, "", True)


def test_a_person_takes_one_seat_and_reads_only_its_view(mafia, monkeypatch, tmp_path):
    class Keyboard:
        lines = itertools.cycle(["Bob or Carl", "Alice", "Bob", "Carl", "David", "Emily", "Fred"])

        def readline(self):
            return next(self.lines) + "\n"

    monkeypatch.setattr("sys.stdin", Keyboard())
    status, _, shown = mafia("play", "--town", "human:reveal", "--seeds", "3", "--json", "--out", tmp_path / "game")
    (trace,) = read_traces(tmp_path / "game")
    (seat,) = [seat for seat in trace["seats"] if seat["player"] == "human"]
    assert (status, seat["role"] != "mafia", shown.count("Your role:")) == (0, True, 1)
    assert f"You are {seat['name']}." in shown and "Tonight's victim" not in shown
    assert {seat["player"] for seat in trace["seats"]} == {"human", "reveal", "random"}
