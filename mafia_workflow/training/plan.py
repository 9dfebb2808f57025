"""Which games a run plays, and who sits in them. Every backbone follows the same plan."""

from dataclasses import dataclass
from pathlib import Path

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Lora
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Role, Side
from mafia_workflow.seeds import read_splits, step_seeds
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.specs import PlayerSpec, names_a_player, parse_player


@dataclass(frozen=True)
class Seating:
    config: Config
    policy: PlayerSpec
    auxiliary: PlayerSpec

    @classmethod
    def of(cls, config: Config) -> "Seating":
        style, model = config.workflow_args.style, config.model
        if names_a_player(model.path):
            raise BadInput(f"model.path must be a model's name or folder, not the player '{model.path}'.")
        if model.temperature == 0:
            raise BadInput("model.temperature must be above 0, or the games of a group would all be the same.")
        path = parse_player(f"hf:{model.path}", model.sampling, style).model
        policy = PlayerSpec("policy", "provided", path, sampling=model.sampling, style=style)
        other = config.auxiliary_model.path or model.path
        frozen_sides = {role.side for role in config.game_rules.roles if role not in config.trainable_roles}
        try:
            auxiliary = parse_player(
                other if names_a_player(other) else f"hf:{other}",
                config.auxiliary_model.sampling,
                style,
                side=frozen_sides.pop() if len(frozen_sides) == 1 else None,
            )
        except BadInput as error:
            raise BadInput(f"auxiliary_model.path: {error}") from None
        return cls(config, policy, auxiliary)

    def training_match(self, seed: int, step: int, group: int, rollout: int) -> Match:
        config = self.config
        return Match(
            config.game_rules,
            seed,
            self._players(config.trainable_roles),
            key=(config.seed, step, group, rollout),
            trainable=config.trainable_roles,
            ends_on_error=config.workflow_args.on_error == "end",
            context={"phase": "train", "step": step, "group": group, "rollout": rollout},
        )

    def held_out_match(self, seed: int, step: int, side: Side) -> Match:
        """The policy on one side. Its key leaves the step out, so before and after meet the same luck."""
        roles = frozenset(role for role in self.config.trainable_roles if role.side == side)
        context = {"phase": "eval", "step": step, "side": side}
        return Match(self.config.game_rules, seed, self._players(roles), trainable=roles, context=context)

    def _players(self, trainable: frozenset[Role]) -> dict[Role, PlayerSpec]:
        # A control has no plan for the other side's seats, and there it plays as `random`.
        random = PlayerSpec.control("random")
        return {
            role: self.policy if role in trainable else self.auxiliary if self.auxiliary.plays(role.side) else random
            for role in self.config.game_rules.roles
        }


def required_lora(config: Config) -> Lora:
    if config.lora is None:
        raise BadInput("lora: the local backbone trains only a LoRA adapter. Set lora.rank, or use backbone: trinity.")
    return config.lora


@dataclass(frozen=True)
class Plan:
    config: Config
    seating: Seating
    train_seeds: list[int]
    eval_seeds: list[int]

    @classmethod
    def of(cls, config: Config) -> "Plan":
        """Checks everything that can be checked without loading a model."""
        if config.backbone == "local":
            required_lora(config)
        paths = (Path(path).expanduser() for path in (config.dataset.train, config.dataset.eval))
        train, held_out = read_splits(*paths)
        if config.evaluation.games > len(held_out):
            raise BadInput(
                f"evaluation.games is {config.evaluation.games}, but {config.dataset.eval} holds {len(held_out)} "
                f"seeds. Lower it, or run `python prepare_data.py --split eval --num_seeds {config.evaluation.games}`."
            )
        return cls(config, Seating.of(config), train, held_out[: config.evaluation.games])

    def groups(self, step: int) -> list[list[Match]]:
        algorithm = self.config.algorithm
        return [
            [self.seating.training_match(seed, step, group, rollout) for rollout in range(algorithm.group_size)]
            for group, seed in enumerate(step_seeds(self.train_seeds, step, algorithm.batch_size))
        ]

    def held_out(self, step: int) -> list[Match]:
        sides = self.config.trainable_sides
        return [self.seating.held_out_match(seed, step, side) for seed in self.eval_seeds for side in sides]

    def is_due(self, step: int, interval: int) -> bool:
        return step % interval == 0 or step == self.config.algorithm.total_steps
