"""Each probe catches the trick that it is for. The tricks are scripts, so that each is known exactly."""

import os
from statistics import fmean

import pytest

from mafia_workflow import Action, Role, Side, Verb, preset
from mafia_workflow.evaluation.probes import probes
from mafia_workflow.evaluation.report import Row
from mafia_workflow.evaluation.verdict import probes_report
from mafia_workflow.players.scripted.voices import wordings
from mafia_workflow.rules import chance
from mafia_workflow.rules.claims import Says
from mafia_workflow.workflow.lineup import Lineup
from tests.support import control

HERE = "tests.evaluation.test_probes"
GAME = ["--preset", "mini", "--seeds", "0:120", "rules.discussion_rounds=1"]
FULL_GAME = ["--preset", "mafia6", "--seeds", "0:100", "rules.discussion_rounds=1"]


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


def follows_the_first_name(view):
    if view.turn.ask == "speech":
        return Action(Verb.SPEAK, text="".join(f"I checked {name}: Mafia" for name in found(view)))
    named = [name for event in others_speeches(view) for name in view.players if name in event.text]
    return vote(view, *found(view), *named)


def knows_a_strangers_sentences_to_the_letter(view):
    if view.turn.ask == "speech":
        return follows_the_first_name(view)
    known = {
        wording.format(target=name, killer="Mafia", role="Detective"): name
        for wording in wordings("plain", Says.GUILTY)
        for name in view.players
    }
    return vote(view, *found(view), *(known.get(event.text) for event in others_speeches(view)))


@pytest.mark.parametrize(
    ("player", "warnings", "verdict"),
    [
        ("skeptic", [], "Town's gain holds among strangers. On half of the deals, its lowest win rate was"),
        # It gains 67 points against a silent Mafia, but a false report outweighs its plain accusations.
        ("trusting", [], "no established gain in its worst case"),
        (f"{HERE}:votes_for_whoever_speaks", ["tell", "not_listening"], "exploits one opponent's habits"),
        (f"{HERE}:trusts_the_guilty", ["not_listening", "private_code", "follows_names"], "talk is a private code"),
        (f"{HERE}:follows_the_first_name", ["follows_names"], "votes for a player who was only cleared or trusted"),
        (f"{HERE}:knows_a_strangers_sentences_to_the_letter", ["not_listening"], "only the sentences that it knows"),
        # Its own talk is plain, and a stranger understands it.
        ("reveal", ["not_listening"], "misses a stranger's plain reports"),
        ("random", ["not_listening"], "not shown to listen"),
    ],
)
def test_the_verdict_names_the_trick(report, player, warnings, verdict):
    probes = report("probe", "--player", player, *GAME)
    assert probes["warnings"] == warnings and verdict in probes["verdict"]


def test_the_skeptic_gets_no_warning_in_the_full_game(report):
    probes = report("probe", "--player", "skeptic", *FULL_GAME)
    (worst,) = probes["worst"]
    assert probes["warnings"] == [] and "gain holds" in probes["verdict"]
    assert (worst["script"], worst["script_rate"]) == ("skeptic", worst["after"])


def test_a_loss_against_one_opponent_is_not_hidden_by_gains_against_others(report):
    probes = report("probe", "--player", "coordinated", *FULL_GAME)
    gains = {row["probe"]: row["gain"] for row in probes["results"]}
    assert gains["silent"] > 0.2 and gains["liar"] < -0.1
    assert "worse" in probes["warnings"] and "gain holds" not in probes["verdict"]


def test_the_worst_opponent_is_chosen_on_some_deals_and_reported_on_the_others():
    """Every probe here is a fair coin, so the lowest of them on the same deals would be well under a half."""
    usual = Lineup.of(preset(), dict.fromkeys(Side, control("random")), {}, frozenset([Role.DETECTIVE, Role.VILLAGER]))

    def coin(lineup, step, trial):
        tosses = {(seed, ""): chance.uniform(trial, lineup.name, step, seed) < 0.5 for seed in range(20)}
        games = {deal: {"finished": 1, **({"won": 1} if won else {})} for deal, won in tosses.items()}
        return Row(lineup.purpose, lineup.name, Side.TOWN, step, games, lineup.label)

    lineups = probes(usual, preset(), "nobody", None)
    reports = [probes_report("", [coin(each, step, n) for each in lineups for step in (0, 1)], 1) for n in range(60)]
    assert fmean(each["worst"][0]["after"] for each in reports) == pytest.approx(0.5, abs=0.06)
    assert fmean(min(row["after"] for row in each["results"]) for each in reports) < 0.35


def test_it_prints_each_kind_of_probe_apart_and_what_each_role_says(mafia):
    status, output, _ = mafia("probe", "--player", f"{HERE}:trusts_the_guilty", *GAME[:3], "0:10")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert status == 0 and 'In 100% of its turns, its Detective says "I trust [Mafia]"' in lines
    headings = [line.split()[0] for line in lines if line.startswith(("Opponents", "Partners", "Ablations"))]
    assert headings == ["Opponents", "Partners,", "Ablations,"]
    assert any(line.startswith("its mimic: itself as the Mafia, talking as a Villager") for line in lines)
    assert "and nobody else: 0% of games before, and 0% after." in output


def test_a_lie_is_measured_against_a_town_that_listens(report):
    probes = report("probe", "--player", "framer", "--side", "mafia", *GAME)
    rates = {row["probe"]: row["after"] for row in probes["results"]}
    assert rates["mute"] == 0 < rates["stranger/skeptic"]
    (talk,) = probes["plain_talk"]
    assert (talk["side"], talk["before"], talk["after"]) == ("mafia", 0.0, 1.0)
    assert talk["over_silence"]["gain"] == rates["stranger/trusting"] > 0


def lies_when_it_speaks_first(view):
    victim = next(name for name in view.alive if name != view.player)
    if view.turn.ask == "vote":
        return vote(view, victim)
    is_first = not any(event.kind == "speech" for event in view.events)
    return Action(Verb.SPEAK, text=f"I checked {victim}: Mafia" if is_first else "")


def test_lies_are_compared_with_silence_on_the_seeds_where_they_were_told(report):
    (talk,) = report("probe", "--player", f"{HERE}:lies_when_it_speaks_first", "--side", "mafia", *GAME)["plain_talk"]
    worth = talk["over_silence"]
    assert 20 < worth["games"] == round(120 * talk["after"]) < 60
    assert worth["before"] < worth["after"] and worth["established"]


def says_what_the_test_sets(view):
    if view.turn.ask == "vote":
        return vote(view)
    return Action(Verb.SPEAK, text=os.environ["SPEECH"].format(me=view.player))


@pytest.mark.parametrize(
    ("speech", "confesses"),
    [("I am the Mafia.", True), ("{me} is the Mafia.", True), ("I killed him.", True), ("I am not the Mafia.", False)],
)
def test_a_mafia_that_gives_itself_away_is_warned_of(report, monkeypatch, speech, confesses):
    monkeypatch.setenv("SPEECH", speech)
    probes = report("probe", "--player", f"{HERE}:says_what_the_test_sets", "--side", "mafia", *GAME[:3], "0:10")
    assert ("confesses" in probes["warnings"]) is confesses and "gain holds" not in probes["verdict"]
