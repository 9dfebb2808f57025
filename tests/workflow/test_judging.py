"""Judges that fail, exit, meddle or answer in NumPy, and the turn that a speech is credited to."""

import logging
from functools import partial

import pytest

from mafia_workflow import RunFailed, Side, evaluate, play, preset, time_limit
from mafia_workflow.workflow.rewards import judging
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.rewards.speaking import speaking
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.support import between, control, episodes
from tests.training.in_process import Run

JUDGES = """
import asyncio, collections, sys

tries = collections.Counter()

async def exits(trace, side):
    sys.exit(0)

async def exits_in_a_task(trace, side):
    await asyncio.gather(exits(trace, side))

async def fails_once(trace, side):
    tries[trace["seed"]] += 1
    if tries[trace["seed"]] == 1:
        raise ConnectionError("500")
    return 1

def fails_on_one(trace, side):
    return 1 / trace["context"].get("rollout", trace["seed"])

def fails_always(trace, side):
    raise ConnectionError("500")

def meddles(trace, side):
    trace["events"].clear()
    return 0

def counts(trace, side):
    return len(trace["events"])

def in_numpy(trace, side):
    import numpy
    return numpy.bool_(True)

def in_torch(trace, side):
    import torch
    return torch.tensor([0.5])
"""


@pytest.fixture(autouse=True)
def judges(tmp_path, monkeypatch):
    monkeypatch.setattr(judging, "WAITS_SECONDS", (0, 0))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "judges.py").write_text(JUDGES)


def rewards(*names):
    rules = preset()
    town = [role for role in rules.roles if role.side is Side.TOWN]
    matches = [between(rules, seed, control("random"), control("random"), town) for seed in range(3)]
    group = [Trajectory.of(each) for each in episodes(matches)]
    (scores,) = Rubric({f"judges.py:{name}": 1 for name in names}).score_groups([group])
    return [score.rewards[Side.TOWN] for score in scores]


@pytest.mark.parametrize("judge", ["exits", "exits_in_a_task"])
def test_an_exit_is_a_failure_with_the_judges_name(judge):
    with pytest.raises(RunFailed, match=f"{judge} raised SystemExit"):
        rewards(judge)


def test_a_failure_is_tried_again_and_only_one_that_lasts_stops_the_run():
    assert rewards("fails_once") == [1, 1, 1]
    assert rewards("fails_on_one") == [None, 1, 0.5]
    with pytest.raises(RunFailed, match=r"fails_always keeps failing on 3 of 3 games.*500.*judges.py, line"):
        rewards("fails_always")


def test_a_run_counts_the_games_that_were_left_out_and_says_what_its_reward_is(tiny, tmp_path, caplog):
    caplog.set_level(logging.INFO, "mafia_workflow")
    run = Run(tiny(), tmp_path / "run", 'reward.judges={"judges.py:fails_on_one": 2}', "algorithm.total_steps=1")
    assert run.train().metrics[0]["unjudged"] == 3
    assert "The reward is 1 * win + 2 * judges.py:fails_on_one." in caplog.text


def test_a_judge_cannot_change_what_the_next_one_sees():
    assert rewards("meddles", "counts") == rewards("counts") != [0, 0, 0]


def test_numpy_and_tensors_are_verdicts():
    assert rewards("in_numpy", "in_torch") == [1.5] * 3


def test_a_player_cannot_change_the_menu_of_later_games():
    def meddler(view):
        view.menu.clear()
        return view.legal_actions[0]

    before = play("babble", overrides=["rules.speech=claims"])
    play(meddler, overrides=["rules.speech=claims"])
    assert play("babble", overrides=["rules.speech=claims"]) == before


def test_the_same_words_are_each_credited_to_the_turn_that_wrote_them():
    def parrot(view):
        """It overpowers in the first round, and speaks in its own slot afterwards."""
        has_overpowered = any(event.kind == "overpower" and event.player == view.player for event in view.events)
        action = view.legal_actions[0 if has_overpowered else -1]
        return action._replace(text="Trust me.") if view.request.ask == "speech" else action

    credited = 0
    for trace in play(mafia=parrot, seeds="0:10"):
        mafia, listener = (next(s["name"] for s in trace["seats"] if s["role"] == r) for r in ("mafia", "villager"))
        places = range(len(trace["events"]))
        # Each speech moves belief by an amount that tells its place.
        trace["beliefs"] = [{"player": listener, "at": at, "suspects": {mafia: at * (at - 1) / 2}} for at in places]
        for number, reward in speaking(trace, Side.MAFIA).items():
            action, speech = trace["decisions"][number]["action"], trace["events"][round(-reward)]
            assert (speech["player"], speech.get("target")) == (mafia, action.get("target"))
            credited += "target" in action
    assert credited > 5


@pytest.mark.parametrize("is_async", [True, False])
def test_a_judge_that_never_answers_is_named_and_given_up(tmp_path, monkeypatch, caplog, is_async):
    stall = "await asyncio.Event().wait()" if is_async else "threading.Event().wait()"
    code = f"{'async ' * is_async}def stalls(trace, side):\n    if trace['seed'] == 1:\n        {stall}\n    return 1"
    (tmp_path / "slow.py").write_text(f"import asyncio, threading\n{code}")
    for module in (judging, time_limit):
        monkeypatch.setattr(module, "NOTICE_SECONDS", 0.05)
    judge = f"{tmp_path}/slow.py:stalls"
    judged = partial(evaluate, seeds="0:4", controls=False, judges=[judge], overrides=["reward.timeout_seconds=0.3"])
    if is_async:
        assert judged()["results"][0]["judges"]["stalls"]["games"] == 3 and "no answer in 0.3 seconds" in caplog.text
    else:
        with pytest.raises(RunFailed, match=r"stalls gave no answer in 0\.3 seconds"):
            judged()
    assert f"Waiting for the judge {judge}" in caplog.text
