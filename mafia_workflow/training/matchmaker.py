"""Who sits in each game of a run."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mafia_workflow.config import Config
from mafia_workflow.config.schema import EVERY_DECISION, Style
from mafia_workflow.errors import BadInput
from mafia_workflow.players.delegation import control_for
from mafia_workflow.rules import Role, Side, chance
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.specs import PlayerSpec, check_controls, names_a_player, parse_player
from mafia_workflow.workflow.starting_weights import base_model, needs_merging

log = logging.getLogger(__name__)

# In a mix: the auxiliary model, the weights being trained, and a draw from the run's newest checkpoints.
AUXILIARY, SELF, PAST = "auxiliary", "self", "past"


@dataclass(frozen=True)
class Matchmaker:
    config: Config
    policy: PlayerSpec
    auxiliary: PlayerSpec
    # One for each stage of the curriculum, and then the last.
    mixes: tuple[Mapping[str, float], ...]
    # The players that the mixes name, besides the three above.
    opponents: Mapping[str, PlayerSpec]
    # The `warm_start.player`.
    teacher: PlayerSpec | None = None

    @classmethod
    def of(cls, config: Config) -> "Matchmaker":
        style, model = config.workflow_args.style, config.model
        if names_a_player(model.path) and not needs_merging(model.path):
            raise BadInput(f"model.path must be a model, an adapter or run:RUN_DIR, not the player '{model.path}'.")
        if model.temperature == 0:
            raise BadInput("model.temperature must be above 0, or the games of a group would all be the same.")
        _check_scripts(config)
        base = base_model(Path(config.run_dir), model.path)
        if needs_merging(model.path) and not Path(base).is_dir():
            starting_player(config)  # It checks them.
        path = parse_player(f"hf:{base}", model.sampling, style).model
        policy = PlayerSpec("policy", "provided", path, sampling=model.sampling, style=style)
        other = config.auxiliary_model.path or model.path
        other = base if other == model.path else other
        frozen_sides = {role.side for role in config.game_rules.roles if role not in config.trainable_roles}
        other = other if names_a_player(other) else f"hf:{other}"
        auxiliary = _frozen(other, config, frozen_sides, "auxiliary_model.path")
        mixes, far_sides = _mixes(config), {_other(side) for side in config.trainable_sides}
        names = sorted({name for mix in mixes for name in mix} - {AUXILIARY, SELF, PAST})
        opponents = {name: _frozen(name, config, far_sides, "opponents") for name in names}
        matchmaker = cls(config, policy, auxiliary, mixes, opponents, _teacher(config))
        matchmaker._check_listeners()
        return matchmaker

    def _check_listeners(self) -> None:
        config = self.config
        if "speaking" not in config.reward.judges:
            return
        if config.beliefs is None or config.beliefs.when != "speech":
            raise BadInput("reward.judges: `speaking` needs a belief around each speech. Set beliefs.when: speech.")
        has_models = any(spec.kind == "local" for spec in self.frozen) or self.uses(SELF) or self.uses(PAST)
        if Side.TOWN not in config.trainable_sides and not has_models:
            raise BadInput("reward.judges: `speaking` needs listeners, and only a local model in Town's seats is one.")

    @property
    def frozen(self) -> list[PlayerSpec]:
        """Every player besides the policy and its checkpoints."""
        return [self.auxiliary, *self.opponents.values(), *([self.teacher] if self.teacher else [])]

    @cached_property
    def student(self) -> PlayerSpec:
        """The policy during a warm start."""
        controls = self.config.warm_start.control if self.config.warm_start else ()
        return replace(self.policy, teachers=controls, teacher=self.teacher)

    @cached_property
    def held_out_policy(self) -> PlayerSpec:
        return replace(self.policy, sampling=self.config.held_out_sampling)

    def uses(self, opponent: str) -> bool:
        return any(opponent in mix for mix in self.mixes)

    def training_match(
        self, seed: int, step: int, group: int, rollout: int, stage: int = 0, pool: Sequence[PlayerSpec] = ()
    ) -> Match:
        """The opponent and the policy's side are drawn for the group, so that its games can be compared."""
        config, key = self.config, (self.config.seed, seed, step, group)
        name = _drawn(self.mixes[stage], chance.uniform(*key, "opponent"))
        named = {AUXILIARY: self.auxiliary, SELF: self.policy, **self.opponents}
        opponent = chance.pick(pool, *key, PAST) if name == PAST else named[name]
        sides = config.trainable_sides
        if name != SELF and len(sides) > 1:
            sides = (chance.pick([side for side in sides if opponent.plays(_other(side))], *key, "side"),)
        trainable = frozenset(role for role in config.trainable_roles if role.side in sides)
        is_warm = 0 < step <= config.warm_steps
        context = {"phase": "warm_start" if is_warm else "train", "step": step, "group": group, "rollout": rollout}
        return Match(
            config.game_rules,
            seed,
            self._players(trainable, self.student if is_warm else self.policy, opponent),
            key=(config.seed, step, group, rollout),
            trainable=trainable,
            ends_on_error=config.workflow_args.on_error == "end",
            context=context | {"opponent": name},
            labels_ballots=config.algorithm.listening_coefficient > 0 and not is_warm,
            beliefs=None if is_warm else config.beliefs,
        )

    def held_out_match(self, seed: int, step: int, side: Side, control: PlayerSpec | None = None) -> Match:
        """The policy, or a control, on one side. Its key has no step, so before and after meet the same luck."""
        roles = frozenset(role for role in self.config.trainable_roles if role.side == side)
        players = self._players(roles, control or self.held_out_policy, self.auxiliary)
        context = {"phase": "eval", "step": step, "side": side}
        return Match(
            self.config.game_rules, seed, players, trainable=roles, context=context, beliefs=self.config.beliefs
        )

    def _players(self, trainable: frozenset[Role], policy: PlayerSpec, opponent: PlayerSpec) -> dict[Role, PlayerSpec]:
        own_sides, players = {role.side for role in trainable}, {}
        for role in self.config.game_rules.roles:
            spec = policy if role in trainable else self.auxiliary if role.side in own_sides else opponent
            # A control has no plan for the other side's seats, and there it plays as `random`.
            players[role] = spec if spec.plays(role.side) else PlayerSpec.control("random")
        return players


def starting_player(config: Config) -> PlayerSpec:
    """The weights that `model.path` names."""
    path = config.model.path
    try:
        return parse_player(path if names_a_player(path) else f"hf:{path}", config.model.sampling, Style())
    except BadInput as error:
        raise BadInput(f"model.path: {error}") from None


def _check_scripts(config: Config) -> None:
    sides, delegate = config.trainable_sides, config.workflow_args.delegate
    check_controls(config.evaluation.controls, "evaluation.controls")
    check_controls(delegate, "workflow_args.delegate")
    if not any(control_for(delegate, side) for side in sides) and set(EVERY_DECISION) - {
        *config.workflow_args.decisions
    }:
        raise BadInput(f"workflow_args.delegate: name a control that plays {sides[0]}, to make the other decisions.")
    if config.warm_start and config.warm_start.control:
        check_controls(config.warm_start.control, "warm_start.control")
        for side in (side for side in sides if not control_for(config.warm_start.control, side)):
            raise BadInput(f"warm_start.control: name a control that plays {side}, for the model to copy.")


def _teacher(config: Config) -> PlayerSpec | None:
    if not (config.warm_start and config.warm_start.player):
        return None
    teacher = _frozen(config.warm_start.player, config, set(config.trainable_sides), "warm_start.player")
    if not all(map(teacher.plays, config.trainable_sides)):
        raise BadInput(f"warm_start.player: {teacher.label} plays one side, and both are trained.")
    return teacher


def _other(side: Side) -> Side:
    return Side.MAFIA if side is Side.TOWN else Side.TOWN


def _frozen(player: str, config: Config, sides: set[Side], key: str) -> PlayerSpec:
    whole = {"decisions": EVERY_DECISION, "delegate": Style().delegate}
    style, side = config.workflow_args.style.model_copy(update=whole), min(sides) if len(sides) == 1 else None
    try:
        spec = parse_player(player, config.auxiliary_model.sampling, style, side)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None
    if player.startswith("run:"):
        for name, value in config.auxiliary_model.sampling.model_dump(exclude_defaults=True).items():
            if value != getattr(spec.sampling, name):
                log.warning("auxiliary_model.%s has no effect on %s, which samples as in its run.", name, player)
    return spec


def _mixes(config: Config) -> tuple[dict[str, float], ...]:
    last = config.opponents.mix or {SELF if len(config.trainable_sides) > 1 else AUXILIARY: 1.0}
    given = (*(stage.mix for stage in config.opponents.curriculum), last)
    mixes = tuple({name: weight for name, weight in sorted(mix.items()) if weight} for mix in given)
    if not all(mixes):
        raise BadInput("opponents: a mix needs at least one player whose weight is above 0.")
    return mixes


def _drawn(mix: Mapping[str, float], point: float) -> str:
    point *= sum(mix.values())
    for name, weight in mix.items():
        if (point := point - weight) < 0:
            return name
    return max(mix)
