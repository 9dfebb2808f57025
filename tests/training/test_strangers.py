"""Training against a mimic and beside a partner, and the probes that end a run."""

import json
import shutil
from collections import Counter

import pytest

from mafia_workflow import load_config, play
from mafia_workflow.cli.train import summary_lines
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.evaluation.stored_players import players_for
from mafia_workflow.rules import Role
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.traces.trace import conversations, traces_with_ids
from tests.support import ROOT, tiny_config
from tests.training.in_process import Run

MINI = ["workflow_args.preset=mini", "workflow_args.decisions=[vote,speech,night]", "rules.overpower=false"]


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    settings = ['opponents.mix={"mimic:self": 1}', "algorithm.estimator=expected", "algorithm.learning_rate=0.05"]
    settings += ["algorithm.batch_size=8", "evaluation.games=3", "evaluation.probe_games=null"]
    return Run(
        tiny(), tmp_path_factory.mktemp("strangers") / "run", *MINI, *settings, "workflow_args.labels=relative"
    ).train()


def names_in(mix):
    return {name.as_written for name in mix}


def first_speeches(run, step):
    """By who spoke first as a Villager, in truth or in disguise: the log-probabilities of a pass."""
    found = {}
    for game in run.games:
        if (game["context"]["phase"], game["context"]["step"]) == ("train", step):
            decision, prompt = next(conversations(game))
            seat = next(seat for seat in game["seats"] if seat["name"] == decision["player"])
            if seat["role"] != "detective":
                found[seat["player"]] = (prompt, dict(decision["call"]["chances"])["Pass"])
    return found


def test_a_mimic_has_a_villagers_prompt_and_the_weights_being_trained(run):
    untrained, trained = first_speeches(run, 1), first_speeches(run, 2)
    assert trained["mimic:policy"][0] == trained["policy"][0]
    assert trained["mimic:policy"][1] == pytest.approx(trained["policy"][1], abs=2e-4)
    assert trained["mimic:policy"][1] != pytest.approx(untrained["policy"][1], abs=2e-3)


def test_expected_gives_each_turn_of_the_policy_an_advantage_and_the_mimic_none(run):
    games = [game for game in run.games if game["context"]["phase"] == "train"]
    mimics = [{seat["name"] for seat in game["seats"] if not seat["trainable"]} for game in games]
    turns = Counter(
        (turn["player"] in mimic, "bonus" in turn)
        for game, mimic in zip(games, mimics, strict=True)
        for turn in game["decisions"]
    )
    assert turns[False, True] > 200 and not turns[True, True]


def test_a_run_ends_with_its_probes(run, report):
    probes = json.loads((run.path / "summary.json").read_text())["probes"]
    names = "usual mimic impostor silent liar assassin counterclaim framer framer_suspects framer_trusts framer_clears"
    names += " partner/detective partner/villager script deaf mute"
    assert [row["probe"] for row in probes["results"]] == names.split()
    ending = "\n".join(summary_lines(run.summary, run.path))
    assert probes["results"][0]["after"] == run.summary["after"] and probes["warnings"] == ["not_listening"]
    assert probes["verdict"] in " ".join(ending.split())
    assert len(lines := ending.splitlines()) <= 35 and max(map(len, lines)) <= 100
    again = report("probe", "--player", f"run:{run.path}", "--seeds", "1000000:1000003", "--no-reuse")
    assert again["results"][1:] == [row | {"examples": []} for row in probes["results"][1:]]


def test_a_partner_takes_one_role_for_a_whole_group_in_its_share_of_groups(tiny):
    plan = Plan.of(tiny_config(tiny(), *MINI, "partners.mix={self: 7, trusting: 3}", "algorithm.batch_size=300"))
    taken = Counter()
    for first, *others in plan.groups(1):
        assert all(match.lineup == first.lineup for match in others)
        roles = [role for role, spec in first.lineup.players.items() if spec.label == "trusting"]
        assert first.lineup.trainable == {Role.DETECTIVE, Role.VILLAGER} - set(roles)
        taken.update(roles)
    assert list(taken.values()) == pytest.approx([45, 45], abs=18)
    assert all(spec.label != "trusting" for match in plan.held_out(0)[0] for spec in match.lineup.specs)


@pytest.mark.parametrize(("side", "met"), [("town", {"mimic:self"}), ("mafia", {"trusting"})])
def test_one_mix_serves_either_side(tiny, side, met):
    settings = ['opponents.mix={"mimic:self": 1, trusting: 1}', f"workflow_args.trainable_target={side}"]
    assert names_in(Plan.of(tiny_config(tiny(), *settings)).players.mixes[0]) == met


@pytest.mark.parametrize(("side", "opponent"), [("mafia", "trusting"), ("town", "hf:"), ("both", "hf:")])
def test_a_frozen_town_of_its_own_is_met_only_by_a_trained_mafia(tiny, side, opponent):
    config = tiny_config(tiny(), "auxiliary_model.town=trusting", f"workflow_args.trainable_target={side}")
    assert Plan.of(config).players.auxiliary.label.startswith(opponent)


def test_a_mix_with_nobody_for_the_side_is_refused(tiny):
    with pytest.raises(BadInput, match="bluff does not play town"):
        Plan.of(tiny_config(tiny(), "partners.mix=bluff"))


def cannot_play(view):
    return view.legal_actions[0]._replace(target="Nobody")


def test_a_run_stops_when_its_opponent_mostly_forfeits(tiny, tmp_path):
    with pytest.raises(RunFailed, match="cannot_play forfeited 24 of 24 turns"):
        Run(tiny(), tmp_path / "run", *MINI, "auxiliary_model.path=tests.training.test_strangers:cannot_play").train()


@pytest.mark.parametrize(
    ("recipe", "settings", "opponents", "partners"),
    [
        ("config", ["auxiliary_model.path=bluff"], {"auxiliary"}, {"self", "trusting", "reveal"}),
        ("config", ["auxiliary_model.roles.mafia=bluff"], {"auxiliary"}, {"self", "trusting", "reveal"}),
        ("gpu", ["workflow_args.trainable_target=mafia"], {"auxiliary"}, {"self"}),
        ("gpu", ['opponents.mix={"m=mimic:self": 1}'], {"m=mimic:self"}, {"self", "auxiliary"}),
    ],
)
def test_one_argument_changes_a_recipes_opponent_or_side(recipe, settings, opponents, partners):
    plan = Plan.of(load_config(ROOT / f"configs/{recipe}.yaml", settings))
    assert (names_in(plan.players.mixes[0]), names_in(plan.players.partner_mix)) == (opponents, partners)
    assert {each for spec in plan.groups(1)[0][0].lineup.players.values() for each in spec.name.wrappers} <= {"mimic"}


def test_playing_on_from_a_training_game_keeps_its_partner_and_its_mimic():
    labels = {"mafia": "mimic:policy", "detective": "trusting", "villager": "policy"}
    (trace,) = play(preset="mini")
    trace["seats"] = [seat | {"player": labels[seat["role"]]} for seat in trace["seats"]]
    _, players = players_for(trace, {"town": "reveal", "mafia": "babble"}, {}, [])
    assert [players[role].label for role in labels] == ["mimic:babble", "trusting", "reveal"]


def never_met(probes):
    return {row["probe"] for row in probes["results"] if row["side"] == "mafia" and "never met" in row["label"]}


def test_never_met_counts_the_runs_before_and_goes_with_an_export(tiny, tmp_path, mafia, report):
    settings = [*MINI, "workflow_args.trainable_target=mafia", "algorithm.total_steps=1"]
    Run(tiny(), tmp_path / "first", *settings, "auxiliary_model.path=coordinated").train()
    more = ["auxiliary_model.path=trusting", "evaluation.games=1", "evaluation.probe_games=1"]
    second = Run(f"run:{tmp_path}/first", tmp_path / "second", *settings, *more).train()
    shutil.rmtree(tmp_path / "first")
    assert mafia("export", "model", second.path, "--out", tmp_path / "export")[0] == 0
    exported = report("probe", "--player", f"hf:{tmp_path}/export", "--seeds", "1000000:1000001", "--no-reuse")
    strangers = {"stranger/reveal", "stranger/blind", "stranger/skeptic"}
    assert never_met(second.summary["probes"]) == never_met(exported) == strangers


def test_never_met_counts_a_partner_of_the_other_side(tiny, tmp_path):
    settings = ["workflow_args.trainable_target=both", "partners.mix=trusting", "algorithm.total_steps=1"]
    run = Run(tiny(), tmp_path / "run", *MINI, *settings, "evaluation.games=1", "evaluation.probe_games=1").train()
    assert "stranger/trusting" not in never_met(run.summary["probes"]) and never_met(run.summary["probes"])


def test_a_lone_mafia_never_met_the_partners_that_its_config_names(tiny, tmp_path):
    settings = ["workflow_args.trainable_target=mafia", "partners.mix=trusting", "algorithm.total_steps=1"]
    run = Run(tiny(), tmp_path / "run", *MINI, *settings, "evaluation.games=1", "evaluation.probe_games=1").train()
    assert "stranger/trusting" in never_met(run.summary["probes"])


def test_a_few_games_of_each_probe_are_kept_with_its_losses_first(run):
    kept = dict(traces_with_ids(run.path / "probe_games.jsonl"))
    for row in run.summary["probes"]["results"]:
        games = [kept[example["id"]] for example in row["examples"]]
        wins = [game["outcome"] == "town" for game in games]
        assert {game["context"]["probe"] for game in games} == {row["probe"]}
        assert wins == sorted(wins) and sum(wins) == round(3 * row["after"])


def test_the_first_update_comes_before_any_probe_and_a_restart_keeps_finished_rows(tiny, tmp_path):
    def purposes():
        return [json.loads(line)["purpose"] for line in (tmp_path / "run/report.jsonl").read_text().splitlines()]

    def fail(step):
        raise RunFailed("The card fell over.")

    run = Run(tiny(), tmp_path / "run", *MINI, "evaluation.games=2", "evaluation.probe_games=1")
    with pytest.raises(RunFailed, match="fell over"):
        run.train(before_step=fail)
    assert purposes() == ["held_out"]
    # A row that is played again would lose this mark.
    report = run.path / "report.jsonl"
    report.write_text(report.read_text().replace('"about":""', '"about":"kept"'))
    run.train()
    assert '"about":"kept"' in report.read_text()
    assert [game["context"]["step"] for game in run.games if game["context"]["phase"] == "eval"] == [0, 0, 2, 2]
