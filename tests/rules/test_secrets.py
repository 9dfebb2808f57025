from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mafia_workflow.config.schema import Style
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.rules import Ask, Game, Kind, chance
from tests.support import VARIANTS, any_action, do, seated

KILLERS = {"mafia", "werewolf"}
NIGHT = (Ask.TALK, Ask.KILL, Ask.CHECK, Ask.PROTECT, Ask.POTION)
DEPARTURES = (Kind.DEATH, Kind.SHOT, Kind.VOTED_OUT, Kind.LAST_WORDS)


def entitled(game, rules, seat):
    """The facts that the rules let a seat learn. Worked out from the true state, and not from its view."""
    facts = [game.alive]
    for event in game.events:
        if event.kind in DEPARTURES:
            facts.append((event[:4], game.roles.get(event.target) if rules.reveal_roles else None))
        elif event.kind is Kind.CHECK and event.player == seat:
            role = game.roles[event.target]
            role = "villager" if role == "possessed" else role
            facts.append((event.target, role if game.roles[seat] == "seer" else role in KILLERS))
        elif event.kind is Kind.KILL and game.roles[seat] == "witch":
            facts.append((event.day, event.target))
        if event.kind is Kind.VOTED_OUT and game.roles[seat] == "medium":
            facts.append(game.roles[event.target] in KILLERS)
    return facts


def turns_of(seat, rules, seed, deal, luck):
    """The seat's turns in a game where what it cannot see is played with its own `luck`, mistakes and all."""
    game, asked = Game(rules, seed, deal=deal), Counter()
    while player := game.current_player:
        view = game.view(player)
        if player == seat:
            yield entitled(game, rules, seat), view
        ask = view.turn.ask
        asked[player, view.day, ask] += 1
        key = (seed, player, view.day, ask, asked[player, view.day, ask])
        hidden = ask in NIGHT and player != seat and player not in game.view(seat).events[0].players
        if hidden and chance.uniform(luck, *key) < 0.3:
            game.reject(player, "a mistake in the dark")
        if hidden and ask is Ask.KILL:
            prey = chance.shuffled(view.players, seed, view.day)
            action = min(
                (each for each in view.legal_actions if each.target), key=lambda option: prey.index(option.target)
            )
        elif hidden and ask is Ask.POTION:
            action = any_action(view, seed, view.day)
        else:
            action = any_action(view, *key, *[luck] * hidden)
        game.apply(player, action)


@pytest.mark.parametrize("variant", VARIANTS)
def test_redrawing_the_roles_that_a_seat_cannot_know_changes_neither_its_view_nor_its_prompt(variant):
    rules, compared = VARIANTS[variant], Counter()
    prompters = [
        prompter_for(Style(prompt=prompt, language=language), rules)
        for prompt, language in (("chat", "en"), ("compact", "zh"))
    ]

    @settings(max_examples=60)
    @given(st.integers(0, 2**32), st.integers(0, rules.players - 1), st.integers(1, 2**32))
    def check(seed, place, luck):
        deal = dict(Game(rules, seed).roles)
        seat = list(deal)[place]
        known = [n for n in deal if n == seat or {deal[n], deal[seat]} <= KILLERS]
        unknown = [name for name in deal if name not in known]
        redrawn = deal | dict(zip(unknown, chance.shuffled([deal[n] for n in unknown], luck), strict=True))
        both = zip(turns_of(seat, rules, seed, deal, 0), turns_of(seat, rules, seed, redrawn, luck), strict=False)
        for (facts, view), (other_facts, other_view) in both:
            if facts != other_facts:
                break
            assert view == other_view
            for prompter in prompters:
                assert prompter.recap(view, (seed,)) == prompter.recap(other_view, (seed,))
                assert prompter.answers(view) == prompter.answers(other_view)
            compared[view.day] += redrawn != deal

    check()
    if rules.fixed_night:  # It has one day, and few deals agree on who died.
        assert compared[1] > 10
    else:
        assert compared[1] > 20 and compared[2] > 0


def test_a_voters_view_does_not_depend_on_earlier_sealed_ballots():
    game = seated(discussion_rounds=0, first_phase="day")
    before = game.view("Fred")
    do(game, "Alice", "vote", "Fred")
    game.reject("Bob", "no")
    game.reject("Bob", "no")
    assert game.view("Fred") == before


def test_nobody_else_hears_of_a_mistake_at_night():
    game = seated()
    for player in ("Alice", "Alice", "Bob", "Bob"):
        game.reject(player, "no")
    assert [event.kind for event in game.view("Carl").events] == ["role", "night", "quiet_night", "day"]
