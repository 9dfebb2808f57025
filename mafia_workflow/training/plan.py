"""Which games a run plays. Every backbone follows the same plan."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Lora
from mafia_workflow.errors import BadInput
from mafia_workflow.files import or_shipped
from mafia_workflow.rules import chance
from mafia_workflow.seeds import read_splits, step_seeds
from mafia_workflow.training.chats import Chats
from mafia_workflow.training.matchmaker import PAST, Matchmaker
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.judges import Rubric
from mafia_workflow.workflow.specs import PlayerSpec, parse_player


def required_lora(config: Config) -> Lora:
    if config.lora is None:
        raise BadInput("lora: the local backbone trains only a LoRA adapter. Set lora.rank, or use backbone: trinity.")
    return config.lora


@dataclass(frozen=True)
class Plan:
    config: Config
    matchmaker: Matchmaker
    rubric: Rubric
    train_seeds: list[int]
    eval_seeds: list[int]
    league_seeds: list[int]
    chats: Chats | None = None

    @classmethod
    def of(cls, config: Config) -> "Plan":
        """Checks everything that can be checked without loading a model."""
        if config.backbone == "local":
            required_lora(config)
        train, held_out = read_splits(or_shipped(config.dataset.train), or_shipped(config.dataset.eval))
        for key, games in {"games": config.evaluation.games, "league_games": config.evaluation.league_games}.items():
            if games > len(held_out):
                raise BadInput(
                    f"evaluation.{key} is {games}, but {config.dataset.eval} holds {len(held_out)} seeds. "
                    f"Lower it, or add seeds, as `mafia prepare-data --split eval --num_seeds {games}` does."
                )
        seeds = train, held_out[: config.evaluation.games], held_out[: config.evaluation.league_games]
        data = config.warm_start.data if config.warm_start else None
        chats = Chats.read(Path(data).expanduser(), config) if data else None
        return cls(config, Matchmaker.of(config), Rubric(config.reward.judges), *seeds, chats)

    def groups(self, step: int, stage: int = 0, numbers: Sequence[int] | None = None) -> list[list[Match]]:
        """Groups numbered past `batch_size` get seeds derived from the step's own, so later steps keep theirs.

        A warm start compares no games, so there each has a seed to itself.
        """
        algorithm, pool = self.config.algorithm, self._pool(step)
        rows, size = step_seeds(self.train_seeds, step, algorithm.batch_size), algorithm.group_size
        count = len(rows)
        if self.is_warm(step):
            count, size = count * size, 1
        groups = []
        for number in range(count) if numbers is None else numbers:
            seed = rows[number] if number < len(rows) else chance.number(rows[number % len(rows)], "extra", number)
            groups.append([self.matchmaker.training_match(seed, step, number, n, stage, pool) for n in range(size)])
        return groups

    def held_out(self, step: int) -> list[Match]:
        sides = self.config.trainable_sides
        return [self.matchmaker.held_out_match(seed, step, side) for seed in self.eval_seeds for side in sides]

    def controls(self) -> dict[str, list[Match]]:
        """The held-out games, with each control in the policy's seats. It must be able to take them all."""
        sides, specs = self.config.trainable_sides, map(PlayerSpec.control, self.config.evaluation.controls)
        return {
            spec.label: [
                self.matchmaker.held_out_match(seed, 0, side, spec) for seed in self.eval_seeds for side in sides
            ]
            for spec in specs
            if self.eval_seeds and all(map(spec.plays, sides))
        }

    @property
    def seeds_digest(self) -> str:
        data = [self.train_seeds, self.eval_seeds, *([self.chats.digest] if self.chats else [])]
        return hashlib.sha256(json.dumps(data).encode()).hexdigest()

    def is_due(self, step: int, interval: int) -> bool:
        return step % interval == 0 or step in (self.config.warm_steps, self.config.last_step)

    def is_warm(self, step: int) -> bool:
        return step <= self.config.warm_steps

    def overlaps(self, step: int) -> bool:
        """Whether the next step begins before this one's update.

        Never at a checkpoint, so that a checkpoint is all that the rest of the run depends on.
        """
        config = self.config
        is_saved = self.is_due(step, config.algorithm.save_interval_steps)
        return config.local.overlap and not is_saved

    def pool_steps(self, step: int) -> list[int]:
        """The checkpoints that `past` means in this step. Until there are enough, step 0 is among them."""
        saved = [n for n in range(step) if self.is_due(n, self.config.algorithm.save_interval_steps)]
        return saved[-self.config.opponents.pool_size :]

    def checkpoint(self, step: int) -> PlayerSpec:
        spec = policy = replace(self.matchmaker.policy, kind="local")
        if step:
            spec = parse_player(f"run:{self.config.run_dir}@{step}", policy.sampling, policy.style)
        return replace(spec, label=f"step {step}", sampling=policy.sampling)

    def _pool(self, step: int) -> list[PlayerSpec]:
        return [self.checkpoint(saved) for saved in self.pool_steps(step)] if self.matchmaker.uses(PAST) else []
