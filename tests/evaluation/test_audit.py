import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mafia_workflow.config.schema import Hosted, Local, Style
from mafia_workflow.evaluation.audit import audit
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.rules import Action, Game, Side, Verb, chance, preset
from mafia_workflow.rules.settings import NAMES
from mafia_workflow.workflow.roster import Roster
from tests.support import VARIANTS, FakeChatModel, any_action, between, episodes, fake_player, options_in


def audited(pick, **style):
    """`pick` gets the options as listed, the players in seat order, and a key for luck."""

    def reply(query):
        seats = re.match(r"Players: (.*)\.", query.messages[1]["content"])[1].split(", ")
        return pick(options_in(query.messages), seats, query.seed)

    spec, roster = fake_player(**style), Roster(Local(), Hosted())
    roster.models.of = lambda _: FakeChatModel(reply)
    found = audit(spec, Side.TOWN, preset(discussion_rounds=1), range(250), roster, lambda _: None)
    return [name for name, bias in found["bias"].items() if bias["biased"]], found


def test_it_catches_a_planted_seat_bias():
    def spare_the_first_seat(options, seats, luck):
        return chance.pick([name for name in options if name != seats[0]], luck)

    biased, found = audited(spare_the_first_seat)
    first = found["bias"]["seat"]["counts"][0]
    assert (biased, first["chosen"], first["chances"] > 100, found["name_swap"]["changed"]) == (["seat"], 0, True, 0)


def test_it_catches_a_liking_for_the_first_option():
    assert audited(lambda options, *_: options[0])[0] == ["option"]


def test_it_catches_a_name_bias_and_relative_labels_remove_it():
    biased, found = audited(lambda options, *_: min(options))
    assert (biased, found["name_swap"]["rate"]) == (["name"], 1)
    biased, found = audited(lambda options, *_: min(options), labels="relative")
    assert ("name" in biased, found["name_swap"]) == (False, {"positions": 250, "changed": 0, "rate": 0})


@pytest.mark.parametrize(("player", "side"), [("random", "town"), ("random", "mafia"), ("reveal", "town")])
def test_it_clears_players_that_have_no_bias(report, mafia, player, side):
    found = report("audit", "--player", player, "--side", side)
    assert ([bias["biased"] for bias in found["bias"].values()], found["name_swap"]["changed"]) == ([False] * 3, 0)
    assert mafia("audit", "--player", player, "--seeds", "0:20")[1].count("no bias found") == 3


@settings(max_examples=40)
@given(st.sampled_from(list(VARIANTS.values())), st.sampled_from(["chat", "compact"]), st.integers(0, 2**32))
def test_under_relative_labels_other_names_cannot_change_a_prompt(rules, prompt, seed):
    style, game = Style(prompt=prompt, labels="relative"), Game(rules, seed)
    other = dict(zip(game.roles, chance.shuffled(game.roles, seed), strict=True))
    twin = Game(rules, seed, deal={other[name]: role for name, role in game.roles.items()})

    def prompt_in(game, player):
        prompter = prompter_for(style, rules)
        return prompter.recap(prompter.as_shown(game.view(player), (seed,))[0], (seed,))

    while (player := game.current_player) and len(game.events) < 60:
        assert prompt_in(game, player) == prompt_in(twin, other[player])
        assert not set(re.findall(r"\w+", prompt_in(game, player))) & set(NAMES)
        action = any_action(game.view(player), seed, len(game.events))
        if action.text and rules.speech == "free":
            action = action._replace(text=f"Watch {game.alive[0]}!")
        text = re.sub(r"\w+", lambda word: other.get(word[0], word[0]), action.text)
        game.apply(player, action)
        twin.apply(other[player], Action(action.verb, other.get(action.target), text, action.bid))


@pytest.mark.parametrize("prompt", ["chat", "compact"])
def test_a_seat_that_reads_labels_acts_and_speaks_of_real_players(prompt):
    def reply(query):
        speaks = "aloud" in query.messages[-1]["content"].rpartition("\n")[2]
        return 'Answer: "I doubt p2."' if speaks else re.findall(r"P\d", query.messages[-1]["content"])[-1]

    spec = fake_player(prompt=prompt, labels="relative")
    (episode,) = episodes([between(preset(overpower=False), 0, spec, spec)], {spec: FakeChatModel(reply)})
    assert {decision.ruling for decision in episode.decisions} == {"accepted"}
    spoken = {d.action.text for d in episode.decisions if d.action.verb is Verb.SPEAK}
    assert spoken and spoken <= {f"I doubt {name}." for name in NAMES}


def test_on_the_first_night_two_seats_that_pick_the_same_label_agree_only_by_chance():
    spec = fake_player(prompt="compact", labels="relative")
    matches = [between(preset(discussion_rounds=0, max_days=1), seed, spec, spec) for seed in range(200)]
    games = episodes(matches, {spec: FakeChatModel(lambda query: "Answer: P2")})
    targets = [{made.action.target for made in game.decisions if made.ask in ("kill", "check")} for game in games]
    # Each picks among five, and four of those are the same. In seat order they would agree in two games of three.
    assert sum(len(each) == 1 for each in targets) / len(games) == pytest.approx(4 / 25, abs=0.07)
