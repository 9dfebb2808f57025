"""Whom a run meets, whichever layer of settings says so."""

import logging

import pytest

from mafia_workflow import BadInput, load_config
from mafia_workflow.config import dump_config
from mafia_workflow.rules import Side
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.players import RunPlayers
from tests.support import ROOT

DEFAULT = ROOT / "configs/config.yaml"
# The others need a run to go on from.
RECIPES = [path for path in sorted(ROOT.glob("configs/*.yaml")) if "run:runs/" not in path.read_text()]


def shares(mix):
    return {name.label: pytest.approx(share) for name, share in mix.items()}


def extending(tmp_path, text, *arguments):
    (tmp_path / "mine.yaml").write_text(f"extends: {DEFAULT}\n{text}")
    return RunPlayers.of(load_config(tmp_path / "mine.yaml", arguments))


@pytest.mark.parametrize("layer", ["file", "variable", "argument"])
def test_a_named_opponent_plays_every_group_and_is_no_partner(tmp_path, monkeypatch, layer):
    if layer == "variable":
        monkeypatch.setenv("TRINITY_AUXILIARY_MODEL_PATH", "babble")
    text = "auxiliary_model: {path: babble}" * (layer == "file")
    players = extending(tmp_path, text, *["auxiliary_model.path=babble"] * (layer == "argument"))
    assert (shares(*players.mixes), players.auxiliary.label) == ({"auxiliary": 1}, "babble")
    assert "auxiliary" not in shares(players.partner_mix) and len(players.partner_mix) > 1


@pytest.mark.parametrize(("side", "is_the_only_one"), [("mafia", True), ("town", False)])
def test_a_named_town_replaces_the_mix_only_where_it_is_the_opponent(tmp_path, side, is_the_only_one):
    players = extending(tmp_path, "auxiliary_model: {town: coordinated}", f"workflow_args.trainable_target={side}")
    assert (list(map(shares, players.mixes)) == [{"auxiliary": 1}]) is is_the_only_one


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_mafia_trained_on_any_recipe_mostly_meets_a_town_that_can_hear(recipe):
    players = RunPlayers.of(load_config(recipe, ["workflow_args.trainable_target=mafia", "evaluation.opponents=[]"]))
    for mix in players.mixes:
        assert sum(share for name, share in mix.items() if players.named(name, players.policy).label == "random") < 0.3


@pytest.mark.parametrize(
    ("text", "arguments", "mix"),
    [
        ("opponents: {random_share: 0.8}", [], {"auxiliary": 0.2, "random": 0.8}),
        ("auxiliary_model: {path: babble}\nopponents: {mix: [bluff]}", [], {"bluff": 1}),
        ("auxiliary_model: {path: babble}", ["opponents.mix.bluff=3"], {"auxiliary": 0.25, "bluff": 0.75}),
        ("", ["opponents.mix.bluff=1", "auxiliary_model.path=babble"], {"auxiliary": 0.5, "bluff": 0.5}),
        (
            "opponents: {curriculum: [{mix: random, until_win_rate: 1}]}",
            ["auxiliary_model.path=bluff"],
            {"auxiliary": 1},
        ),
        ("opponents: {curriculum: [{mix: random, until_win_rate: 1}]}", ["opponents.mix=bluff"], {"bluff": 1}),
        ("", ["auxiliary_model.path=bluff", "workflow_args.trainable_target=both"], {"auxiliary": 0.5, "self": 0.5}),
    ],
)
def test_a_mix_of_that_layer_or_a_higher_one_stands(tmp_path, text, arguments, mix):
    assert list(map(shares, extending(tmp_path, text, *arguments).mixes)) == [mix]


def test_saved_settings_keep_their_mix_when_the_same_opponent_is_named_again(tmp_path, monkeypatch):
    saved = load_config(DEFAULT, ["auxiliary_model.path=babble", "opponents.mix=[auxiliary,bluff]"])
    (tmp_path / "saved.yaml").write_text(dump_config(saved))
    monkeypatch.setenv("TRINITY_AUXILIARY_MODEL_PATH", "babble")
    assert load_config(tmp_path / "saved.yaml").opponents == saved.opponents


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_both_trains_both_sides_with_self_play_in_every_recipe(recipe):
    plan = Plan.of(load_config(recipe, ["workflow_args.trainable_target=both", "algorithm.batch_size=30"]))
    for stage in range(len(plan.players.mixes)):
        groups = plan.groups(plan.config.warm_steps + 1, stage)
        assert any({role.side for role in group[0].lineup.trainable} == set(Side) for group in groups)


def test_a_mix_in_which_one_side_could_never_learn_is_refused():
    with pytest.raises(BadInput, match="none of its players can play Town, so Mafia would never learn"):
        Plan.of(load_config(DEFAULT, ["workflow_args.trainable_target=both", 'opponents.mix=["mimic:self",bluff]']))


def test_a_run_says_whom_it_will_meet_and_how_often(caplog):
    caplog.set_level(logging.INFO)
    Plan.of(
        load_config(None, ["opponents.mix={bluff: 1, framer: 3, skeptic: 9}", "partners.mix=[self,skeptic]"])
    ).announce()
    assert caplog.messages == ["Opponents: framer 75%, bluff 25%.", "Partners: self 50%, skeptic 50%."]


@pytest.mark.parametrize("path", [path for path in RECIPES if path.name.startswith(("gpu", "cluster"))], ids=str)
def test_in_free_speech_no_script_is_the_partner_or_the_town_that_listens(path):
    players = RunPlayers.of(load_config(path))
    listeners = [*players.partner_mix, *(name for mix in players.mixes for name in mix if name.plays(Side.TOWN))]
    scripts = {name.label for name in listeners if players.named(name, players.policy).kind == "control"}
    assert scripts <= {"random"}, "`random` listens to nobody."
