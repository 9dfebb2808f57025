"""Which decisions the model makes in each role."""

import pytest

from mafia_workflow import BadInput, load_config
from mafia_workflow.config import dump_config
from mafia_workflow.exports.lineage import lineage_of
from mafia_workflow.workflow.player_names import PlayerName
from tests.training.in_process import Run

SILENT_VILLAGERS = "workflow_args.decisions={villager: [vote]}"


def test_a_role_that_is_not_listed_makes_all_its_own_decisions(tiny, tmp_path):
    settings = [SILENT_VILLAGERS, 'opponents.mix={"mimic:self": 1}']
    run = Run(tiny(), tmp_path / "run", *settings, "algorithm.total_steps=1").train()
    asked = {
        (seat["role"], turn["ask"])
        for game in run.games
        for seat in game["seats"]
        for turn in game["decisions"]
        if turn["player"] == seat["name"] and turn["call"] and turn["ask"] != "runoff"
    }
    # The mimic is a Villager by day, so it is silent too.
    assert asked == {
        *(("detective", ask) for ask in ("check", "speech", "vote")),
        *(("mafia", ask) for ask in ("kill", "vote")),
        ("villager", "vote"),
    }
    (stage,) = lineage_of(PlayerName(f"{run.path}@1", "run")).stages
    assert "As Villager, the model made only these decisions: vote. The script `random` made the others." in stage


@pytest.mark.parametrize("given", [SILENT_VILLAGERS, "workflow_args.decisions.Villager=vote"])
def test_it_is_saved_and_read_back(tmp_path, given):
    (tmp_path / "saved.yaml").write_text(dump_config(load_config(None, [given])))
    assert load_config(tmp_path / "saved.yaml").workflow_args.decisions == {"villager": ("vote",)}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("{vilager: [vote]}", "Did you mean 'villager'"),
        ("{villager: [vot]}", "Did you mean 'vote'"),
        ("[vot]", "Did you mean 'vote'"),
    ],
)
def test_a_misspelling_is_named(given, message):
    with pytest.raises(BadInput, match=f"workflow_args.decisions: .*{message}"):
        load_config(None, [f"workflow_args.decisions={given}"])


def test_a_role_that_the_table_lacks_gets_a_notice(caplog):
    load_config(None, ["workflow_args.decisions={witch: [vote]}"])
    assert "workflow_args.decisions.witch has no effect at a table without that role" in caplog.text
