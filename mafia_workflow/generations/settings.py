"""The settings of each new player."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mafia_workflow.config import Config, load_config, parse_config
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Side
from mafia_workflow.workflow.player_names import AUXILIARY, PlayerName
from mafia_workflow.workflow.starting_weights import names_trained_weights

_OF_EVERY_NEW_PLAYER = (
    "auxiliary_model={}",
    "opponents={}",
    "warm_start=null",
    "evaluation.controls=[random,bluff,framer,coordinated,skeptic]",
    "evaluation.opponents=[]",
    "evaluation.league_games=0",
)
# A side's first player keeps the target's game, prompts and sizes. It makes every decision, and learns from wins alone.
_OF_A_FIRST_PLAYER = (
    "reward={}",
    "beliefs=null",
    "workflow_args.decisions=[vote,speech,night]",
    "workflow_args.delegate=random",
    "algorithm.policy_coefficient=1",
    "algorithm.listening_coefficient=0",
    "algorithm.shuffle_rewards=false",
    "evaluation.judges=[]",
)
# A learnt Mafia has one habit. Without `framer`, Town learns to distrust a Detective who shares that habit.
# Without the silent `random`, it then learns that the Mafia is always one of those who speak.
_SCRIPTS_FOR_A_LATER_TOWN = {"framer": 1, "random": 0.5}


@dataclass(frozen=True)
class Player:
    side: Side
    generation: int
    run_dir: Path
    step: int

    @property
    def name(self) -> str:
        """It has the step, so it still means these weights if the run is trained further."""
        return f"run:{self.run_dir}@{self.step}"

    @property
    def label(self) -> str:
        return f"{self.side.title()} {self.generation}"


def next_settings(players: Sequence[Player], run_dir: Path, overrides: Sequence[str]) -> Config:
    """Of the player whose turn follows these. The first of them is the target."""
    target, rival = players[0], players[-1]
    side = rival.side.other
    own = [player for player in players if player.side is side]
    rivals = [AUXILIARY, *(player.name for player in players[:-1] if player.side is rival.side)]
    run = parse_config(target.run_dir / "config.yaml")

    opponents = dict.fromkeys(rivals, 1 / len(rivals))
    settings = [*_OF_EVERY_NEW_PLAYER, f"run_dir={run_dir}", f"auxiliary_model.path={rival.name}"]
    if side is not target.side or len(run.trainable_sides) > 1:
        settings += [f"workflow_args.trainable_target={side}"]
    if side is target.side:
        # It meets its former opponents in half of the groups, or it would forget how to beat them.
        for name, share in _shares(run.opponents.mix or {AUXILIARY: 1}, target, run, side.other).items():
            opponents[name] = opponents.get(name, 0) + share
    else:
        settings += _OF_A_FIRST_PLAYER
    if side is Side.TOWN and own:
        learnt_and_former = sum(opponents.values())
        for script, weight in _SCRIPTS_FOR_A_LATER_TOWN.items():
            opponents[script] = opponents.get(script, 0) + weight * learnt_and_former
    if own:
        settings += [f"model.path={own[-1].name}"]
    elif names_trained_weights(run.model.path):
        # The target has its own copy of the weights that it began with.
        settings += [f"model.path=run:{target.run_dir}@0"]
    # Town keeps its partners, so that strangers still understand it.
    partners = _shares(run.partners.mix, target, run, side) if side is Side.TOWN else {}
    settings += [f"partners.mix={json.dumps(partners)}"]
    settings += [f"opponents.mix={json.dumps(opponents)}"] if len(opponents) > 1 else []

    config = load_config(target.run_dir / "config.yaml", [*settings, *overrides])
    if not config.evaluation.games:
        raise BadInput("evaluation.games is 0, so nothing would be measured. Add evaluation.games=200, for example.")
    return config


def _shares(mix: Mapping[str, float], target: Player, run: Config, side: Side) -> dict[str, float]:
    """Those of the target's mix who play this side. Its auxiliary is named, since a new run has another."""
    auxiliary = PlayerName.parse(run.auxiliary_model.path or f"run:{target.run_dir}@0")
    if auxiliary.is_a_bare_path:
        auxiliary = PlayerName(auxiliary.source, "hf")
    weights: dict[str, float] = {}
    for text, weight in mix.items():
        name = PlayerName.parse(text)
        name = auxiliary.under(*name.wrappers) if name.word == AUXILIARY else name
        if weight and name.plays(side):
            weights[name.as_written] = weights.get(name.as_written, 0) + weight
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}
