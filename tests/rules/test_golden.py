import json

import pytest

from tests.playthroughs import GOLDEN, PLAYTHROUGHS, golden_text, playthrough


@pytest.mark.parametrize(("preset", "edition"), PLAYTHROUGHS)
def test_the_recorded_game_still_reads_the_same_from_every_seat(preset, edition):
    recorded = json.loads((GOLDEN / f"{preset}.json").read_text())
    assert playthrough(preset, recorded, edition) == golden_text(preset, edition).read_text()
