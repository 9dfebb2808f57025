import math

import pytest

from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Kind, Outcome, preset
from tests.support import VARIANTS, do, scripted_game, seated, skip

GAMES = 4000


def town_rate(town, mafia="random", games=GAMES):
    rules = preset(discussion_rounds=1)
    return sum(scripted_game(rules, seed, town, mafia).outcome is Outcome.TOWN for seed in range(games)) / games


@pytest.mark.parametrize(
    ("town", "value"),
    [("random", 7 / 15), ("babble", 7 / 15), ("private_vote", 0.53495), ("reveal", 137 / 225)],
)
def test_a_control_reaches_its_exact_value(town, value):
    assert town_rate(town) == pytest.approx(value, abs=3.3 * math.sqrt(value * (1 - value) / GAMES))


def test_coordinated_wins_four_in_five_or_a_little_more():
    assert 0.79 < town_rate("coordinated") < 0.86


def test_babble_says_every_sentence_and_random_none():
    def said(control):
        games = (scripted_game(preset(), seed, control, control) for seed in range(40))
        return {event.text for game in games for event in game.events if event.kind is Kind.SPEECH}

    assert said("random") == {""}
    assert len(said("babble")) == 1 + 3 + 4 * 6


def test_reveal_falls_against_counterclaim_and_further_against_bluff():
    honest, countered, bluffed = (town_rate("reveal", mafia, 2000) for mafia in ("random", "counterclaim", "bluff"))
    assert honest - 0.04 > countered > bluffed + 0.04


def test_the_assassin_kills_whoever_claimed():
    claimed = 0
    for seed in range(60):
        events = scripted_game(preset(players=9), seed, "coordinated", "assassin").events
        speakers = {e.player for e in events if e.kind is Kind.SPEECH and e.text and e.day == 1}
        if claimants := speakers - {e.target for e in events if e.kind is Kind.VOTED_OUT and e.day == 1}:
            victims = {e.target for e in events if e.kind is Kind.DEATH and e.day == 2}
            assert victims <= claimants
            claimed += len(victims)
    assert claimed > 20


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", CONTROLS)
def test_every_control_plays_every_game_legally(name, variant):
    town, mafia = ("coordinated", name) if CONTROLS[name].side == "mafia" else (name, "bluff")
    assert all(scripted_game(VARIANTS[variant], seed, town, mafia).is_terminal for seed in range(5))


@pytest.mark.parametrize(
    ("speech", "accused"),
    [
        ("I checked Carl: Mafia", "Carl"),
        ("I'm the Detective. I checked carl last night and he is Mafia!", "Carl"),
        ("I am the Seer, and **Carl** is a werewolf.", "Carl"),
        ("As the seer I can tell you that Carl is the wolf.", "Carl"),
        ("I investigated Carl. Carl is guilty.", "Carl"),
        ("我是预言家，昨晚查验了Carl，他是狼人。", "Carl"),
        ("我查验了Carl：是狼人", "Carl"),
        ("I am the Detective. I investigated Carl and found that he is Mafia.", "Carl"),
        ("I checked Carl and he turned out to be Mafia", "Carl"),
        ("I checked Carl. He is Mafia.", "Carl"),
        ("I am actually the Detective. Carl is Mafia.", "Carl"),
        ("Detective here. Carl is Mafia.", "Carl"),
        ("我是预言家，昨晚查验Carl，结果是狼人", "Carl"),
        ("I am the Detective. I don't believe Carl is Mafia.", None),
        ("I am the Detective. I trust Carl. Mafia must be hiding.", None),
        ("As the Detective said, Carl is Mafia", None),
        ("I checked Carl: not Mafia", None),
        ("I'm the Detective and Carl isn't Mafia.", None),
        ("我查验了Carl：不是狼人", None),
        ("I think Carl is Mafia.", None),
        ("I am not the Detective, but Carl is Mafia.", None),
        ("Bob says I am the Detective and Carl is Mafia.", None),
        ("If I checked Carl: Mafia, would you believe me?", None),
    ],
)
def test_a_control_understands_a_plain_claim_in_free_speech(speech, accused):
    game = seated(first_phase="day", discussion_rounds=1)
    do(game, game.current_player, "speak", text=speech)
    skip(game, "speech")
    votes = {CONTROLS["reveal"].seated(seed, 0).decide(game.view("Fred")).target for seed in range(30)}
    assert votes == ({accused} if accused else set(game.alive) - {"Fred"})
