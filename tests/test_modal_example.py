"""All of examples/modal_train.py that runs with no account: its client's part, and its functions in this process."""

import importlib.util
import shlex
import shutil
from pathlib import Path

import pytest
from modal import FilePatternMatcher

from mafia_workflow import BadInput
from tests.support import ROOT, tiny_settings
from tests.training.in_process import SMALL, metrics_of

pytestmark = pytest.mark.filterwarnings("ignore:.*executing locally")


@pytest.fixture
def example(tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("modal_train", ROOT / "examples/modal_train.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.VOLUME = tmp_path / "volume"
    monkeypatch.chdir(tmp_path)
    return module


@pytest.mark.slow
def test_a_config_travels_with_its_files_trains_on_the_volume_and_has_its_report_served(example, tiny):
    model = shutil.copytree(tiny(), example.VOLUME / "model")
    Path("mine.py").write_text("def first(view): return view.legal_actions[0]")
    settings = [each for each in tiny_settings(model, *SMALL) if not each.startswith("dataset")]
    settings += ["opponents.mix=deaf:mine.py:first", "run_dir=runs/rented", "algorithm.total_steps=1"]
    name, text, files = example.packed("configs/bases/small_model.yaml", shlex.join(settings))
    assert (name, list(files)) == ("rented", ["mine.py"])
    Path("mine.py").unlink()
    assert example.train.local(name, text, files) == 0
    assert "win_rate/town/deaf:mine.py:first" in metrics_of(example.VOLUME / "runs/rented")[0]
    assert example.train.local(name, text, files) == 2, "The same command finds the run, which has finished."
    assert [example.report.local(run).status_code for run in ("rented", "../runs/rented")] == [200, 404]


def test_bad_settings_stop_it_before_a_gpu_is_rented(example, tiny):
    with pytest.raises(BadInput, match="cannot be sent"):
        example.packed("configs/gpu.yaml", f"opponents.mix=hf:{tiny()}")
    with pytest.raises(BadInput, match="total_steps"):
        example.packed("configs/gpu.yaml", "algorithm.total_step=3")
    with pytest.raises(SystemExit):
        example.packed("configs/gpu.yaml", "opponents.mix=nobody")


def test_only_the_package_is_uploaded(example):
    is_left_out = FilePatternMatcher(*example.LEFT_OUT)
    kept = ["pyproject.toml", "mafia_workflow/players/scripted/voices.yaml", "configs/gpu.yaml", "data/train.jsonl"]
    private = [".env", "runs/a/games.jsonl", ".venv/bin/python", ".git/config", "mafia_workflow/__pycache__/a.pyc"]
    assert [path for path in kept + private if is_left_out(Path(path))] == private
