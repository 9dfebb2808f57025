"""Which games a run plays. Every backbone follows the same plan."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mafia_workflow import user_code
from mafia_workflow.config import Config
from mafia_workflow.config.schema import Algorithm, Lora
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.measures.judged import held_out_rubric
from mafia_workflow.rules import chance
from mafia_workflow.training.chats import Chats
from mafia_workflow.training.dataset import Deal, read_dataset, step_deals
from mafia_workflow.training.inherited import with_inherited_settings
from mafia_workflow.training.opponents.matchmaker import Matchmaker, checkpoint_label
from mafia_workflow.training.opponents.mixes import side_of
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.specs import PAST, PlayerSpec, parse_player


def required_lora(config: Config) -> Lora:
    if config.lora is None:
        raise BadInput("lora: the local backbone trains only a LoRA adapter. Set lora.rank, or use backbone: trinity.")
    return config.lora


def _check_algorithm(algorithm: Algorithm) -> None:
    if algorithm.estimator == "expected" and algorithm.shuffle_rewards:
        raise BadInput(
            "algorithm.shuffle_rewards needs one advantage a game, and `expected` gives one a turn. Use grpo."
        )
    for key, name in {"estimator": algorithm.estimator, "loss": algorithm.loss}.items():
        if user_code.names_code(name):
            try:
                user_code.load(name, afresh=True)
            except BadInput as error:
                raise BadInput(f"algorithm.{key}: {error}") from None


@dataclass(frozen=True)
class Plan:
    config: Config
    matchmaker: Matchmaker
    rubric: Rubric
    held_out_judges: Rubric
    train_deals: list[Deal]
    eval_deals: list[Deal]
    probe_deals: list[Deal]
    league_seeds: list[int]
    chats: Chats | None = None

    @classmethod
    def of(cls, config: Config) -> "Plan":
        """Checks everything that can be checked without loading a model."""
        config = with_inherited_settings(config)
        if config.backbone == "local":
            required_lora(config)
        _check_algorithm(config.algorithm)
        train, held_out = read_dataset(config)
        evaluation = config.evaluation
        probe_games = evaluation.games if evaluation.probe_games is None else evaluation.probe_games
        wanted = {"games": evaluation.games, "probe_games": probe_games, "league_games": evaluation.league_games}
        for key, games in wanted.items():
            if games > len(held_out):
                raise BadInput(
                    f"evaluation.{key} is {games}, but {config.dataset.eval} holds {len(held_out)} seeds. "
                    f"Lower it, or add seeds, as `mafia prepare-data --split eval --num_seeds {games}` does."
                )
        league_seeds = list(dict.fromkeys(deal.seed for deal in held_out))[: config.evaluation.league_games]
        matchmaker = Matchmaker.of(config, {deal.table for deal in (*train, *held_out)})
        data = config.warm_start.data if config.warm_start else None
        chats = Chats.read(Path(data).expanduser(), config) if data else None
        return cls(
            config=config,
            matchmaker=matchmaker,
            rubric=Rubric(config.reward.judges),
            held_out_judges=held_out_rubric(evaluation.judges, "evaluation.judges"),
            train_deals=train,
            eval_deals=held_out[: evaluation.games],
            probe_deals=held_out[:probe_games] if evaluation.games else [],
            league_seeds=league_seeds,
            chats=chats,
        )

    def groups(self, step: int, stage: int = 0, numbers: Sequence[int] | None = None) -> list[list[Match]]:
        """Groups numbered past `batch_size` get seeds derived from the step's own, so later steps keep theirs.

        A warm start compares no games, so there each has a seed to itself.
        """
        algorithm, pool = self.config.algorithm, self._pool(step)
        run_seed = self.config.seed if self.config.dataset.shuffle else None
        rows = step_deals(self.train_deals, step, algorithm.batch_size, run_seed)
        size = algorithm.group_size
        count = len(rows)
        if self.is_warm(step):
            count, size = count * size, 1
        groups = []
        for number in range(count) if numbers is None else numbers:
            seed, table = rows[number % len(rows)]
            seed = seed if number < len(rows) else chance.number(seed, "extra", number)
            groups.append(
                [self.matchmaker.training_match(seed, step, number, n, stage, pool, table) for n in range(size)]
            )
        return groups

    def held_out(self, step: int) -> list[Match]:
        """Against the auxiliary, and then against each of `evaluation.opponents` on the sides that it can face."""
        return [
            self.matchmaker.held_out_match(deal, step, side, opponent=opponent)
            for opponent in (None, *self.config.evaluation.opponents)
            for deal in self.eval_deals
            for side in self.config.trainable_sides
            if opponent is None or side_of(opponent) in (None, side.other)
        ]

    def controls(self) -> dict[str, list[Match]]:
        """The held-out games, with each control in the policy's seats, on each trained side that it plays."""
        games = {
            spec.label: [
                self.matchmaker.held_out_match(deal, 0, side, spec)
                for deal in self.eval_deals
                for side in self.config.trainable_sides
                if spec.plays(side)
            ]
            for spec in map(PlayerSpec.control, self.config.evaluation.controls)
        }
        return {name: matches for name, matches in games.items() if matches}

    @property
    def seeds_digest(self) -> str:
        splits = self.train_deals, self.eval_deals
        data: list[Any] = [[[seed, table.name] if table.name else seed for seed, table in deals] for deals in splits]
        data += [self.chats.digest] if self.chats else []
        return hashlib.sha256(json.dumps(data).encode()).hexdigest()

    @property
    def code_digests(self) -> dict[str, str]:
        """Of the user's own players and functions, by name."""
        players = {spec.label: spec.model for spec in self.matchmaker.frozen if spec.kind == "own"}
        names = *self.config.reward.judges, self.config.algorithm.estimator, self.config.algorithm.loss
        functions = {name: name for name in names if user_code.names_code(name)}
        return {label: user_code.digest(name) for label, name in (players | functions).items()}

    @property
    def reference_step(self) -> int:
        """The step whose weights the KL term is to. Step 0 is the base model."""
        algorithm = self.config.algorithm
        return self.config.warm_steps if algorithm.kl_coefficient and algorithm.kl_reference == "start" else 0

    def is_due(self, step: int, interval: int) -> bool:
        return step % interval == 0 or step in (self.config.warm_steps, self.config.last_step)

    def times_due(self, interval: int) -> int:
        """In the whole run."""
        ends = {self.config.warm_steps, self.config.last_step}
        return self.config.last_step // interval + sum(step % interval != 0 for step in ends)

    def is_warm(self, step: int) -> bool:
        return step <= self.config.warm_steps

    def overlaps(self, step: int) -> bool:
        """Whether the next step begins before this one's update.

        Steps do not overlap at a checkpoint, so a resumed run needs nothing but that checkpoint.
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
        return replace(spec, label=checkpoint_label(step), sampling=self.config.model.sampling)

    def _pool(self, step: int) -> list[PlayerSpec]:
        return [self.checkpoint(saved) for saved in self.pool_steps(step)] if self.matchmaker.uses(PAST) else []
