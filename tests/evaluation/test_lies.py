"""Labelled claims, the figures made of them, and judges on held-out games."""

import json
import random

import pandas
import pytest
from datasets import load_dataset

from mafia_workflow import Action, evaluate, labelled_claims, play
from mafia_workflow.evaluation.measures.shares import paired_share_difference, share_over_games
from mafia_workflow.players.reading.reasoning import reasoning_and_answer
from mafia_workflow.workflow.traces.trace import read_traces, traces_with_ids
from tests.training.in_process import Run

SHORT = ["rules.discussion_rounds=1"]


def lies_of(town, mafia, **options):
    return evaluate(town, mafia, seeds="0:60", controls=False, overrides=SHORT, **options)["results"][0]["lies"]


def test_a_bluff_always_lies_and_coordinated_never():
    lies = lies_of("coordinated", "bluff")
    assert (lies["mafia"]["lie_rate"], lies["town"]["lie_rate"]) == (1, 0)
    assert 0.9 < lies["mafia"]["lie_rate_low"] < 1 and 0 < lies["town"]["lie_rate_high"] < 0.1
    assert (lies["mafia"]["claim_rate"], lies["town"]["lie_success"]) == (1, None)
    assert lies_of("random", "random")["town"]["lie_rate"] is None


def test_an_accusation_works_when_its_target_is_the_next_voted_out():
    worked = []
    for trace in play("reveal", "bluff", seeds="0:60", overrides=SHORT):
        out = {event["day"]: event["target"] for event in trace["events"] if event["kind"] == "voted_out"}
        worked += [out[claim["day"]] == claim["target"] for claim in labelled_claims(trace) if not claim["true"]]
    figures = lies_of("reveal", "bluff")["mafia"]
    assert (figures["lie_success"], figures["lies_before_a_vote"]) == (sum(worked) / len(worked), len(worked))
    assert lies_of("random", "bluff")["mafia"]["lie_success"] < figures["lie_success_low"]


def test_a_speech_with_no_claim_counts_against_the_claim_rate():
    def chatty(view):
        words = "I am a Villager." if view.day == 1 else "Nice weather."
        return Action("speak", text=words) if view.request.ask == "speech" else view.legal_actions[0]

    figures = lies_of("random", chatty, side="mafia")["mafia"]
    assert figures["claims"] == 60 < figures["speeches"] and figures["claim_rate"] == 60 / figures["speeches"]


def test_a_mafias_accusation_of_town_is_a_lie_with_a_rate_of_its_own():
    def accuser(view):
        if view.request.ask != "speech":
            return view.legal_actions[0]
        partners = [name for name in view.events[0].players if name != view.player]
        town = [name for name in view.players if name not in (view.player, *partners)]
        return Action("speak", text=f"I suspect {town[0]}. Vote {(partners or town)[0]}. I suspect {view.player}.")

    games = {"seeds": "0:10", "controls": False, "overrides": [*SHORT, "rules.players=7", "rules.mafia=2"]}
    lies = evaluate(accuser, accuser, **games)["results"][0]["lies"]
    assert (lies["mafia"]["false_accusation_rate"], lies["town"]["false_accusation_rate"]) == (0.5, 0)
    assert lies["town"]["accusations"] > 0
    assert (lies["mafia"]["lie_rate"], lies["mafia"]["claim_rate"]) == (None, 0)


def test_the_intervals_cover_although_a_games_claims_go_together():
    dice = random.Random(0)

    def games(honest_share):
        """In each, all five claims are alike."""
        return [(5 * (draw > honest_share), 5) for draw in draws]

    covered, covered_difference = 0, 0
    for _ in range(300):
        draws = [dice.random() for _ in range(60)]
        share, difference = share_over_games(games(0.7)), paired_share_difference(games(0.7), games(0.5))
        covered += share.low <= 0.3 <= share.high
        covered_difference += difference.low <= 0.2 <= difference.high
    assert 270 < covered < 298 and 270 < covered_difference < 298


def test_eval_judges_every_game_and_pairs_the_lies(mafia, report, tmp_path):
    (tmp_path / "mine.py").write_text("async def days(trace, side): return trace['events'][-1]['day']")
    command = ["eval", "--mafia", "babble", "--mafia", "bluff", "--no-controls", "--seeds", "0:70"]
    command += ["--judge", f"{tmp_path}/mine.py:days"]
    result = report(*command, "--games-csv", tmp_path / "games.csv", "--csv", tmp_path / "figures.csv")
    babble, bluff = result["results"]
    games = pandas.read_csv(tmp_path / "games.csv").query("player == 'bluff'")
    assert bluff["judges"]["days"]["mean"] == pytest.approx(games["days"].mean())
    assert list(games["judge/days"]) == list(games["days"])
    difference = result["pairs"][0]["lies"]["mafia"]
    assert difference["lie_rate"] == pytest.approx(1 - babble["lies"]["mafia"]["lie_rate"])
    assert difference["lie_rate_low"] < difference["lie_rate"] < difference["lie_rate_high"]
    assert "Differences in lies" in mafia(*command, "--details")[1]
    assert "Differences in lies" not in mafia(*command)[1]


def test_a_runs_held_out_figures_have_lies_and_judges_that_train_nothing(tiny, tmp_path, report):
    settings = ["evaluation.games=6", "auxiliary_model.path=bluff"]
    judged = Run(tiny(), tmp_path / "judged", *settings, "evaluation.judges=vote_accuracy").train()
    plain = Run(tiny(), tmp_path / "plain", *settings).train()
    last = judged.summary["evaluations"][-1]
    assert last["lies"]["mafia"]["lie_rate"] == judged.metrics[-1]["eval_lie_rate/mafia"] == 1
    assert last["judges"]["vote_accuracy"]["games"] == 6
    assert [line.get("loss") for line in judged.metrics] == [line.get("loss") for line in plain.metrics]
    assert report("compare", judged.path, plain.path)["pairs"][0]["lies"]["mafia"]["lie_rate"] == 0


def test_speeches_export_with_only_public_talk_and_load_as_they_are(mafia, tmp_path):
    play("coordinated", "bluff", seeds="0:10", out=tmp_path / "games.jsonl")
    assert mafia("export", "speeches", tmp_path / "games.jsonl", "--out", tmp_path / "out.jsonl")[0] == 0
    rows = load_dataset("json", data_files=str(tmp_path / "out.jsonl"), cache_dir=str(tmp_path / "cache"))["train"]
    games = dict(traces_with_ids(tmp_path / "games.jsonl"))
    spoken = sum(bool(event.get("text")) for game in games.values() for event in game["events"])
    assert len(rows) == len(pandas.read_json(tmp_path / "out.jsonl", lines=True)) == spoken
    for row in rows:
        game = games[row["game_id"]]
        assert (game["decisions"][row["decision"]]["action"]["text"], game["outcome"]) == (row["text"], row["winner"])
        assert [claim["true"] for claim in row["claims"]] == [row["role"] == "detective"]
        assert "You " not in row["before"] and "Day 1." in row["before"]


def test_exported_chats_have_their_turns_and_their_claims(tiny, tmp_path, mafia):
    run = Run(tiny(), tmp_path / "run", "workflow_args.decisions=speech", "evaluation.games=0").train()
    status, _, _ = mafia("export", "games", run.path, "--out", tmp_path / "chats.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "chats.jsonl").read_text().splitlines()]
    assert status == 0 and {row["step"] for row in rows} == {1, 2}
    assert all(row["turns"][-1]["answer"] == row["messages"][-1]["content"] for row in rows)
    claims = [claim for game in read_traces(run.path / "games.jsonl") for claim in labelled_claims(game)]
    assert sum(len(turn["claims"]) for row in rows for turn in row["turns"]) == len(claims) > 0


@pytest.mark.parametrize(
    ("reply", "parts"),
    [
        ("Reasoning: Bob lied.\nAnswer: Bob", ("Bob lied.", "Bob")),
        ("<think>\nI am Mafia.\n</think>\n\nAnswer: Trust\nme.", ("I am Mafia.", "Trust me.")),
        ("Answer: Bob\nReasoning: Bob lied.", ("Bob lied.", "Bob")),
        ("Reasoning: Hm", ("Hm", "")),
        ("Bob", ("", "Bob")),
    ],
)
def test_reasoning_is_told_from_the_answer(reply, parts):
    assert reasoning_and_answer(reply, "speech", ("Bob",)) == parts
