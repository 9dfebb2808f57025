"""Delegation, refill, entropy, warm starts, opponents, self-play and judges, through the real loop."""

from collections import Counter
from dataclasses import replace

import pytest

from mafia_workflow.backbones.local.worker import Worker
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.training.curriculum import Curriculum, StepResult
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.exploration import ExplorationWatch
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.workflow.player_names import PlayerName
from mafia_workflow.workflow.rewards.judges import vote_accuracy
from mafia_workflow.workflow.traces.trace import conversations, roles_of
from tests.support import control
from tests.training.in_process import Run
from tests.training.lab import Lab, as_a_step, samples

EVERY = "workflow_args.decisions=[vote,speech,night]"


@pytest.fixture
def run(tiny, tmp_path):
    numbers = iter(range(99))
    return lambda *settings: Run(tiny(), tmp_path / str(next(numbers)), *settings)


def asked_of_the_model(games):
    return {d["ask"] for game in games for d in game["decisions"] if d["call"]} - {"runoff"}


@pytest.mark.parametrize(("decision", "asks"), [("vote", {"vote"}), ("speech", {"speech"}), ("night", {"check"})])
def test_the_model_makes_only_the_chosen_decisions(run, decision, asks):
    games = run(f"workflow_args.decisions={decision}", "workflow_args.delegate=coordinated").train().games
    assert asked_of_the_model(games) == asks


@pytest.mark.parametrize("speech", ["claims", "free"])
def test_under_reveal_the_model_only_says_or_holds_a_true_result(run, speech):
    settings = ["workflow_args.decisions=reveal", "workflow_args.delegate=coordinated", f"rules.speech={speech}"]
    said = Counter()
    for game in run(*settings, "algorithm.group_size=12").train().games:
        checks = [e for e in game["events"] if e["kind"] == "check"]
        truths = [f"I checked {e['target']}: {'' if e['is_mafia'] else 'not '}Mafia" for e in checks]
        for decision, _ in conversations(game):
            assert roles_of(game)[decision["player"]] == "detective"
            assert decision["action"].get("text") in (None, *truths)
            said["text" in decision["action"]] += 1
    assert said[True] and said[False]


def test_refill_plays_new_seeds_until_the_batch_is_full_or_the_bound_is_met(run):
    size = ["algorithm.group_size=2", "algorithm.batch_size=6"]
    full, bounded = (run(*size, f"algorithm.refill_groups={most}").train() for most in (100, 1))
    assert [line["groups"] - line["groups_dropped"] for line in full.metrics] == [6, 6]
    assert len({game["seed"] for game in full.games}) == sum(line["groups"] for line in full.metrics) > 12
    assert [line["groups"] for line in bounded.metrics] == [7, 7]


def test_with_no_advantage_an_entropy_bonus_opens_up_the_choices(tiny):
    lab = Lab(tiny(), "algorithm.entropy_coefficient=0.1", "algorithm.learning_rate=1e-3")
    batch = [replace(sample, advantage=0.0) for sample in samples(lab.episodes())]
    before, after = (lab.learner.learn(as_a_step(batch), lab.hyperparameters) for _ in range(2))
    assert before["loss"] == pytest.approx(-0.1 * before["entropy"], rel=1e-4)
    assert after["entropy"] > before["entropy"] + 1e-3


def test_a_collapse_is_warned_of_once():
    watch = ExplorationWatch()
    steps = [{"groups": 10, "groups_dropped": dropped, "reply_entropy": 0.02} for dropped in [3] * 5 + [10] * 9]
    (warning,) = filter(None, map(watch.warning, steps))
    assert "collapsed" in warning and "entropy_coefficient" in warning


def test_shuffled_rewards_keep_a_groups_advantages_and_move_them_between_games(run):
    plain, shuffled = (
        [
            game["advantages"]["town"] or 0
            for game in run("algorithm.total_steps=1", "algorithm.group_size=8", setting).train().games
        ]
        for setting in ("seed=0", "algorithm.shuffle_rewards=true")
    )
    assert plain != shuffled and sorted(plain[:8]) == sorted(shuffled[:8])


@pytest.mark.parametrize("style", [[], ["workflow_args.answer=text", "workflow_args.prompt=chat", "rules.speech=free"]])
def test_a_warm_start_plays_the_controls_moves_and_lowers_their_loss(run, style):
    warm = ["warm_start={control: coordinated, steps: 5}", "algorithm.total_steps=1", "algorithm.batch_size=1"]
    done = run(EVERY, *warm, *style, "model.max_reply_tokens=40", "rules.max_days=1").train()
    assert [line["phase"] for line in done.metrics] == ["warm_start"] * 5 + ["train"]
    assert done.metrics[4]["loss"] < done.metrics[0]["loss"] - 0.05
    taught = [game for game in done.games if game["context"]["phase"] == "warm_start"]
    assert len({game["seed"] for game in taught}) == 20
    speakers = {roles_of(game)[e["player"]] for game in taught for e in game["events"] if e.get("text")}
    assert speakers == {"detective"}
    assert (done.path / "checkpoints/step-000005").is_dir()


def test_a_group_meets_one_opponent_drawn_by_weight(run):
    plan = run("opponents.mix={random: 3, bluff: 1, assassin: 0}", "algorithm.batch_size=400").plan
    drawn = [{match.lineup.players["mafia"].label for match in group} for group in plan.groups(1)]
    assert {len(labels) for labels in drawn} == {1}
    counts = Counter(labels.pop() for labels in drawn)
    assert set(counts) == {"random", "bluff"} and 75 < counts["bluff"] < 125


def test_a_curriculum_moves_on_when_its_window_reaches_the_threshold(run):
    stages = "[{mix: random, until_win_rate: 0.6}, {mix: assassin, until_win_rate: 0.6}]"
    played = zip([0, 0, 0, 0, 1, 1, 1, 2], [0.9, 0.1, 0.7, 0.7, 0.9, None, 0.5, 0.0], strict=True)
    results = {step: StepResult(*result) for step, result in enumerate(played, 1)}
    curriculum = Curriculum(run(f"opponents.curriculum={stages}", "opponents.window_steps=2").plan.config, results)
    assert [curriculum.stage(step) for step in range(1, 10)] == [0, 0, 0, 0, 1, 1, 1, 2, 2]
    done = run("opponents={curriculum: [{mix: random, until_win_rate: 0}], window_steps: 1, mix: bluff}").train()
    assert {(game["context"]["step"], game["context"]["opponent"]) for game in done.games} == {
        (1, "random"),
        (2, "bluff"),
    }


def test_under_overlap_a_curriculum_plays_every_stage(run):
    stages = "[{mix: random, until_win_rate: 0}, {mix: assassin, until_win_rate: 0}]"
    settings = ["local.overlap=true", "algorithm.total_steps=5", "algorithm.save_interval_steps=2"]
    done = run(f"opponents={{curriculum: {stages}, window_steps: 1, mix: bluff}}", *settings).train()
    assert [line["stage"] for line in done.metrics] == [0, 0, 1, 1, 2]


@pytest.mark.slow
def test_self_play_meets_its_past_keeps_few_adapters_loaded_and_its_champion_plays(run, report):
    settings = ["workflow_args.trainable_target=both", "opponents={mix: [self, past, reveal], pool_size: 2}"]
    settings += ["algorithm.total_steps=16", "algorithm.save_interval_steps=1", "algorithm.keep_checkpoints=2"]
    done = run(*settings, "algorithm.batch_size=5", "algorithm.group_size=3", "evaluation.league_games=4").train()
    for game in done.games:
        step, opponent = game["context"]["step"], game["context"]["opponent"]
        assert set(game["advantages"]) == {"self": {"town", "mafia"}, "reveal": {"mafia"}}.get(
            opponent, set(game["rewards"])
        )
        if opponent == "past":
            (other,) = {seat["player"] for seat in game["seats"]} - {"policy"}
            assert other in (f"step {step - 1}", f"step {step - 2}") and len(game["rewards"]) == 1
    assert len({seat["player"] for game in done.games for seat in game["seats"]}) > 12
    assert len(done.worker.learner.model.module.peft_config) <= 12
    assert sorted(path.name[-2:] for path in done.path.glob("checkpoints/*")) == ["14", "15", "16"]
    assert report("play", "--town", f"run:{done.path}@champion", "local.cache_mb=32")["model_calls"] > 0


@pytest.mark.parametrize("strongest", [0, 1])
def test_the_champion_is_the_strongest_checkpoint_and_not_the_last(run, monkeypatch, strongest):
    def checkpoint(plan, step):
        return replace(control("coordinated" if step == strongest else "random"), name=PlayerName(f"step {step}"))

    monkeypatch.setattr(Plan, "checkpoint", checkpoint)
    done = run("algorithm.save_interval_steps=1", "evaluation.league_games=100").train()
    assert done.summary["champion"] == strongest


def test_a_rubric_weighs_its_judges_and_logs_each_part(run, tmp_path):
    (tmp_path / "mine.py").write_text("def days(trace, side):\n    return trace['events'][-1]['day']\n")
    done = run(f"reward.judges={{win: 1, vote_accuracy: 0.5, '{tmp_path}/mine.py:days': -0.1}}").train()
    for game in done.games:
        expected = (game["outcome"] == "town") + 0.5 * vote_accuracy(game, "town") - 0.1 * game["events"][-1]["day"]
        assert game["rewards"]["town"] == pytest.approx(expected)
    assert {"reward/win", "reward/vote_accuracy", "reward/days"} <= set(done.metrics[0])


def test_vote_accuracy_counts_one_sides_ballots():
    seats = [{"name": name, "role": role} for name, role in zip("ABC", ("mafia", "villager", "detective"), strict=True)]
    trace = {"seats": seats, "events": [{"kind": "ballots", "ballots": [["A", "B"], ["B", "A"], ["C", "B"]]}]}
    assert (vote_accuracy(trace, "town"), vote_accuracy(trace, "mafia")) == (0.5, 1.0)


def test_a_judge_that_gives_no_number_stops_the_run(run, tmp_path):
    (tmp_path / "bad.py").write_text("def score(trace, side):\n    return float('nan')\n")
    with pytest.raises(RunFailed, match="must give a finite number"):
        run(f"reward.judges={tmp_path}/bad.py:score").train()


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("reward.judges=vote_acuracy", "vote_accuracy"),
        ("reward.judges=nowhere.py:score", "cannot be loaded"),
        ("reward.judges=math:score", "no function or class 'score'"),
        ("opponents.mix=reveal", "does not play mafia"),
        ("opponents.mix={random: 0}", "above 0"),
        ("workflow_args.delegate=bluff", "plays town"),
        ("workflow_args.decisions=votes", "'vote'"),
        ("warm_start.control=bluff", "plays town"),
        ("warm_start.control=[]", "exactly one"),
    ],
)
def test_a_mistake_is_named_before_a_model_loads(run, setting, words):
    with pytest.raises(BadInput, match=words):
        run(setting)


def test_under_overlap_games_are_at_most_one_update_old_and_fresh_after_a_checkpoint(run):
    done = run(
        "local.overlap=true", "algorithm.total_steps=5", "algorithm.save_interval_steps=3", "algorithm.group_size=8"
    ).train()
    assert [line["staleness"] for line in done.metrics] == [0, 1, 1, 0, 1]
    assert [line["logprob_gap"] > 1e-3 for line in done.metrics] == [False, True, True, False, True]
    assert max(line["sampler_gap"] for line in done.metrics) < 1e-4


def test_under_overlap_a_sampler_that_keeps_its_first_weights_is_caught_at_once(run, monkeypatch):
    play_with = Worker.play_with
    monkeypatch.setattr(Worker, "play_with", lambda self, new: play_with(self, self._playing_with or new))
    stuck = run("local.overlap=true", "algorithm.total_steps=5", "algorithm.group_size=8")
    with pytest.raises(RunFailed, match="The sampler and the learner differ"):
        stuck.train()
    assert [line["staleness"] for line in stuck.metrics] == [0, 1]


def test_annealing_lowers_the_rate_and_the_bonus_over_the_last_steps(run):
    settings = ["algorithm.total_steps=5", "algorithm.anneal_steps=3", "algorithm.entropy_coefficient=0.4"]
    config = run(*settings, "algorithm.learning_rate=4", "warm_start={control: random, steps: 1}").plan.config
    steps = [hyperparameters_at(config, step) for step in range(1, 7)]
    assert [step.learning_rate for step in steps] == [4, 4, 4, 3, 2, 1]
    assert [step.entropy_coefficient for step in (steps[0], steps[1], steps[-1])] == [0, 0.4, 0.1]


def test_a_step_stores_only_some_of_its_games_but_counts_all_and_keeps_every_held_out_one(run):
    done = run("logging.games_per_step=5", "evaluation.games=7").train()
    phases = [(game["context"]["phase"], game["context"]["step"]) for game in done.games]
    assert phases == [("eval", 0)] * 7 + [("train", 1)] * 5 + [("train", 2)] * 5 + [("eval", 2)] * 7
    assert [line["games"] for line in done.metrics] == [12, 12]
