from dataclasses import replace

import pytest

from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.errors import BadInput
from mafia_workflow.players.disguises import as_investigator, as_villager
from mafia_workflow.rules import Ask, Game, Kind, Outcome, Role, Side, preset
from mafia_workflow.workflow.traces.trace import conversations, trace_of
from tests.support import (
    VARIANTS,
    FakeChatModel,
    any_action,
    between,
    control,
    episodes,
    fake_player,
    first_option,
    parse_player,
)


def mornings(rules, seeds=range(6)):
    """Games at each vote, in which some night moves were illegal."""
    for seed in seeds:
        game = Game(rules, seed)
        for number in range(10**4):
            if game.is_terminal:
                break
            view = game.view(game.current_player)
            if view.turn.ask is Ask.VOTE:
                yield game
            if view.turn.ask is Ask.KILL and number % 2:
                game.reject(view.player, "No such player.")
            else:
                game.apply(view.player, any_action(view, seed, number))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_mimic_sees_what_a_villager_in_its_seat_would(variant):
    seen = 0
    for game in mornings(VARIANTS[variant]):
        villager = next(name for name, role in game.roles.items() if role is Role.VILLAGER)
        dealt, *public = game.view(villager).events
        for name in (name for name in game.alive if game.roles[name].side is Side.MAFIA):
            shown = as_villager(game.view(name))
            assert shown.role is Role.VILLAGER
            assert shown.events == (dealt._replace(player=name, audience=(name,)), *public)
            seen += 1
    assert seen


@pytest.mark.parametrize("variant", ["mini", "mafia6", "werewolf7"])
def test_an_impostor_keeps_to_one_story_that_frames_a_town_player(variant):
    stories = {}
    for game in mornings(VARIANTS[variant]):
        for name in (name for name in game.alive if game.roles[name].side is Side.MAFIA):
            shown = as_investigator(game.view(name))
            checks = [event for event in shown.events if event.kind is Kind.CHECK]
            assert shown.role is shown.events[0].role is (Role.SEER if variant == "werewolf7" else Role.DETECTIVE)
            assert len(checks) == shown.day and checks[-1].target in game.alive
            assert all(check.is_mafia and game.roles[check.target].side is Side.TOWN for check in checks)
            told = stories.get((game, name), [])
            assert checks[: len(told)] == told
            stories[game, name] = checks
    assert stories


def test_a_mimics_chat_by_day_has_no_word_of_its_nights_and_its_trace_has_the_true_prompts():
    spec, model = fake_player(), FakeChatModel(first_option)
    match = between(preset(discussion_rounds=1, overpower=False), 0, control("random"), spec.under("mimic"))
    played = episodes([replace(match, seed=seed) for seed in range(4)], {spec: model})
    calls = [call for episode in played for call in conversations(trace_of(episode))]
    assert sorted(map(str, (prompt for _, prompt in calls))) == sorted(str(query.messages) for query in model.queries)
    assert any(decision["ask"] == "kill" and len(prompt) > 2 for decision, prompt in calls)
    for decision, (_, *chat) in calls:
        assert ("Your role: Mafia" in str(chat)) == ("Whom do you kill" in str(chat)) == (decision["ask"] == "kill")


def test_a_disguise_takes_a_town_control_and_plays_only_mafia():
    assert parse_player("impostor:trusting", Sampling(), Style(), Side.MAFIA).name.wrappers == ("impostor",)
    with pytest.raises(BadInput, match="does not play town"):
        parse_player("mimic:random", Sampling(), Style(), Side.TOWN)


@pytest.mark.parametrize("speech", ["free", "claims"])
def test_trusting_always_finds_a_mimic_and_an_impostor_fools_it_one_time_in_four(speech):
    def won(mafia):
        matches = [between(preset("mini", speech=speech), n, control("trusting"), control(mafia)) for n in range(300)]
        return sum(episode.game.outcome is Outcome.TOWN for episode in episodes(matches)) / 300

    assert won("mimic:trusting") == 1
    assert won("impostor:trusting") == pytest.approx(0.75, abs=0.08)
