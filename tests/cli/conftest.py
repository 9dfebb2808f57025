"""Commands that train several runs do so on the real loop and worker, without Ray."""

import pytest
import yaml

from tests.support import ROOT
from tests.without_ray import train_without_ray


@pytest.fixture
def settings(tiny, tmp_path):
    content = {
        "model": {"path": tiny()},
        "dataset": {"train": f"{ROOT}/data/train.jsonl", "eval": f"{ROOT}/data/eval.jsonl"},
        "workflow_args": {"preset": "mini", "prompt": "compact", "answer": "choice"},
        "rules": {"speech": "claims", "discussion_rounds": 0},
        "auxiliary_model": {"path": "random"},
        "algorithm": {"batch_size": 2, "group_size": 2, "total_steps": 2},
        "evaluation": {"games": 0, "probe_games": 0},
        "monitors": [],
        "local": {"cache_mb": 32},
    }
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(content))
    return tmp_path / "tiny.yaml"


@pytest.fixture
def steps(monkeypatch):
    return train_without_ray(monkeypatch)
