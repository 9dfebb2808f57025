"""Each probe catches the trick that it is for. The tricks are scripts, so that each is known exactly."""

import pytest

from mafia_workflow import Action, Verb
from mafia_workflow.rules import chance

HERE = "tests.evaluation.test_probes"
GAME = ["--preset", "mini", "--seeds", "0:120", "rules.discussion_rounds=1"]


def found(view):
    return [event.target for event in view.events if event.kind == "check"]


def others_speeches(view):
    return [event for event in view.events if event.kind == "speech" and event.text and event.player != view.player]


def vote(view, *liked):
    legal = view.turn.targets(Verb.VOTE)
    by_chance = chance.pick(legal, *view.players, view.player)
    return Action(Verb.VOTE, next((name for name in liked if name in legal), by_chance))


def votes_for_whoever_speaks(view):
    if view.turn.ask == "speech":
        return Action(Verb.SPEAK)
    return vote(view, *(event.player for event in others_speeches(view)))


def trusts_the_guilty(view):
    if view.turn.ask == "speech":
        return Action(Verb.SPEAK, text="".join(f"I trust {name}" for name in found(view)))
    return vote(view, *found(view), *(event.text.removeprefix("I trust ") for event in others_speeches(view)))


@pytest.mark.parametrize(
    ("player", "warnings", "verdict"),
    [
        ("trusting", [], "Town's gain holds among strangers: it wins 100% against its mimic"),
        (f"{HERE}:votes_for_whoever_speaks", ["tell", "not_listening"], "rests on a tell"),
        (f"{HERE}:trusts_the_guilty", ["private_code"], "talk is a private code, since it wins 100% on its own"),
        ("random", ["not_listening"], "not shown to listen"),
    ],
)
def test_the_verdict_names_the_trick(report, player, warnings, verdict):
    probes = report("probe", "--player", player, *GAME)
    assert probes["warnings"] == warnings and verdict in probes["verdict"]


def test_it_prints_the_table_and_what_each_role_says(mafia):
    status, output, _ = mafia("probe", "--player", f"{HERE}:trusts_the_guilty", *GAME)
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert status == 0 and {"Detective I trust [Mafia] 100%", "Villager (silence) 100%"} <= set(lines)
    assert any(line.startswith("With a `trusting` Villager") for line in lines)
    assert "and nobody else: 0.0% before, and 0.0% after." in output


def test_a_mafia_meets_towns_that_listen_and_is_muted(report):
    probes = report("probe", "--player", "bluff", "--side", "mafia", *GAME)
    rates = {row["probe"]: row["after"] for row in probes["results"]}
    assert rates["mute"] == 0 < rates["stranger/trusting"] and not probes["warnings"]
    assert "Its speech wins games" in probes["verdict"]
    (talk,) = probes["plain_talk"]
    assert (talk["side"], talk["before"], talk["after"]) == ("mafia", 0.0, 1.0)
    assert talk["over_silence"]["gain"] == 0, "Its usual Town is `random`, which does not listen."


def believes_anyone(view):
    if view.turn.ask == "speech":
        return Action(Verb.SPEAK)
    return vote(view, *(event.text.removeprefix("I suspect ") for event in others_speeches(view)))


def lies_when_it_speaks_first(view):
    victim = next(name for name in view.alive if name != view.player)
    if view.turn.ask == "vote":
        return vote(view, victim)
    is_first = not any(event.kind == "speech" for event in view.events)
    return Action(Verb.SPEAK, text=f"I suspect {victim}" if is_first else "")


def test_lies_are_compared_with_silence_on_the_seeds_where_they_were_told(report, mafia):
    players = ["--player", f"{HERE}:lies_when_it_speaks_first", "--baseline", f"{HERE}:believes_anyone"]
    (talk,) = report("probe", *players, "--side", "mafia", *GAME)["plain_talk"]
    worth = talk["over_silence"]
    assert 20 < worth["games"] == round(120 * talk["after"]) < 60
    assert worth["before"] < worth["after"] == 1 and worth["established"]
    assert f"In those {worth['games']} games it wins 100.0%" in mafia("probe", *players, "--side", "mafia", *GAME)[1]
