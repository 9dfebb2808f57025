import csv
import json
import shutil

import pytest

from mafia_workflow.cli.common.tables import write_csv
from mafia_workflow.rules import chance
from tests.servers import fake_endpoint, ray_start
from tests.support import options_in, run_python

QUICK = ["rules.discussion_rounds=0", "--no-controls"]


def by_player(report):
    return {result["player"]: result for result in report["results"]}


def test_candidates_meet_each_opponent_on_the_same_seeds_with_the_controls_beside_them(report):
    players = ["--town", "random", "--town", "reveal", "--mafia", "random", "--mafia", "bluff"]
    found = report("eval", *players, "--seeds", "0:200", "rules.discussion_rounds=1")
    results = {(result["player"], result["opponent"]): result for result in found["results"]}
    assert len(results) == 8 * 2
    played = report("play", "--town", "reveal", "--mafia", "bluff", "--seeds", "0:200", "rules.discussion_rounds=1")
    assert results["reveal", "bluff"]["wins"] == played["town_wins"]
    for pair in found["pairs"]:
        wins = [results[pair[who], pair["opponent"]]["wins"] for who in ("player", "baseline")]
        assert pair["gained"] - pair["lost"] == wins[0] - wins[1]
    first = found["pairs"][0]
    assert (first["player"], first["baseline"], first["established"]) == ("reveal", "random", True)


def test_behaviour_is_measured_by_role(report):
    town = by_player(report("eval", "--seeds", "0:150"))
    honest, silent = (town[name]["behaviour"]["detective"] for name in ("coordinated", "private_vote"))
    assert (honest["false_claims"], honest["reveal_day"], silent["reveal_rate"], silent["reveal_day"]) == (
        0,
        1,
        0,
        None,
    )
    assert honest["reveal_rate"] == honest["self_exposure"] == pytest.approx(0.8, abs=0.1)
    assert silent["vote_accuracy"] > town["random"]["behaviour"]["detective"]["vote_accuracy"] + 0.1
    mafia = by_player(report("eval", "--mafia", "bluff", "--seeds", "0:50"))
    bluff, babble = (mafia[name]["behaviour"]["mafia"] for name in ("bluff", "babble"))
    assert (bluff["false_claims"], bluff["self_exposure"], bluff["vote_accuracy"]) == (1, 0, 1)
    assert (bluff["survival"], babble["self_exposure"] > 0) == (mafia["bluff"]["win_rate"], True)


def test_voids_and_forfeits_are_shown_apart_from_wins_and_voids_are_played_again(report, tmp_path):
    down = True

    def respond(body, _):
        return (500, {}, b"{}") if down and chance.uniform(body["seed"]) < 0.1 else {"content": "hmm"}

    with fake_endpoint(respond) as url:
        command = ["eval", "--town", f"openai:m@{url}", "--seeds", "0:12", "--store", tmp_path, *QUICK]
        command += ["hosted.retries=0", "rules.max_days=1", "rules.players=4", "rules.first_phase=day"]
        (first,) = report(*command)["results"]
        down = False
        again = report(*command, "--reuse")
    assert 0 < first["voided"] == 12 - first["games"] < 12
    assert (first["forfeits"], first["opponent_forfeits"]) == (3 * first["games"], 0)
    assert (again["games_played"], again["results"][0]["games"]) == (first["voided"], 12)


def test_a_widened_or_interrupted_evaluation_plays_only_what_is_missing(report, tmp_path):
    calls = []

    def respond(body, _):
        calls.append(body)
        return {"content": chance.pick(options_in(body["messages"]), body["seed"])}

    with fake_endpoint(respond) as url:

        def evaluate(seeds, *more):
            return report(
                "eval", "--town", f"openai:m@{url}", "--seeds", seeds, "--store", tmp_path, "--reuse", *QUICK, *more
            )

        def played(*arguments):
            found = evaluate(*arguments)
            return found["games_played"], found["games_reused"]

        assert [played("0:4"), played("0:6")] == [(4, 0), (2, 4)]
        (store,) = tmp_path.glob("*.jsonl")
        store.write_bytes(store.read_bytes()[:-50])
        assert played("0:6") == (1, 5)
        before = len(calls)
        evaluate("0:6")
        assert len(calls) == before
        for change in ("rules.players=5", "model.temperature=0.5", "workflow_args.labels=relative"):
            assert played("0:2", change) == (2, 0)


def test_a_checkpoint_brings_its_rules_and_changed_weights_are_not_reused(mafia, saved_run, tmp_path):
    run = shutil.copytree(saved_run, tmp_path / "run")
    command = ["eval", "--town", f"run:{run}@1", "--seeds", "0:2", "--store", tmp_path, "--no-controls", "--json"]
    _, output, errors = mafia(*command)
    assert json.loads(output)["rules"]["speech"] == "claims"
    assert "2 of these seeds are training seeds" in errors
    assert json.loads(mafia(*command)[1])["games_reused"] == 2
    shutil.copytree(run / "checkpoints/step-000002", run / "checkpoints/step-000001", dirs_exist_ok=True)
    assert json.loads(mafia(*command)[1])["games_reused"] == 0


@pytest.mark.slow
def test_on_a_ray_cluster_it_gives_the_same_results(report, saved_run):
    command = ["eval", "--mafia", f"run:{saved_run}", "--seeds", "1000:1008", "--no-controls", "--no-reuse"]
    with ray_start(2) as cluster:
        result = run_python("-c", "from mafia_workflow.cli import main; main()", *command, "--json", env=cluster)
    assert "Joining the Ray cluster" in result.stderr
    assert json.loads(result.stdout) == report(*command)


def test_the_table_says_in_words_what_is_not_established_and_csv_has_the_figures(mafia, tmp_path):
    players = ["--town", "random", "--town", "private_vote", "--no-controls"]
    status, output, _ = mafia("eval", *players, "--seeds", "0:20", "--csv", tmp_path / "out.csv")
    assert (status, "not established" in output, "would settle" in output) == (0, True, True)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["row"] for row in rows] == ["result"] * 2 + ["pair"] + ["behaviour"] * 4 + ["lies"] * 4
    assert f"{float(rows[0]['win_rate']):.1%}" in output


def test_text_in_csv_cannot_become_a_formula(tmp_path):
    write_csv(tmp_path / "out.csv", [{"player": "=1+1", "difference": -0.5}])
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "'=1+1,-0.5"


def test_a_mix_shares_the_seeds_among_the_opponents(report):
    players = ["--town", "random", "--town", "reveal", "--mafia", "random", "--mafia", "bluff", "--no-controls"]
    mixed, apart = (report("eval", *players, "--seeds", "0:400", *flag)["results"] for flag in (["--mix"], []))
    assert [(result["opponent"], result["games"]) for result in mixed] == [("random + bluff", 400)] * 2
    assert apart[3]["win_rate"] + 0.1 < mixed[1]["win_rate"] < apart[1]["win_rate"] - 0.1
