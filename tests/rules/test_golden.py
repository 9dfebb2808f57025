import json

import pytest

from mafia_workflow.rules import PRESETS
from tests.playthroughs import GOLDEN, playthrough


@pytest.mark.parametrize("preset", PRESETS)
def test_the_recorded_game_still_reads_the_same_from_every_seat(preset):
    recorded = json.loads((GOLDEN / f"{preset}.json").read_text())
    assert playthrough(preset, recorded) == (GOLDEN / f"{preset}.txt").read_text()
