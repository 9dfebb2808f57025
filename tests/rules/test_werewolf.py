import pytest

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Action, Ask, Game, Kind, Outcome, Ruling, Verb, preset
from tests.support import do, seated, skip, vote_out


def night(game, victim, potion=("pass",)):
    skip(game, "talk")
    for name, request in list(game.requests.items()):
        if request.ask is Ask.KILL and victim:
            do(game, name, "kill", victim)
        while request.ask is Ask.KILL and name in game.requests and not victim:
            game.reject(name, "asleep")
    skip(game, "check", "protect")
    if potion and game.current_player and game.requests[game.current_player].ask is Ask.POTION:
        do(game, game.current_player, *potion)
    return game


def seen(game, player, kind):
    return [event for event in game.view(player).events if event.kind is kind]


def test_wolves_know_their_partners_and_nobody_else_does():
    game = seated("werewolf9")
    assert [game.view(name).events[0].players for name in ("Alice", "Carl", "David")] == [
        ("Bob", "Carl"),
        ("Alice", "Bob"),
        (),
    ]


@pytest.mark.parametrize(("second", "speeches"), [("Emily", 2), ("Fred", 6)])
def test_wolf_talk_is_private_and_ends_early_on_agreement(second, speeches):
    game = seated("werewolf7")
    while game.requests[game.current_player].ask is Ask.TALK:
        do(game, game.current_player, "talk", "Emily" if game.current_player == "Alice" else second, "psst")
    assert (len(seen(game, "Bob", Kind.TALK)), seen(game, "Carl", Kind.TALK)) == (speeches, [])
    assert game.apply("Alice", Action(Verb.KILL, "Bob"))[0] is Ruling.WARNED


def test_the_seer_learns_an_exact_role():
    game = seated("werewolf7")
    skip(game, "talk", "kill")
    do(game, "Carl", "check", "David")
    assert seen(game, "Carl", Kind.CHECK)[0].role == "witch"


def test_the_witch_is_told_the_victim_only_while_she_has_the_heal():
    game = night(seated("werewolf7"), "Emily", ("heal", "Emily"))
    assert len(game.alive) == 7
    vote_out(game, "Fred")
    skip(game, "last_words")
    night(game, "Emily", potion=None)
    assert [event.day for event in seen(game, "David", Kind.VICTIM)] == [1]
    assert {option.verb for option in game.requests["David"].options} == {Verb.PASS, Verb.POISON}


@pytest.mark.parametrize(("name", "witch", "may"), [("werewolf7", "David", True), ("werewolf9", "Emily", False)])
def test_the_witch_may_heal_herself_only_in_werewolf7(name, witch, may):
    game = night(seated(name), witch, potion=None)
    assert (Action(Verb.HEAL, witch) in game.requests[witch].options) is may


def test_poison_works_on_a_night_with_no_kill():
    game = night(seated("werewolf7"), None, ("poison", "Alice"))
    assert [event.target for event in seen(game, "Fred", Kind.DEATH)] == ["Alice"]
    assert game.requests[game.current_player].ask is Ask.SPEECH


def test_the_dead_are_announced_once_each_in_seat_order_with_no_cause_or_role():
    def dawn(killed, poisoned):
        return night(seated("werewolf9", last_words=False), killed, ("poison", poisoned)).view("Jane").events

    assert dawn("George", "Henry") == dawn("Henry", "George")
    assert [(e.target, e.role) for e in dawn("Henry", "George") if e.kind is Kind.DEATH] == [
        ("George", None),
        ("Henry", None),
    ]
    assert sum(event.kind is Kind.DEATH for event in dawn("Henry", "Henry")) == 1


def test_last_words_are_for_the_first_nights_victim_and_the_voted_out():
    game = night(seated("werewolf9"), "George", ("poison", "Alice"))
    vote_out(game, "Henry")
    skip(game, "last_words")
    night(game, "Jane")
    assert [event.player for event in seen(game, "Bob", Kind.LAST_WORDS)] == ["George", "Henry"]
    assert game.requests[game.current_player].ask is Ask.SPEECH


@pytest.mark.parametrize(
    ("killed", "potion", "shoots"),
    [("Fred", ("pass",), True), ("Fred", ("poison", "Fred"), False), ("Jane", ("poison", "Fred"), False)],
)
def test_the_hunter_shoots_if_killed_by_wolves_and_not_poisoned(killed, potion, shoots):
    game = night(seated("werewolf9"), killed, potion)
    skip(game, "last_words")
    assert (game.requests[game.current_player].ask is Ask.SHOOT) is shoots


def test_a_voted_out_hunter_can_win_the_game_with_the_shot():
    game = seated("werewolf9", mafia=1, first_phase="day")
    vote_out(game, "David")
    skip(game, "last_words")
    do(game, "David", "shoot", "Alice")
    assert game.outcome is Outcome.TOWN


@pytest.mark.parametrize(
    ("victim", "poisoned", "outcome", "alive"),
    [
        ("Hunter", "Wolf", Outcome.TOWN, ("Witch", "A")),
        ("Witch", "Wolf", Outcome.TOWN, ("Hunter", "A")),
        ("Witch", "Hunter", Outcome.MAFIA, ("Wolf", "A")),
    ],
)
def test_when_the_last_wolf_the_witch_and_the_hunter_fall_together_dawn_decides(victim, poisoned, outcome, alive):
    deal = {"Wolf": "werewolf", "Witch": "witch", "Hunter": "hunter", "A": "villager"}
    game = night(Game(preset("werewolf9", players=4, mafia=1, seer=False), deal=deal), victim, ("poison", poisoned))
    assert (game.outcome, game.alive, game.current_player) == (outcome, alive, None)
    assert game.returns()["Witch"] == game.returns()["Hunter"] == -game.returns()["Wolf"]


def test_the_witch_and_the_hunter_can_take_both_wolves_in_one_night():
    deal = {"W1": "werewolf", "W2": "werewolf", "Witch": "witch", "Hunter": "hunter", "A": "villager"}
    rules = preset("werewolf9", players=5, mafia=2, seer=False, last_words=False)
    game = night(Game(rules, deal=deal), "Hunter", ("poison", "W1"))
    do(game, "Hunter", "shoot", "W2")
    assert (game.outcome, game.alive) == (Outcome.TOWN, ("Witch", "A"))


def test_the_doctor_shields_from_the_kill():
    game = seated(doctor=True)
    do(game, "Alice", "kill", "Fred")
    do(game, "Carl", "protect", "Fred")
    skip(game, "check")
    assert (len(game.alive), len(seen(game, "Fred", Kind.QUIET_NIGHT)), seen(game, "Fred", Kind.PROTECT)) == (6, 1, [])


def test_with_abstention_and_self_votes_nobody_need_leave():
    game = seated(first_phase="day", discussion_rounds=0, abstain=True, self_vote=True)
    assert "Alice" in game.requests["Alice"].targets(Verb.VOTE)
    for name in game.alive:
        do(game, name, "pass")
    assert (len(game.alive), len(seen(game, "Bob", Kind.NOBODY_OUT))) == (6, 1)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"mafia": 3}, "decided at the deal"),
        ({"mafia": 0}, "from 1"),
        ({"players": 21}, "from 4 to 20"),
        ({"players": 4, "seer": True, "witch": True, "hunter": True}, "needs 5 seats"),
    ],
)
def test_an_impossible_cast_is_refused_with_the_reason(changes, reason):
    with pytest.raises(BadInput, match=reason):
        preset(**changes)
