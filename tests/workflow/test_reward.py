"""The table of reward and blame, row by row."""

from dataclasses import replace

import pytest

from mafia_workflow.errors import Outage
from mafia_workflow.rules import Outcome, Ruling, Side, preset
from mafia_workflow.workflow.episode import Match, Stop
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.reward import rewards
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.support import FakeChatModel, between, control, episodes, fake_player, first_option

RULES = preset(discussion_rounds=0)


def nonsense(_):
    return "Wait and see"


def play(town=first_option, mafia=first_option, trained=(Side.TOWN,), ends=True, seeds=(0,), rules=RULES):
    specs = {side: fake_player(side) for side in Side}
    players = {role: specs[role.side] for role in rules.roles}
    trainable = frozenset(role for role in rules.roles if role.side in trained)
    matches = [Match(rules, seed, Lineup(players, trainable), ends_on_error=ends) for seed in seeds]
    return episodes(matches, {specs[Side.TOWN]: FakeChatModel(town), specs[Side.MAFIA]: FakeChatModel(mafia)})


def test_a_win_is_one_and_a_loss_or_a_draw_is_nothing():
    played = play(seeds=range(20)) + play(seeds=range(20), rules=preset(discussion_rounds=0, max_days=1))
    assert {(e.game.outcome, rewards(e)[Side.TOWN]) for e in played} == {
        ("town", 1),
        ("mafia", 0),
        ("draw", 0),
    }


def test_a_trainable_seat_with_no_legal_action_ends_the_game_with_the_penalty():
    (episode,) = play(town=nonsense)
    assert (episode.stop, rewards(episode)) == (Stop.POLICY_ERROR, {Side.TOWN: -0.1})
    assert [d.ruling for d in episode.decisions if episode.is_trainable(d.player)] == ["warned", "forfeited"]


def test_under_forfeit_play_goes_on_and_the_penalty_is_taken_once():
    def bad_checks(query):
        return "hm" if "Whom do you check" in query.messages[-1]["content"] else first_option(query)

    played = play(town=bad_checks, ends=False, seeds=range(20))
    assert {(e.stop, e.game.outcome, rewards(e)[Side.TOWN]) for e in played} == {
        (Stop.FINISHED, Outcome.TOWN, 0.9),
        (Stop.FINISHED, Outcome.MAFIA, -0.1),
    }


def test_one_sides_error_voids_the_game_for_the_other():
    (episode,) = play(mafia=nonsense, trained=tuple(Side))
    assert rewards(episode) == {Side.TOWN: None, Side.MAFIA: -0.1}


def test_a_frozen_seats_error_costs_only_its_turn():
    (episode,) = play(mafia=nonsense)
    assert any(decision.ruling is Ruling.FORFEITED for decision in episode.decisions)
    assert (episode.stop, rewards(episode)[Side.TOWN]) == (
        Stop.FINISHED,
        episode.game.outcome is Outcome.TOWN,
    )


@pytest.mark.parametrize(("failures", "stop"), [(1, Stop.FINISHED), (2, Stop.VOID)])
def test_an_outage_is_retried_and_then_void(failures, stop):
    faults = [Outage("down")] * failures

    def flaky(query):
        if faults:
            raise faults.pop()
        return first_option(query)

    (episode,) = play(mafia=flaky)
    assert (episode.stop, rewards(episode)[Side.TOWN] is None) == (stop, stop is Stop.VOID)


def test_a_bug_stops_everything():
    with pytest.raises(ZeroDivisionError):
        play(mafia=lambda _: 1 / 0)


def test_under_a_rubric_an_illegal_move_scores_below_every_finished_game():
    match = between(preset(), 0, control("random"), control("random"), preset().roles)
    finished = Trajectory.of(episodes([match])[0])
    erred = replace(finished, stop=Stop.POLICY_ERROR, outcome_rewards={Side.TOWN: -0.1, Side.MAFIA: None})
    ((honest, illegal),) = Rubric({"vote_accuracy": -50, "win": -1}).score_groups([[finished, erred]])
    assert honest.rewards[Side.TOWN] < -1
    assert illegal.rewards == {Side.TOWN: pytest.approx(honest.rewards[Side.TOWN] - 0.1), Side.MAFIA: None}
