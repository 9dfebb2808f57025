from collections import Counter

from mafia_workflow.rules import Ask, Kind
from tests.support import do, seated, skip


def speeches(game):
    return [(event.player, event.text) for event in game.events if event.kind is Kind.SPEECH]


def window(game, verb, target=None, **drafts):
    for name in list(game.requests):
        do(game, name, *((verb, target, drafts[name]) if name in drafts else ("pass",)))


def test_on_the_open_floor_one_draft_is_drawn_and_the_others_are_never_seen():
    game = seated(first_phase="day", discussion="open_floor")
    window(game, "speak", Alice="from Alice", Bob="from Bob")
    speaker = game.ties[0]
    assert (game.events[-1].kind, game.events[-1].player, speeches(game)) == (Kind.FLOOR, speaker, [])
    assert speaker not in game.requests
    skip(game, "interrupt")
    assert speeches(game) == [(speaker, f"from {speaker}")]
    assert str(game.events).count("from ") == 1
    assert Counter(request.credits for request in game.requests.values()) == {3: 5, 2: 1}


def test_overpowering_costs_a_credit_replaces_the_text_and_cannot_be_chained():
    game = seated(first_phase="day", discussion="open_floor")
    window(game, "speak", Alice="lost")
    window(game, "overpower", "Alice", Bob="mine")
    assert (speeches(game), "lost" in str(game.events)) == ([("Bob", "mine")], False)
    assert [game.requests[name][::2] for name in ("Alice", "Bob", "Carl")] == [("floor", 2), ("floor", 2), ("floor", 3)]


def test_three_credits_buy_three_speeches_and_a_window_with_no_sender_starts_the_vote():
    game = seated(first_phase="day", discussion="open_floor", overpower=False)
    for _ in range(3):
        window(game, "speak", Alice="again")
    assert "Alice" not in game.requests
    window(game, "speak")
    assert (len(speeches(game)), game.requests["Alice"].ask) == (3, Ask.VOTE)


def test_the_top_bid_speaks_never_twice_running_and_eight_times_a_day():
    game = seated(first_phase="day", discussion="bidding")
    while game.requests[game.current_player].ask is Ask.BID:
        for name in list(game.requests):
            do(game, name, "bid", bid={"Fred": 4, "Bob": 3}.get(name, 1))
        skip(game, "speech")
    assert [speaker for speaker, _ in speeches(game)] == ["Fred", "Bob"] * 4
