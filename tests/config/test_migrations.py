"""Settings that earlier releases stored mean today what they meant then."""

from dataclasses import replace

import pytest
import yaml

from mafia_workflow.config import dump_config, load_config, parse_config
from mafia_workflow.config.fingerprint import fingerprint
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Rules, preset
from mafia_workflow.training.inherited import with_inherited_settings
from tests.support import ROOT

STORED = ROOT / "tests/fixtures/3d1cd62"
FIRST_MINI = Rules(players=4, fixed_night=True, max_days=1, discussion_rounds=2, overpower=False, runoff=False)


def edited(source, path, **sections):
    values = yaml.safe_load((STORED / source).read_text())
    for name, section in sections.items():
        values[name] = values[name] | section if section else {}
    path.write_text(yaml.safe_dump(values))
    return path


def test_a_file_that_extends_an_old_run_keeps_what_that_run_meant(tmp_path):
    (tmp_path / "mine.yaml").write_text(f"extends: {STORED}/run/config.yaml\nseed: 1")
    config = load_config(tmp_path / "mine.yaml")
    assert (config.workflow_args.edition, config.algorithm.kl_reference, config.dataset.shuffle) == (1, "base", False)
    assert config.hosted.api_key_env == {}


@pytest.mark.parametrize(
    ("override", "mix"),
    [
        ("seed=0", {"auxiliary": 0.2, "random": 0.8}),
        ("workflow_args.trainable_target=[Detective]", {"auxiliary": 0.2, "random": 0.8}),
        ("workflow_args.trainable_target=both", {}),
        ("workflow_args.trainable_target=mafia", {}),
        ("auxiliary_model.path=bluff", {}),
        ("opponents.mix={bluff: 1}", {"bluff": 1}),
    ],
)
def test_a_random_share_becomes_a_mix_wherever_it_applied(tmp_path, override, mix):
    (tmp_path / "mine.yaml").write_text("opponents: {random_share: 0.8}")
    assert load_config(tmp_path / "mine.yaml", [override]).opponents.mix == mix


def test_a_stored_random_share_is_the_same_experiment_as_its_mix(tmp_path):
    changes = {"auxiliary_model": {"path": None}, "opponents": {"random_share": 0.8}}
    stored = parse_config(edited("run/config.yaml", tmp_path / "old.yaml", **changes))
    today = load_config(
        STORED / "run/config.yaml", ["auxiliary_model.path=null", "opponents.mix={auxiliary: 0.2, random: 0.8}"]
    )
    assert fingerprint(stored, with_schedule=True) == fingerprint(today, with_schedule=True)
    with pytest.raises(BadInput, match=r"random_share: no such setting.*opponents\.mix"):
        load_config(None, ["opponents.random_share=0.8"])


@pytest.mark.parametrize("source", ["run/config.yaml", "export/mafia_workflow.yaml"])
def test_a_stored_mini_keeps_its_rules_also_when_it_is_saved_again(tmp_path, source):
    path = edited(source, tmp_path / "config.yaml", workflow_args={"preset": "mini"}, rules=None)
    config = parse_config(path)
    path.write_text(dump_config(config))
    assert config.game_rules == parse_config(path).game_rules == FIRST_MINI != preset("mini")


def test_so_do_the_mini_rows_of_a_stored_mix_of_tables(tmp_path):
    path = edited("run/config.yaml", tmp_path / "config.yaml", dataset={"rules_by_row": True}, rules=None)
    assert parse_config(path).rules_with("mini", {"speech_limit": 99}) == replace(FIRST_MINI, speech_limit=99)


def test_a_stored_mini_resumes_in_its_rules_from_the_users_own_file(tmp_path):
    edited("run/config.yaml", tmp_path / "config.yaml", workflow_args={"preset": "mini"}, rules=None)
    (tmp_path / "held_out.json").write_text("{}")
    config = load_config(None, [f"run_dir={tmp_path}", "workflow_args.preset=mini"])
    assert (config.game_rules, with_inherited_settings(config).game_rules) == (preset("mini"), FIRST_MINI)
