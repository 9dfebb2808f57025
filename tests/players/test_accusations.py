"""Accusations in plain words, and the sentences that look like one and are not."""

from pathlib import Path

import pytest

from mafia_workflow import claims_in

PLAYERS = ("Alice", "Bob", "Carl", "David")


def sentences(file):
    return (Path(__file__).parent / "cases" / file).read_text(encoding="utf-8").splitlines()


def accused(text):
    return [claim.target for claim in claims_in(text, PLAYERS) if claim.says == "suspect"]


def test_plain_accusations_are_heard():
    assert [text for text in sentences("accusing_carl.txt") if accused(text) != ["Carl"]] == []


def test_denials_questions_suppositions_and_hearsay_accuse_nobody():
    assert [text for text in sentences("accusing_nobody.txt") if accused(text)] == []


@pytest.mark.parametrize("text", ["Bob and Carl are the wolves.", "I suspect Bob and Carl.", "Bob lied. Vote Carl."])
def test_several_players_are_accused_in_order(text):
    assert accused(text) == ["Bob", "Carl"]


def test_a_report_is_not_also_an_accusation():
    assert [claim.says for claim in claims_in("I checked Carl: Mafia. Vote Carl.", PLAYERS)] == ["guilty"]
