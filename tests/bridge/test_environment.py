import subprocess

import pytest

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Kind
from openenv_bridge import MafiaAction, MafiaEnvironment
from tests.servers import program
from tests.support import ROOT


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sead": 1}, "'seed'"),
        ({"playrs": 7}, "'players'"),
        ({"preset": "werewolf8"}, "werewolf"),
        ({"preset": ["mafia6"]}, "preset"),
        ({"seed": -1}, "whole number"),
        ({"seed": "1"}, "whole number"),
        ({"players": True}, "whole number"),
        ({"mafia": 3}, "decided at the deal"),
        ({"discussion": "auction"}, "not known"),
        ({"language": "fr"}, "language"),
        ({"seat": "witch"}, "no side, role or player"),
        ({"seat": "town", "mafia_control": "reveal"}, "does not play mafia"),
        ({"town_control": "reveal"}, "need `seat`"),
    ],
)
def test_a_wrong_reset_is_refused_and_leaves_the_game_as_it_was(options, words):
    environment = MafiaEnvironment()
    first = environment.reset(seed=0, episode_id="mine")
    with pytest.raises(BadInput, match=words):
        environment.reset(**options)
    environment.step(first.legal_actions[0])
    assert environment.state.model_dump() == {"episode_id": "mine", "step_count": 1}


def test_a_step_before_reset_or_after_the_end_is_a_clear_error():
    environment = MafiaEnvironment()
    with pytest.raises(BadInput, match="call reset first"):
        environment.step(MafiaAction(verb="pass"))
    observation = environment.reset()
    while not observation.done:
        observation = environment.step(observation.legal_actions[0])
    with pytest.raises(BadInput, match="game is over"):
        environment.step(MafiaAction(verb="pass"))


@pytest.mark.parametrize("verb", ["kill", "poison", "dance"])
def test_a_role_can_use_only_its_own_actions(verb):
    environment = MafiaEnvironment()
    first = environment.reset(seed=0, seat="detective")
    action = MafiaAction(verb=verb, target=first.legal_actions[0].target)
    warned = environment.step(action)
    assert (warned.ask, warned.events[-1].kind) == ("check", Kind.WARNING)
    assert not any(event.kind is Kind.CHECK for event in environment.step(action).events)


@pytest.mark.parametrize("seat", ["villager", "werewolf", "good_guy", "Alice"])
def test_a_single_seat_sees_only_its_own_turns_and_counts_only_its_own_steps(seat):
    environment = MafiaEnvironment()
    for seed in range(8):
        options = {"seat": seat, "town_control": "coordinated", "mafia_control": "bluff"}
        observation, steps = environment.reset(seed=seed, preset="werewolf7", **options), 0
        me = observation.current_player
        while not observation.done:
            assert (observation.current_player, environment.state.step_count) == (me, steps)
            assert all(event.audience is None or me in event.audience for event in observation.events)
            observation, steps = environment.step(observation.legal_actions[0]), steps + 1
        assert me is None or observation.reward == observation.rewards[me]


def test_if_the_seat_dies_before_it_acts_reset_returns_the_finished_game():
    environment = MafiaEnvironment()
    over = next(first for seed in range(50) if (first := environment.reset(seed=seed, seat="villager")).done)
    assert (environment.state.step_count, over.reward) == (0, 1 if over.outcome == "town" else -1)


@pytest.mark.slow
def test_openenv_validates_the_package():
    command = [program("openenv"), "validate", "openenv_bridge", "--level", "static"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_rule_with_no_effect_is_logged(caplog):
    MafiaEnvironment().reset(discussion="bidding", discussion_rounds=2)
    assert "rules.discussion_rounds has no effect" in caplog.text
