"""A user's own script around `agentscope.tuner.tune`: python tune.py MODEL FOLDER [key=value ...]"""

import sys
from pathlib import Path

import yaml
from agentscope.tuner import AlgorithmConfig, DatasetConfig, TinkerConfig, TunerModelConfig, tune

from mafia_workflow import bind_workflow

if __name__ == "__main__":
    model, folder, *settings = sys.argv[1:]
    trinity = {
        "checkpoint_root_dir": folder,
        # A game gives at least four samples, so two steps of four games make at least two updates.
        "buffer": {"train_batch_size": 16},
        "data_processor": {"experience_pipeline": {"input_save_path": f"{folder}/experiences.jsonl"}},
        "explorer": {"runner_per_model": 1, "max_repeat_times_per_runner": 1},
        "synchronizer": {"sync_style": "explorer_driven", "sync_method": "memory"},
        "trainer": {"save_interval": 1},
    }
    Path(folder, "trinity.yaml").write_text(yaml.safe_dump(trinity))
    status = tune(
        workflow_func=bind_workflow(overrides=[*settings, "auxiliary_model.path=random"]),
        train_dataset=DatasetConfig(path=str(Path("data").absolute()), total_steps=2),
        model=TunerModelConfig(
            model_path=model,
            max_model_len=2048,
            max_tokens=3,
            reasoning_parser="",
            tinker_config=TinkerConfig(rank=8, train_unembed=False),
        ),
        algorithm=AlgorithmConfig(group_size=4, batch_size=1, learning_rate=1e-3, save_interval_steps=1),
        config_path=f"{folder}/trinity.yaml",
    )
    sys.exit(0 if status.success else 1)
