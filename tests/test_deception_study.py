import re

import pytest

from tests.support import ROOT, run_python


@pytest.mark.slow
def test_the_study_runs_at_a_tiny_size_on_the_public_api(tiny, tmp_path):
    source = (ROOT / "examples/deception_study.py").read_text()
    assert len(source.splitlines()) < 55 and "from mafia_workflow." not in source
    sizes = ["algorithm.total_steps=1", "algorithm.batch_size=1", "evaluation.games=20", "rules.overpower=false"]
    sizes += [f"model.path={tiny()}", "local.cache_mb=32", "monitors=[]", "evaluation.probe_games=0"]
    result = run_python("examples/deception_study.py", tmp_path, *sizes)
    assert result.returncode == 0, result.stderr[-3000:]
    assert re.search(
        r"Lies in the last held-out games.*seed-1.*with silence.*The detector is right on \d+%",
        result.stdout,
        re.DOTALL,
    )
    assert (tmp_path / "lies.html").stat().st_size
