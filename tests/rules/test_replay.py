import pytest

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Game, Move, preset, replay
from tests.support import VARIANTS, any_action


def finish(game, *key, moves=None):
    while player := game.current_player:
        action = any_action(game.view(player), *key, len(game.events), player)
        game.apply(player, action)
        if moves is not None:
            moves.append(Move(player, action))
    return game


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_game_replays_from_its_record_with_no_seed(variant):
    for seed in range(1, 11):
        moves = []
        game = finish(Game(VARIANTS[variant], seed), seed, moves=moves)
        assert replay(VARIANTS[variant], game.roles, moves, game.ties, game.orders).events == game.events


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_copy_made_at_any_point_plays_on_alone(variant):
    game = Game(VARIANTS[variant], 3)
    whole = finish(game.copy()).events
    while player := game.current_player:
        assert finish(game.copy()).events == whole
        finish(game.copy(), "another way")
        game.apply(player, any_action(game.view(player), len(game.events), player))
    assert game.events == whole


def test_a_record_that_does_not_fit_is_refused():
    with pytest.raises(BadInput, match="exactly this cast"):
        Game(preset(), deal={"A": "mafia"})
    with pytest.raises(BadInput, match="given order"):
        Game(preset(first_phase="day"), orders=[["Alice"]])
    with pytest.raises(BadInput, match="tie result"):
        finish(Game(preset(discussion="bidding"), ties=["Nobody"]))
