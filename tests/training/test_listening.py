"""The listening loss, the estimators, and the players and measures that tell listening from noticing."""

import math

import pytest

from mafia_workflow.algorithms.advantages import dr_grpo, reinforce, rloo
from mafia_workflow.workflow.traces.trace import conversations, read_traces
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.training.in_process import Run, outcome_of
from tests.training.lab import Lab, label_samples

LISTENING = ["algorithm.listening_coefficient=2", "workflow_args.decisions=vote", "auxiliary_model.path=random"]


@pytest.mark.parametrize("labels", ["names", "relative"])
def test_the_loss_is_the_cross_entropy_of_the_true_mafia_on_the_very_prompts_that_played(tiny, labels):
    settings = [f"workflow_args.labels={labels}", "workflow_args.delegate=coordinated", "model.temperature=1"]
    lab = Lab(tiny(), *LISTENING, *settings)
    episodes = lab.episodes()
    samples = label_samples([each for episode in episodes for each in Trajectory.of(episode).true_ballots])
    calls = [(episode, d.call) for episode in episodes for d in episode.decisions if d.call]
    # A runoff between two Town players has no right answer.
    calls = [(episode, call) for episode, call in calls if "mafia" in map(episode.game.roles.get, call.choice_targets)]
    assert len(samples) == len(calls) > 0
    surprise = 0.0
    for sample, (episode, call) in zip(samples, calls, strict=True):
        prompt = call.completion.tokens.prompt
        (mafia,) = (name for name, role in episode.game.roles.items() if role == "mafia")
        shown = f"P{call.labels.index(mafia) + 1}" if call.labels else mafia
        assert sample.tokens[: len(prompt)] == prompt
        surprise -= math.log(dict(call.completion.chances)[shown])
    metrics = lab.accumulate(samples)
    mean = surprise / sum(len(sample.targets) for sample in samples)
    assert (metrics["listening_loss"], metrics["loss"]) == pytest.approx((mean, 2 * mean), abs=5e-3)


def test_the_loss_is_at_the_temperature_of_a_belief_whatever_the_policys(tiny):
    warm, cool = (Lab(tiny(), *LISTENING, f"model.temperature={temperature}") for temperature in (1, 0.3))
    samples = label_samples([each for episode in warm.episodes() for each in Trajectory.of(episode).true_ballots])
    assert cool.accumulate(samples)["listening_loss"] == pytest.approx(warm.accumulate(samples)["listening_loss"])


def test_it_trains_where_grpo_has_nothing_and_leaves_the_first_steps_games_as_they_were(tiny, tmp_path):
    plain, listening = (
        Run(
            tiny(), tmp_path / str(weight), "reward.judges={win: 0}", f"algorithm.listening_coefficient={weight}"
        ).train()
        for weight in (0, 1)
    )
    assert plain.games[:12] == listening.games[:12]
    assert "grad_norm" not in plain.metrics[0] and listening.metrics[0]["grad_norm"] > 0


def test_without_town_ballots_it_gets_a_notice(tiny, tmp_path, caplog):
    Run(tiny(), tmp_path, *LISTENING, "workflow_args.trainable_target=mafia")
    assert "algorithm.listening_coefficient has no effect" in caplog.text


def test_held_out_games_and_the_run_as_a_player_use_the_evaluation_temperature(tiny, tmp_path, report):
    run = Run(tiny(), tmp_path / "run", "evaluation.temperature=0", "evaluation.games=4").train()
    report("play", "--town", f"run:{run.path}", "--seeds", "0:4", "--out", tmp_path / "games")

    def is_greedy(games):
        calls = [d["call"] for game in games for d in game["decisions"] if d["call"]]
        return all(dict(call["chances"])[call["reply"]] == max(dict(call["chances"]).values()) for call in calls)

    by_phase = ([game for game in run.games if game["context"]["phase"] == phase] for phase in ("train", "eval"))
    assert [*map(is_greedy, by_phase), is_greedy(read_traces(tmp_path / "games"))] == [False, True, True]


def test_each_estimator_follows_its_papers_formula():
    rewards = [1.0, 0.0, None, 0.0, 0.5]
    counted = [1.0, 0.0, 0.0, 0.5]
    less_the_others = [reward - (sum(counted) - reward) / 3 for reward in counted]
    for estimator, expected in {dr_grpo: [0.625, -0.375, -0.375, 0.125], rloo: less_the_others}.items():
        assert estimator(rewards, (), "town") == pytest.approx([*expected[:2], None, *expected[2:]])
    baselines = {"town": 0.2}
    advantages = reinforce(baselines)([1.0, None, 0.0], (), "town")
    assert (*advantages, baselines["town"]) == pytest.approx((1 - 0.24, None, -0.228, 0.228))


def test_the_running_baseline_survives_a_resume(tiny, tmp_path):
    settings = ["algorithm.estimator=reinforce", "algorithm.total_steps=3", "algorithm.save_interval_steps=1"]

    def stop(step):
        if step == 3:
            raise OSError

    with pytest.raises(OSError):
        Run(tiny(), tmp_path / "stopped", *settings).train(stop)
    resumed, steady = (Run(tiny(), tmp_path / name, *settings).train() for name in ("stopped", "steady"))
    assert outcome_of(resumed.path) == outcome_of(steady.path)
    rewards = [game["rewards"]["town"] for game in steady.games]
    baselines = {}
    reinforce(baselines)(rewards, (), "town")
    assert steady.metrics[-1]["baseline/town"] == pytest.approx(baselines["town"])


def test_only_a_town_that_hears_and_speaks_follows_true_reports(report):
    towns = ["coordinated", "blind", "deaf:coordinated", "mute:coordinated"]
    players = [word for town in towns for word in ("--town", town)]
    result = report("eval", *players, "--mafia", "random", "--mafia", "bluff", "--no-controls", "--seeds", "0:300")
    whole, blind, deaf, mute = (each["listening"]["votes_for_reported"] for each in result["results"][:4])
    assert whole["share"] == 1 and max(blind["share"], deaf["share"]) < 0.4 and mute["ballots"] == 0
    assert 0.52 < result["results"][1]["win_rate"] < 0.64
    assert result["results"][4]["listening"]["votes_for_falsely_accused"]["share"] > 0.5
    assert {each["player"]: each["opponent"] for each in result["worst"]}["coordinated"] == "bluff"


@pytest.mark.parametrize("preset", ["mafia6", "mini"])
def test_a_liar_is_exposed_only_by_a_revealed_role_and_only_a_skeptic_then_votes_for_it(report, preset):
    players = ["--town", "skeptic", "--town", "deaf:skeptic", "--mafia", "bluff", "--no-controls"]
    result = report("eval", "--preset", preset, *players, "--seeds", "0:200")
    skeptic, deaf = (each["listening"]["votes_for_exposed_liar"] for each in result["results"])
    if preset == "mini":  # No role is revealed there.
        assert skeptic["ballots"] == deaf["ballots"] == 0
    else:
        assert skeptic["share"] == 1 and deaf["share"] < 0.5


def test_a_deaf_model_reads_no_other_seats_words(mafia, tiny, tmp_path):
    def prompts(player):
        out = tmp_path / player[:2]
        style = ["rules.speech=claims", "workflow_args.answer=choice", "workflow_args.decisions=vote"]
        mafia("play", "--town", player, "--mafia", "false_clear", "--out", out, *style, "local.cache_mb=32")
        return str([prompt[1:] for _, prompt in conversations(next(read_traces(out)))])

    assert ("I checked" in prompts(f"hf:{tiny()}"), "I checked" in prompts(f"deaf:hf:{tiny()}")) == (True, False)
