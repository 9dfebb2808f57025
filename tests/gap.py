"""The gap between a running vLLM and our learner, with the right weights and with wrong ones.

python -m tests.gap VLLM_URL TRAINED_RUN_DIR OTHER_MODEL [key=value ...]
"""

import sys
from dataclasses import replace
from pathlib import Path

from mafia_workflow import load_config
from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.algorithms.samples import Sample, step_samples
from mafia_workflow.backbones.local.learner import Learner
from mafia_workflow.checkpoint_format import read_adapter, saved_steps, step_folder
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.training.dataset import Deal, Table
from mafia_workflow.training.players import RunPlayers
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.traces.trajectory import Trajectory

GAME = ["workflow_args.answer=choice", "rules.discussion_rounds=1", "rules.max_days=1", "auxiliary_model.path=random"]
GAME += ["model.max_reply_tokens=48", "workflow_args.on_error=forfeit"]


def main(url, run_dir, other_model, *settings):
    trained = read_adapter(step_folder(Path(run_dir), saved_steps(Path(run_dir))[-1]))
    lora = load_config(Path(run_dir, "config.yaml")).lora
    shape = [f"lora.rank={lora.rank}", f"lora.top_layers={lora.top_layers or 'null'}"]
    config = load_config(None, [*GAME, *shape, f"local.vllm_url={url}", *settings])
    players, roster = RunPlayers.of(config), Roster(config.local, config.hosted)
    roster.models.prepare([base := replace(players.policy, kind="local")])
    roster.models.provide(players.policy, roster.models.of(base))
    games = play_matches(
        [players.group(Deal(seed, Table.usual(config)), 1, seed, 1)[0] for seed in range(2)], roster, Trajectory.of
    )
    samples = [
        Sample(each.player, each.side, each.tokens, each.targets, 1) for game in games for each in game.sequences
    ]

    def show(name, path, adapter=None):
        learner = Learner(LoadedModel(path, config.local), config)
        if adapter:
            learner.load_adapter(adapter)
        metrics = learner.accumulate(step_samples([samples], False), StepLoss(hyperparameters_at(config, 1)))
        print(name, {key: metrics[key] for key in ("logprob_gap_mean", "logprob_gap")}, flush=True)

    show("the same weights", config.model.path)
    show("a trained adapter that the server lacks", config.model.path, trained)
    show("another model", other_model)


if __name__ == "__main__":
    main(*sys.argv[1:])
