import pytest

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Action, Game, Kind, Outcome, Ruling, Verb, preset
from tests.support import do, scripted_game, seated, skip, vote_out


def first_day(**changes):
    game = seated(**changes)
    do(game, "Alice", "kill", "Fred")
    do(game, "Bob", "check", "Alice")
    return game


def of_kind(events, kind):
    return [event for event in events if event.kind is kind]


def test_tonights_victim_still_acts_and_is_revealed_at_dawn():
    game = seated()
    do(game, "Alice", "kill", "Bob")
    do(game, "Bob", "check", "Alice")
    (check,), (death,) = of_kind(game.events, Kind.CHECK), of_kind(game.events, Kind.DEATH)
    assert (check.is_mafia, check.role, check.audience) == (True, None, ("Bob",))
    assert (death.target, death.role) == ("Bob", "detective")


def test_the_order_moves_on_by_one_seat_each_round():
    game = first_day()
    skip(game, "speech")
    order = list(game.orders[0])
    speakers = [event.player for event in of_kind(game.events, Kind.SPEECH)]
    assert speakers == order + order[1:] + order[:1] + order[2:] + order[:2]


def test_overpower_is_announced_at_once_and_spoken_in_the_targets_slot():
    game = first_day(discussion_rounds=1)
    first, second, third, fourth, fifth = game.orders[0]
    do(game, first, "overpower", third, "later")
    assert (game.events[-1].kind, game.events[-1].text) == (Kind.OVERPOWER, "")
    assert set(game.requests[second].targets(Verb.OVERPOWER)) == {fourth, fifth}
    do(game, second, "speak", text="now")
    assert game.current_player == fourth
    spoken = [(event.player, event.target, event.text) for event in of_kind(game.events, Kind.SPEECH)]
    assert spoken == [(second, None, "now"), (first, third, "later")]


def test_a_speech_has_at_most_500_characters():
    game = first_day()
    ruling, mistake = game.apply(game.current_player, Action(Verb.SPEAK, text="x" * 501))
    assert (ruling, "500" in mistake) == (Ruling.WARNED, True)
    do(game, game.current_player, "speak", text="x" * 500)


def test_under_claims_only_the_menu_may_be_said():
    game = first_day(speech="claims")
    assert game.apply(game.current_player, Action(Verb.SPEAK, text="hello"))[0] is Ruling.WARNED
    do(game, game.current_player, "speak", text="I checked Fred: not Mafia")


def test_a_tie_has_one_runoff_and_then_a_draw():
    game = first_day(discussion_rounds=0)
    for voter, target in {
        "Alice": "Bob",
        "Bob": "Alice",
        "Carl": "Alice",
        "David": "Bob",
        "Emily": "Carl",
    }.items():
        do(game, voter, "vote", target)
    assert game.requests["Carl"].targets(Verb.VOTE) == ("Alice", "Bob")
    for voter, target in {"Alice": "Bob", "Bob": "Alice", "Carl": "Alice", "David": "Bob"}.items():
        do(game, voter, "vote", target)
    assert [game.reject("Emily", "no") for _ in range(2)] == [Ruling.WARNED, Ruling.FORFEITED]
    assert of_kind(game.events, Kind.VOTED_OUT)[0].target == game.ties[0]
    assert len(of_kind(game.events, Kind.RUNOFF)) == len(of_kind(game.events, Kind.DRAW)) == 1


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (Action(Verb.VOTE, "Bob"), "yourself"),
        (Action(Verb.VOTE, "Fred"), "has left"),
        (Action(Verb.VOTE, "Zed"), "No player has that name"),
        (Action(Verb.VOTE), "No player was named"),
        (Action(Verb.PASS), "cannot pass"),
        (Action(Verb.KILL, "Carl"), "cannot kill"),
        (Action(Verb.VOTE, "Carl", "psst"), "no text"),
    ],
)
def test_an_illegal_move_gets_a_warning_that_names_it(action, words):
    ruling, mistake = first_day(discussion_rounds=0).apply("Bob", action)
    assert (ruling, words in mistake) == (Ruling.WARNED, True)


def test_a_warning_lasts_for_one_turn():
    game = first_day()
    player = game.current_player
    assert game.reject(player, "no") is Ruling.WARNED
    skip(game, "speech")
    assert game.reject(player, "no") is Ruling.WARNED


def test_a_game_still_open_after_the_fifth_vote_is_a_draw():
    game = seated()
    while game.current_player:
        game.reject(game.current_player, "no")
    assert (game.outcome, game.events[-1].day, set(game.returns().values())) == (Outcome.DRAW, 5, {0})


def test_the_dead_share_their_sides_result():
    game = first_day()
    vote_out(game, "Alice")
    assert game.returns() == {"Alice": -1, "Bob": 1, "Carl": 1, "David": 1, "Emily": 1, "Fred": 1}
    with pytest.raises(BadInput, match="over"):
        game.apply("Bob", Action(Verb.PASS))


@pytest.mark.parametrize("players", [4, 5, 11, 20])
def test_players_adds_or_removes_villagers(players):
    game = scripted_game(preset(players=players), 0)
    assert sorted(game.roles.values()) == ["detective", "mafia", *["villager"] * (players - 2)]
    assert game.is_terminal


def test_every_name_and_seat_is_mafia_about_equally_often():
    deals = [Game(preset(), seed).roles for seed in range(3000)]
    for place, name in enumerate(sorted(deals[0])):
        assert sum(deal[name] == "mafia" for deal in deals) == pytest.approx(500, abs=75)
        assert sum(list(deal.values())[place] == "mafia" for deal in deals) == pytest.approx(500, abs=75)


def test_a_verb_given_as_text_counts():
    game = Game(preset(first_phase="day", discussion_rounds=0), seed=0)
    first, second = game.alive[:2]
    for name in game.alive:
        game.apply(name, Action("vote", second if name == first else first))
    assert first not in game.alive
