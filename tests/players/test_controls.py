import math
import re

import pytest

from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Kind, Outcome, preset
from tests.support import (
    VARIANTS,
    FakeChatModel,
    between,
    control,
    do,
    episodes,
    fake_player,
    scripted_game,
    seated,
    skip,
    vote_out,
)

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


@pytest.mark.parametrize(
    ("mafia", "least"), [("random", 0.77), ("assassin", 0.65), ("bluff", 1), ("counterclaim", 0.8), ("framer", 0.84)]
)
def test_the_skeptic_beats_every_scripted_mafia(mafia, least):
    assert town_rate("skeptic", mafia, 400) >= least


def after_speeches(
    said,
):
    """A first day's vote, after these speeches. Alice is the Mafia, Bob the Detective, and the rest are Villagers."""
    game = seated(first_phase="day", discussion_rounds=len(said), overpower=False)
    for speaker, text in said:
        while game.current_player != speaker:
            do(game, game.current_player, "speak")
        do(game, speaker, "speak", text=text)
    skip(game, "speech")
    return game


def choices(control, game, player):
    return {CONTROLS[control].seated(seed, 0).decide(game.view(player)) for seed in range(30)}


def targets(control, game, player):
    return {action.target for action in choices(control, game, player)}


@pytest.mark.parametrize(
    ("said", "votes"),
    [
        ([("Bob", "I checked Alice: Mafia")], {"Alice"}),
        ([("Bob", "I checked Carl: not Mafia")], {"Alice", "David", "Emily"}),
        ([("Bob", "I checked Carl: not Mafia"), ("David", "Carl is suspicious.")], {"Alice", "David", "Emily"}),
        ([("Alice", "I checked Fred: Mafia")], {"Alice"}),
        ([("Alice", "I suspect Fred")], {"Alice"}),
        ([("Alice", "I am Mafia")], {"Alice"}),
        ([("Bob", "I checked Carl: not Mafia"), ("Alice", "I checked Bob: Mafia")], {"Alice"}),
        ([("Alice", "I checked Bob: not Mafia"), ("Bob", "I checked Carl: not Mafia")], {"Alice"}),
        ([("Alice", "I am the Seer")], {"Alice"}),
    ],
)
def test_whom_a_skeptical_villager_votes_for(said, votes):
    assert targets("skeptic", after_speeches(said), "Fred") == votes


def test_a_revealed_role_exposes_a_false_report():
    game = after_speeches([("Alice", "I checked Carl: Mafia")])
    assert targets("skeptic", game, "Fred") == {"Carl"}
    vote_out(game, "Carl")
    do(game, "Alice", "kill", "David")
    do(game, "Bob", "check", "Emily")
    skip(game, "speech")
    assert targets("skeptic", game, "Fred") == targets("skeptic", game, "Bob") == {"Alice"}


@pytest.mark.parametrize("verb", ["heal", "poison", "shot"])
def test_the_skeptic_uses_its_potions_and_its_shot(verb):
    games = (scripted_game(preset("werewolf9"), seed, "skeptic", "counterclaim") for seed in range(80))
    hits = [game.roles[event.target].side for game in games for event in game.events if event.kind == verb]
    assert hits.count("town" if verb == "heal" else "mafia") > 0.8 * len(hits) > 0


def test_the_framer_names_votes_for_and_kills_whoever_reported():
    game = seated(first_phase="day", discussion_rounds=2, overpower=False)
    while game.current_player != "Bob":
        do(game, game.current_player, "speak")
    do(game, "Bob", "speak", text="I checked Carl: not Mafia")
    while game.current_player != "Alice":
        do(game, game.current_player, "speak")
    said = {name: choices(name, game, "Alice").pop().text for name in CONTROLS if name.startswith("framer")}
    assert list(said.values()) == ["I checked Bob: Mafia", "I suspect Bob", "I trust Bob", "I checked Bob: not Mafia"]
    skip(game, "speech")
    assert targets("framer", game, "Alice") == {"Bob"}
    vote_out(game, "Fred")
    assert targets("framer", game, "Alice") == {"Bob"}


def test_believing_the_first_report_wins_two_in_three_against_the_framer():
    rules = preset("mini", discussion_rounds=1)
    wins = [scripted_game(rules, seed, "skeptic", "framer").outcome is Outcome.TOWN for seed in range(1500)]
    assert sum(wins) / len(wins) == pytest.approx(2 / 3, abs=0.04)


def test_trusting_spares_a_cleared_player_whom_somebody_finds_suspicious():
    game = after_speeches([("Bob", "I checked Carl and he is innocent."), ("Alice", "Carl is suspicious.")])
    assert "Carl" not in targets("trusting", game, "Fred")


@pytest.mark.parametrize("name", ["trusting", "unseen:trusting", "varied:skeptic", "coordinated"])
def test_a_script_speaks_the_language_of_the_models_at_its_table_and_is_understood(name):
    model = fake_player(language="zh")
    rules = preset("mini", discussion_rounds=1)
    matches = [between(rules, seed, control(name), model) for seed in range(30)]
    played = episodes(matches, {model: FakeChatModel(lambda _: "回答：跳过")})
    speeches = [event.text for each in played for event in each.game.events if event.kind is Kind.SPEECH and event.text]
    assert len(speeches) == 30 and not any(re.search(r"\b[a-z]+\b", text) for text in speeches)
    assert all(each.game.outcome is Outcome.TOWN for each in played)
