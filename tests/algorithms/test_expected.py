"""The `expected` estimator, checked against every game that a small table can play."""

from collections import Counter
from statistics import fmean

import pytest

from mafia_workflow.algorithms.expected import expected_advantages
from mafia_workflow.engines.chat import Completion
from mafia_workflow.players.player import Call
from mafia_workflow.rules import Action, Ask, Game, Kind, Role, Ruling, Side, Verb, chance, preset
from mafia_workflow.rules.settings import NAMES
from mafia_workflow.workflow.episode import Decision, Episode, Match, Stop
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.support import control
from tests.training.in_process import Run

MINI = preset("mini", discussion_rounds=1)
TWO_DAYS = preset("mini", players=6, discussion_rounds=1, max_days=2, runoff=True)


def choices(view, votes):
    """Each move of a table policy: its action, its chance, the draws behind it, and the voter's chances.

    A draw is a situation, an option and its chance. The Detective speaks or not, and that moves the votes.
    """
    heard = sum(bool(event.text) for event in view.events)
    situation = (view.player, view.day, view.turn.ask, heard)
    if view.turn.ask is Ask.SPEECH and view.role is Role.DETECTIVE and view.day == 1:
        for text, p in (("", 0.7), ("Listen.", 0.3)):
            yield Action(Verb.SPEAK, text=text), p, [(situation, text, p)], None
    elif view.turn.ask is Ask.SPEECH or view.player not in view.alive[:3] or len(view.turn.options) == 1:
        yield view.turn.options[0], 1.0, [], None
    else:
        first, second = view.turn.options[0], view.turn.options[-1]
        is_reasoned = votes == "reasoned" and view.role is Role.DETECTIVE
        for thought, p_thought in ((0, 0.4), (1, 0.6)) if is_reasoned else ((0, 1.0),):
            p_first = 0.1 + 0.8 * chance.uniform(*situation, thought)
            for action, p in ((first, p_first), (second, 1 - p_first)):
                draws = [((*situation, thought), action.target, p), *[(situation, thought, p_thought)] * is_reasoned]
                is_known = votes != "text" or view.role is not Role.DETECTIVE
                known = ((first.target, second.target), (p_first, 1 - p_first), is_reasoned) if is_known else None
                yield action, p_thought * p, draws, known


def every_game(rules, votes):
    """Each game with its chance, and the draws of each of its decisions."""
    deal = dict(zip(NAMES, rules.cast, strict=False))
    town = frozenset({Role.DETECTIVE, Role.VILLAGER})
    match = Match(rules, 0, Lineup(dict.fromkeys(rules.roles, control("random")), town), context={"phase": "train"})

    def grow(game, decisions, draws, so_far):
        if game.is_terminal:
            yield Trajectory.of(Episode(match, game, decisions, Stop.FINISHED)), so_far, draws
            return
        view = game.view(game.current_player)
        for action, p, drawn, known in choices(view, votes):
            targets, chances, is_reasoned = known or ((), (), False)
            completion = Completion("", choice_chances=chances, choice_start=int(is_reasoned))
            call = Call(0, (), completion, choice_targets=targets) if drawn else None
            made = [
                *decisions,
                Decision(view.player, view.turn.ask, len(game.events), action, Ruling.ACCEPTED, None, call),
            ]
            after = game.copy()
            after.apply(view.player, action)
            tie = next((e.players for e in after.events[len(game.events) :] if e.kind is Kind.DRAW), ())
            for name in tie or [None]:
                if name:
                    after = Game(rules, deal=deal, ties=(*game.ties, name))
                    for each in made:
                        after.apply(each.player, each.action)
                yield from grow(after, made, [*draws, drawn], so_far * p / max(1, len(tie)))

    return list(grow(Game(rules, deal=deal), [], [], 1.0))


def moments(games, advantages_of, firsts):
    """The mean and the mean square of the gradient, by the logit of each option in each situation."""
    mean, square = Counter(), 0.0
    for game, p_game, draws in games:
        gradient = Counter()
        for number, advantage in advantages_of(game).items():
            for situation, option, p in draws[number]:
                # Each draw has two options, so the first's logit has the whole gradient, up to its sign.
                first = firsts.setdefault(situation, option)
                gradient[situation] += advantage * (1 - p) * (1 if option == first else -1)
        mean.update({situation: p_game * value for situation, value in gradient.items()})
        square += p_game * sum(value**2 for value in gradient.values())
    return dict(mean), square


@pytest.mark.parametrize(
    ("rules", "votes"), [(MINI, "choice"), (MINI, "reasoned"), (MINI, "text"), (TWO_DAYS, "choice")]
)
def test_its_mean_gradient_is_that_of_the_reward_and_its_noise_is_less(rules, votes):
    games = every_game(rules, votes)
    # The longest games that Town wins and loses, so that later days take their baseline from the group.
    peers = {game.outcome: game for game, _, _ in sorted(games, key=lambda each: len(each[0].events))}.values()
    assert sum(p for _, p, _ in games) == pytest.approx(1)
    win_rate = sum(p * game.outcome_rewards[Side.TOWN] for game, p, _ in games)

    def plain(game):
        town = {seat.name for seat in game.seats if seat.trainable}
        turns = [number for number, turn in enumerate(game.decisions) if turn.call and turn.player in town]
        return dict.fromkeys(turns, game.outcome_rewards[Side.TOWN] - win_rate)

    def expected(game):
        rewards = [each.outcome_rewards[Side.TOWN] for each in (game, *peers)]
        return expected_advantages([game, *peers], rewards, Side.TOWN, win_weight=1.0)[0] or {}

    firsts = {}
    true_mean, plain_noise = moments(games, plain, firsts)
    mean, noise = moments(games, expected, firsts)
    assert max(map(abs, true_mean.values())) > 0.01
    assert {situation: mean.get(situation, 0) for situation in true_mean} == pytest.approx(true_mean, abs=1e-6)
    if (rules, votes) == (MINI, "choice"):
        assert noise < plain_noise / 2


def test_a_void_game_gets_no_advantage_and_is_no_baseline():
    (first, _, _), *_, (last, _, _) = every_game(MINI, "choice")
    alone = expected_advantages([first], [1.0], Side.TOWN, 1.0)
    assert expected_advantages([first, last], [1.0, None], Side.TOWN, 1.0) == [*alone, None]


def test_a_long_game_that_its_whole_group_loses_gives_its_ballots_no_offset(tiny, tmp_path):
    settings = ["workflow_args.preset=werewolf7", "algorithm.estimator=expected", "algorithm.total_steps=1"]
    games = Run(tiny(), tmp_path / "run", *settings).train().games
    won = {game["context"]["group"] for game in games if game["outcome"] == "town"}
    lost = [game for game in games if game["context"]["group"] not in won]
    advantages = [turn["bonus"] for game in lost for turn in game["decisions"] if "bonus" in turn]
    assert len(advantages) > 20 and abs(fmean(advantages)) < 0.1
    trained = [game for game in games if any("bonus" in turn for turn in game["decisions"])]
    assert {game["advantages"]["town"] for game in trained} == {0}, "Null would mean dropped."
