"""What a run stored by f1cfa88 means today. It played `mini` by that release's rules."""

import pytest

from mafia_workflow import conversations, load_config, play, read_traces, replay_trace
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.player_names import PlayerName
from tests.training.in_process import Run

RELEASE = "f1cfa88"


@pytest.mark.parametrize("player", ["run:run", "hf:export"])
def test_it_plays_by_the_rules_and_prompts_that_trained_it(stored, player):
    game = next(read_traces(stored / "games.jsonl"))
    (again,) = play(town=player, mafia="run:run@0", seeds=game["seed"], overrides=["local.cache_mb=32"])
    assert again["rules"] == game["rules"] | {"speaking_order": "announced"}
    assert next(conversations(again))[1] == next(conversations(game))[1]
    assert replay_trace(game).outcome == game["outcome"]


@pytest.mark.parametrize("file", ["mine.yaml", "run/config.yaml"])
def test_it_trains_further_and_is_probed(stored, tiny, file):
    run = Run(tiny(), stored.parent / "unused")
    run.path, run.plan = stored, Plan.of(load_config(file, ["algorithm.total_steps=3"]))
    assert [line["step"] for line in run.train().metrics] == [1, 2, 3]
    assert all(game["rules"]["reveal_roles"] for game in run.games)
    assert run.plan.players.mixes == ({PlayerName("auxiliary"): 0.5, PlayerName("random"): 0.5},)
    assert run.summary["probes"]["worst"][0]["before"] is not None, "Its step 0 can still be probed."


def test_it_is_exported_and_probed(stored, mafia, report):
    assert mafia("export", "model", "run", "--out", "again")[0] == 0
    probes = report("probe", "--player", "run:run", "--seeds", "50:51", "local.cache_mb=32")
    assert probes["baseline"] == "run:run@0" and probes["rules"]["speaking_order"] == "announced"
