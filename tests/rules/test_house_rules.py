"""The Possessed, the Medium, and the rule settings of public Werewolf logs."""

import operator

import pytest

from mafia_workflow import Action, BadInput, Game, Role, Rules, Verb, claims_in, play, preset
from mafia_workflow.config.schema import Style
from mafia_workflow.players.prompting.phrasebook import built_in
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.reading.reader import read
from mafia_workflow.rules.powers import power_of
from mafia_workflow.rules.roles import SPECIALS
from tests.support import do, seated, skip, vote_out


def told(game, player, kind):
    return [event for event in game.view(player).events if event.kind == kind]


@pytest.mark.parametrize("role", SPECIALS)
def test_each_special_role_has_its_module_its_flag_and_its_phrases(role):
    assert power_of(role) != power_of(Role.VILLAGER) and role in Rules(players=9, **{role: True}).cast
    for language in ("en", "zh"):
        assert {f"role.{role}", f"rules.{role}"} <= built_in(language).keys()
    assert claims_in(f"I am the {role}.", ["Bob"])[0].role is role


def test_the_aiwolf_casts():
    assert preset("aiwolf5").cast == ("werewolf", "detective", "possessed", "villager", "villager")
    assert preset("aiwolf13").cast == (
        *["werewolf"] * 3,
        "detective",
        "doctor",
        "possessed",
        "medium",
        *["villager"] * 6,
    )


def test_the_possessed_is_a_stranger_to_mafia_looks_like_a_villager_and_wins_with_them():
    game = seated("aiwolf5", detective=False, seer=True)  # Alice is the wolf, Bob the Seer and Carl the Possessed.
    assert game.view("Alice").events[0].players == game.view("Carl").events[0].players == ()
    do(game, "Bob", "check", "Carl")
    assert [(event.role, event.is_mafia) for event in told(game, "Bob", "check")] == [("villager", False)]
    vote_out(game, "David")
    assert not game.is_terminal, "One wolf among four is no parity, though the Possessed is on its side."
    do(game, "Alice", "kill", "Carl")
    do(game, "Bob", "check", "Alice")
    vote_out(game, "Emily")
    assert game.returns() == {"Alice": 1, "Bob": -1, "Carl": 1, "David": -1, "Emily": -1}


def test_town_wins_with_the_possessed_alive():
    game = seated("aiwolf5")
    skip(game, "check")
    vote_out(game, "Alice")
    assert (game.outcome, game.returns()["Carl"]) == ("town", -1)


def test_the_medium_alone_is_told_of_the_player_last_voted_out_and_has_no_turn():
    game = seated("aiwolf13")  # Three wolves, and then David to George: Detective, Doctor, Possessed, Medium.
    assert list(game.requests) == ["David"], "The first night has checks and nothing else."
    skip(game, "check")
    assert len(game.alive) == 13 and not told(game, "George", "vision")
    for out, victim in (("Alice", "Henry"), ("Fred", "Jane")):
        vote_out(game, out)
        skip(game, "talk")
        assert "George" not in game.requests
        for wolf in ("Bob", "Carl"):
            do(game, wolf, "kill", victim)
        skip(game, "check", "protect")
    assert [(e.target, e.is_mafia) for e in told(game, "George", "vision")] == [("Alice", True), ("Fred", False)]
    assert not told(game, "David", "vision")


def test_a_first_night_with_no_kill_wakes_no_witch():
    game = seated("werewolf7", first_night_kill=False)
    skip(game, "check")
    assert [event.kind for event in game.view("David").events] == ["role", "night", "quiet_night", "day"]


@pytest.mark.parametrize(("language", "reply"), [("en", "Answer: I pass."), ("zh", "回答：跳过")])
def test_a_night_action_may_be_a_pass_which_the_prompt_offers_and_the_reader_takes(language, reply):
    game = seated(night_pass=True, doctor=True)
    prompter = prompter_for(Style(language=language), game.view("Alice").rules)
    for player in list(game.requests):
        view = game.view(player)
        assert prompter.say("ask.may_pass") in prompter.recap(view, ())
        assert game.apply(player, read(reply, False, view, prompter.answers(view)))[0] == "accepted"
    assert [event.kind for event in game.events[6:]] == ["night", "quiet_night", "day"]
    assert seated().apply("Alice", Action(Verb.PASS))[0] == "warned"


def test_mafia_may_kill_themselves_only_under_kill_partner():
    assert seated().apply("Alice", Action(Verb.KILL, "Alice"))[0] == "warned"
    controls = (play(seeds="0:30", overrides=f"rules.kill_partner={allowed}") for allowed in (True, False))
    assert operator.eq(*([game["events"] for game in games] for games in controls)), "No control does so."
    game = seated(kill_partner=True)
    do(game, "Alice", "kill", "Alice")
    skip(game, "check")
    assert game.outcome == "town"


@pytest.mark.parametrize(("victim", "outcome"), [("Bob", "mafia"), ("Carl", None)])
def test_side_kill_is_won_when_the_special_roles_are_gone(victim, outcome):
    game = seated(mafia_wins="side_kill")
    do(game, "Alice", "kill", victim)
    skip(game, "check")
    assert game.outcome == outcome


def test_side_kill_plays_on_past_parity_until_the_villagers_are_gone():
    game = seated(players=5, mafia=2, mafia_wins="side_kill")  # Carl is the Detective.
    for wolf in ("Alice", "Bob"):
        do(game, wolf, "kill", "David")
    skip(game, "check")
    assert not game.is_terminal
    vote_out(game, "Emily")
    assert game.outcome == "mafia"
    with pytest.raises(BadInput, match="no Town"):
        preset(players=4, mafia=4, detective=False, mafia_wins="side_kill")


@pytest.mark.parametrize("runoff", [False, True])
def test_a_tie_that_stands_sends_nobody_out(runoff):
    game = seated(first_phase="day", discussion_rounds=0, final_tie="nobody", runoff=runoff)
    for _ in range(1 + runoff):
        for voter, target in zip(game.roles, ["Bob", "Alice"] * 3, strict=True):
            do(game, voter, "vote", target)
    assert len(game.alive) == 6 and told(game, "Carl", "nobody_out") and game.ties == ()


def test_an_outside_log_is_replayed_from_its_deal_its_ties_and_its_lost_turns():
    deal = {
        "Agent1": "villager",
        "Agent2": "werewolf",
        "Agent3": "detective",
        "Agent4": "possessed",
        "Agent5": "villager",
    }
    game = Game(preset("aiwolf5", discussion_rounds=0, runoff=False), deal=deal, ties=["Agent2"])
    do(game, "Agent3", "check", "Agent4")
    for voter, target in (("Agent1", "Agent2"), ("Agent2", "Agent1"), ("Agent3", "Agent2"), ("Agent4", "Agent1")):
        do(game, voter, "vote", target)
    assert [game.reject("Agent5", "Timed out."), game.reject("Agent5", "Timed out.")] == ["warned", "forfeited"]
    assert game.outcome == "town"
