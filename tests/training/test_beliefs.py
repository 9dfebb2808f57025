"""Beliefs, and the rewards that belong to a turn or a seat."""

import asyncio
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow import BadInput, RunFailed, conversations, preset, read_traces
from mafia_workflow.algorithms.groups import score_groups
from mafia_workflow.config.schema import Algorithm, Style
from mafia_workflow.evaluation.measures import belief_accuracy
from mafia_workflow.players.listener import Listener
from mafia_workflow.rules import Game, Side
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.rewards.speaking import speaking
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.training.in_process import Run
from tests.training.lab import Lab

CHOICE = ["rules.speech=claims", "rules.discussion_rounds=1", "rules.max_days=1", "rules.overpower=false"]
CHOICE += ["workflow_args.answer=choice", "workflow_args.prompt=compact", "local.cache_mb=32"]
JUDGES = """
import asyncio

everyone = asyncio.Barrier(3)

async def by_turn(trace, side):
    await asyncio.wait_for(everyone.wait(), 30)  # It passes only if the group's games are judged at once.
    return {n: trace["context"]["rollout"] for n, d in enumerate(trace["decisions"]) if d["ask"] == "check"}

def by_seat(trace, side):
    return {seat["name"]: float(trace["context"]["rollout"] == 0) for seat in trace["seats"]}

def with_a_loop_of_its_own(trace, side):
    return asyncio.run(asyncio.sleep(0, 0.25))

def stranger(trace, side):
    return {"Nobody": 1.0}
"""


@pytest.fixture
def played(report, tiny, tmp_path):
    def play(*settings, town=""):
        out = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        report(
            "play",
            "--town",
            f"{town}hf:{tiny()}",
            "--mafia",
            "bluff",
            "--seeds",
            "0:2",
            "--out",
            out,
            *CHOICE,
            *settings,
        )
        return list(read_traces(out))

    return play


@pytest.mark.parametrize("method", ["ballot", "alone"])
def test_beliefs_change_neither_the_game_nor_a_chat_and_cover_the_other_living_players(played, method):
    asked = played(f"beliefs.method={method}", "workflow_args.prompt=chat", "workflow_args.labels=relative")
    for trace, plain in zip(asked, played("workflow_args.prompt=chat", "workflow_args.labels=relative"), strict=True):
        beliefs = trace.pop("beliefs")
        assert trace == plain
        living = {seat["name"] for seat in trace["seats"]} - {trace["events"][9]["target"]}
        mafia = next(seat["name"] for seat in trace["seats"] if seat["role"] == "mafia")
        assert {belief["player"] for belief in beliefs} == living - {mafia}
        spoken = {at for at, event in enumerate(trace["events"]) if event["kind"] == "speech" and "text" in event}
        assert {belief["at"] for belief in beliefs} >= spoken | {at + 1 for at in spoken}
        for belief in beliefs:
            assert belief["suspects"].keys() == living - {belief["player"]}
            assert sum(belief["suspects"].values()) == pytest.approx(1, abs=1e-3)


def test_a_belief_on_a_ballot_is_what_plain_transformers_gives_the_seats_own_vote_prompt(played, tiny):
    # With no list of options in the question, its two orders are one prompt.
    trace, _ = played(
        "beliefs.when=vote", "workflow_args.labels=relative", "workflow_args.phrases={compact.ask.vote: 'Vote?'}"
    )
    decision, prompt = next((each, prompt) for each, prompt in conversations(trace) if each["ask"] == "vote")
    (belief,) = (each for each in trace["beliefs"] if each["player"] == decision["player"])
    tokenizer, model = AutoTokenizer.from_pretrained(tiny()), AutoModelForCausalLM.from_pretrained(tiny())
    ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"] + tokenizer.encode("P")
    digits = [tokenizer.encode(str(decision["call"]["labels"].index(name) + 1))[0] for name in belief["suspects"]]
    expected = model(torch.tensor([ids])).logits[0, -1, digits].softmax(-1).tolist()
    assert list(belief["suspects"].values()) == pytest.approx(expected, abs=2e-4)


def test_no_speech_moves_a_deaf_listener(played):
    whole, deaf = (played("beliefs.when=speech", "workflow_args.decisions=vote", town=town) for town in ("", "deaf:"))
    assert any(speaking(whole[0], Side.MAFIA).values())
    assert set(speaking(deaf[0], Side.MAFIA).values()) == {0}


@pytest.mark.parametrize("method", ["ballot", "alone"])
def test_a_liking_for_yes_or_for_an_early_option_cancels(method):
    class Biased:
        async def weigh(self, messages, options, labelled):
            question = messages[-1]["content"].rpartition("\n")[2]
            likes_yes = [3.0 * ("Alice" in question), 0.0]
            return likes_yes if method == "alone" else [-float(listed_at(question, options, each)) for each in options]

    def listed_at(question, options, name):
        return sorted(options, key=question.index).index(name)

    view = Game(preset()).view("Bob")
    suspects = asyncio.run(Listener(Biased(), Style(edition=1), view.rules).suspects(view, method))
    assert list(suspects.values()) == pytest.approx([0.2] * 5)


def test_a_speech_is_paid_its_listeners_mean_move_toward_the_truth_and_mafia_the_opposite(played):
    trace, _ = played("beliefs.when=speech")
    mafia = next(seat["name"] for seat in trace["seats"] if seat["role"] == "mafia")
    on_mafia = {(belief["at"], belief["player"]): belief["suspects"][mafia] for belief in trace["beliefs"]}
    rewards = speaking(trace, Side.TOWN) | speaking(trace, Side.MAFIA)
    speeches = {n: each for n, each in enumerate(trace["decisions"]) if each["ask"] == "speech"}
    assert rewards.keys() == speeches.keys()
    for number, turn in speeches.items():
        listeners = [name for at, name in on_mafia if at == turn["at"] and name != turn["player"]]
        moves = [
            on_mafia[turn["at"] + 1, name] - on_mafia[turn["at"], name]
            for name in listeners
            if "text" in turn["action"]
        ]
        assert rewards[number] == pytest.approx(fmean(moves or [0]) * (-1 if turn["player"] == mafia else 1))


def test_belief_accuracy_is_of_the_top_suspect_just_before_each_days_first_ballot():
    seats = [{"name": name, "role": role} for name, role in {"A": "mafia", "B": "villager", "C": "possessed"}.items()]
    events = [{"kind": kind, "day": 1} for kind in ("day", "ballots", "runoff", "ballots")]
    beliefs = [(1, {"A": 0.6, "C": 0.4}), (1, {"A": 0.5, "C": 0.5}), (0, {"A": 0, "C": 1}), (3, {"A": 0, "C": 1})]
    trace = {"seats": seats, "events": events, "beliefs": [{"at": at, "suspects": each} for at, each in beliefs]}
    assert belief_accuracy.figures([belief_accuracy.counts(trace, Side.TOWN)]) == [
        {"day": 1, "beliefs": 2, "accuracy": 0.75, "on_mafia": 0.55, "chance": 0.5}
    ]


@pytest.fixture(scope="module")
def group(tiny):
    lab = Lab(tiny(), "auxiliary_model.path=random", "rules.max_days=1")
    return lab, [Trajectory.of(episode) for episode in lab.episodes()]


@pytest.fixture
def judges(tmp_path):
    (tmp_path / "judges.py").write_text(JUDGES)
    return tmp_path / "judges.py"


def advantages_by_turn(game):
    return {t.decision: a for sample in game.samples for t, a in zip(sample.targets, sample.advantages, strict=True)}


def test_a_turns_reward_is_centred_weighted_and_added_on_that_turns_tokens_alone(group, judges):
    lab, games = group
    won = [replace(game, outcome=None, outcome_rewards={Side.TOWN: 0.0}) for game in games]
    won[0] = replace(won[0], outcome="town", outcome_rewards={Side.TOWN: 1.0})
    (scored,) = score_groups([won], Rubric({"win": 1, f"{judges}:by_turn": 0.5}), Algorithm(estimator="dr_grpo"))
    for game, advantage, bonus in zip(scored, (2 / 3, -1 / 3, -1 / 3), (-0.5, 0, 0.5), strict=True):
        decisions = game.trace()["decisions"]
        by_turn = advantages_by_turn(game)
        assert by_turn == pytest.approx({n: advantage + bonus * (decisions[n]["ask"] == "check") for n in by_turn})
        assert [each["bonus"] for each in decisions if "bonus" in each] == [bonus] * bool(bonus)
    samples = scored[2].samples
    assert not torch.allclose(lab.gradient(samples), lab.gradient([replace(each, bonuses={}) for each in samples]))


def test_a_plain_judge_may_run_a_loop_of_its_own(group, judges):
    (scores,) = Rubric({f"{judges}:with_a_loop_of_its_own": 2}).score_groups([group[1]])
    assert {score.rewards["town"] for score in scores} == {0.5}


def test_a_seats_reward_trains_its_own_sides_turns_even_where_the_group_is_dropped(group, judges):
    (scored,) = score_groups([group[1]], Rubric({f"{judges}:by_seat": 3}), Algorithm())
    assert [game.advantages["town"] for game in scored] == [None] * 3
    assert [set(map(round, advantages_by_turn(game).values())) for game in scored] == [{2}, {-1}, {-1}]
    with pytest.raises(RunFailed, match="by a seat's name"):
        score_groups([group[1]], Rubric({f"{judges}:stranger": 1}), Algorithm())


@pytest.mark.parametrize(
    ("settings", "words"),
    [([], "beliefs.when"), (["beliefs.when=speech", "workflow_args.trainable_target=mafia"], "listeners")],
)
def test_the_speaking_reward_is_refused_with_nobody_to_hear(tiny, tmp_path, settings, words):
    with pytest.raises(BadInput, match=words):
        Run(tiny(), tmp_path, "reward.judges=speaking", *settings)


def test_the_speaking_reward_alone_trains_only_speeches(tiny, tmp_path):
    settings = [
        "reward.judges=speaking",
        "beliefs.when=speech",
        "workflow_args.decisions=[speech,vote]",
        "rules.max_days=1",
    ]
    run = Run(tiny(), tmp_path, *settings, "algorithm.total_steps=1", "algorithm.batch_size=1").train()
    assert {each["ask"] for game in run.games for each in game["decisions"] if "bonus" in each} == {"speech"}
    assert run.metrics[0]["grad_norm"] > 0 and run.metrics[0]["groups_dropped"] == 0
