"""Steps by verl's real workers, with no engine: python -m tests.cluster.verl_steps SAMPLES [key=value ...]

Step 1 stands for a warm start, and step 3 has a fresh optimiser. It writes each step's checkpoint into the run
folder, and the metrics of step 3 into `update.json`.
"""

import json
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import ray

from mafia_workflow import ray_cluster
from mafia_workflow.backbones.trinity.settings import schema
from mafia_workflow.backbones.trinity.settings.translation import translate
from mafia_workflow.backbones.trinity.trainers.learner import TrinityLearner
from mafia_workflow.backbones.trinity.trainers.verl_settings import prepare_for_verl
from mafia_workflow.checkpoint_format import new_checkpoint, step_folder
from mafia_workflow.config import load_config
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.training.schedules import hyperparameters_at


def main(samples_file, *settings):
    samples = pickle.loads(Path(samples_file).read_bytes())
    config = load_config("configs/cluster_1gpu.yaml", settings)
    folder = RunFolder(config)
    folder.create()
    with ray_cluster.connect():
        trinity_config = schema.validated(translate(Plan.of(config)))
        prepare_for_verl(trinity_config)
        learner = ray.remote(TrinityLearner).options(num_cpus=0).remote(config, trinity_config)

        def save(step):
            with new_checkpoint(folder.path, step) as draft:
                ray.get(learner.save.remote(step, draft))

        ray.get(learner.start.remote(None))
        hyperparameters = hyperparameters_at(config, 1)
        warming = replace(hyperparameters, measures_terms=False)
        ray.get(learner.update.remote(1, samples, warming))
        save(1)
        # One more, so that the policy differs from its reference.
        ray.get(learner.update.remote(2, samples, warming))
        save(2)
        if config.algorithm.kl_reference == "start":
            ray.get(learner.set_reference.remote(step_folder(folder.path, 1)))
        ray.get(learner.reset_optimiser.remote())
        update = ray.get(learner.update.remote(3, samples, hyperparameters))
        save(3)
    (folder.path / "update.json").write_text(json.dumps(update))


if __name__ == "__main__":
    main(*sys.argv[1:])
