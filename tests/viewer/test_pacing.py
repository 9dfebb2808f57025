"""What a person's page is shown, and when, must not depend on which seats are models. The clock here is simulated."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from mafia_workflow.rules import Game, Side, chance, preset
from mafia_workflow.viewer import pacing
from tests.support import VARIANTS, between, control, fake_player

TABLES = VARIANTS | {"talk": preset("werewolf9", mafia_talk_rounds=2, last_words=True)}


def frames_shown(match, is_slow, clock):
    """Plays a game in which each slow seat takes a second. Returns when each frame is due, and how much it holds."""
    clock.now = 0.0
    pacer, game, shown = pacing.Pacer(match), match.new_game(), []
    pacer.note_move(1.0)
    while not game.is_terminal:
        if pacer.wants_frame(game):
            pacer.add(game, {"events": len(game.view(match.person).events)})
            shown.append(pacer._frames[-1])
        asked = list(game.requests)
        if match.person in asked:
            clock.now = max(clock.now, shown[-1][0])
            pacer.person_moved()
        clock.now += any(is_slow(name) for name in asked if name != match.person)
        for name in asked:
            options = game.view(name).legal_actions
            game.apply(name, chance.pick(options, len(game.events), name))
    return shown


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("model_side", Side)
def test_frames_come_at_the_same_times_whether_or_not_the_model_takes_its_time(monkeypatch, table, model_side):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    players = [fake_player() if side is model_side else control("random") for side in Side]
    game = Game(TABLES[table], 0)
    models = {name for name, role in game.roles.items() if role.side is model_side}
    waited = 0
    for person in game.alive:
        match = replace(between(TABLES[table], 0, *players), person=person)
        slow, instant = (frames_shown(match, seats.__contains__, clock) for seats in (models, set()))
        assert slow == instant
        waited += slow[-1][0]
    assert waited > 0


def test_the_wait_does_not_show_whether_the_detective_is_still_awake_at_night(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    dawns = []
    for rules in (preset(), preset(detective=False)):
        match = between(rules, 0, fake_player(), fake_player())
        villager = next(name for name, role in match.new_game().roles.items() if role == "villager")
        dawns.append(frames_shown(replace(match, person=villager), lambda _: False, clock)[1][0])
    assert dawns == [1.5, 1.5]


@pytest.mark.parametrize("side", [Side.TOWN, None])
def test_a_person_is_never_dealt_the_seat_that_is_out_before_the_first_move(side):
    for seed in range(30):
        match = between(preset("mini"), seed, control("random"), control("random")).with_person(side)
        assert match.person in match.new_game().alive
