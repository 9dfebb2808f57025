"""Two updates by verl's real workers, with no engine: python -m tests.cluster.verl_steps SAMPLES [key=value ...]

It writes checkpoints 0 and 2 into the run folder, and each update's metrics into `updates.json`.
"""

import json
import pickle
import sys
from pathlib import Path

import ray

from mafia_workflow import ray_cluster
from mafia_workflow.backbones.trinity import schema
from mafia_workflow.backbones.trinity.learner import Learner
from mafia_workflow.backbones.trinity.translation import translate
from mafia_workflow.backbones.trinity.verl_settings import prepare_for_verl
from mafia_workflow.checkpoint_format import new_checkpoint
from mafia_workflow.config import load_config
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.run_folder import RunFolder
from mafia_workflow.training.schedules import hyperparameters_at


def main(samples_file, *settings):
    samples = pickle.loads(Path(samples_file).read_bytes())
    config = load_config("configs/cluster_1gpu.yaml", settings)
    folder = RunFolder(config)
    folder.create()
    with ray_cluster.connect():
        trinity_config = schema.validated(translate(Plan.of(config)))
        prepare_for_verl(trinity_config)
        learner = ray.remote(Learner).options(num_cpus=0).remote(config, trinity_config)

        def save(step):
            with new_checkpoint(folder.path, step) as draft:
                ray.get(learner.save.remote(step, draft))

        ray.get(learner.start.remote(None))
        save(0)
        updates = [ray.get(learner.update.remote(step, samples, hyperparameters_at(config, step))) for step in (1, 2)]
        save(2)
    (folder.path / "updates.json").write_text(json.dumps(updates))


if __name__ == "__main__":
    main(*sys.argv[1:])
