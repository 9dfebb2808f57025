import pytest

from tests.support import run_python


@pytest.mark.slow
def test_the_gpu_recipe_runs_on_a_stand_in_for_a_card(tmp_path):
    result = run_python("-m", "pytest", "-q", f"--basetemp={tmp_path}", "tests/backbones/on_the_card.py")
    assert result.returncode == 0 and "4 passed" in result.stdout, result.stdout
