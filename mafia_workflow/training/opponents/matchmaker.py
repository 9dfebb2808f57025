"""Who sits in each game of a run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Style
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Role, Rules, Side, chance
from mafia_workflow.training.dataset import Deal, Table
from mafia_workflow.training.opponents.frozen_players import (
    auxiliary_player,
    check_scripts,
    frozen_player,
    role_players,
    teacher_player,
)
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.specs import PlayerSpec, names_a_player, parse_player
from mafia_workflow.workflow.starting_weights import base_model, needs_merging

# In a mix: the auxiliary model, the weights being trained, and a draw from the run's newest checkpoints.
AUXILIARY, SELF, PAST = "auxiliary", "self", "past"


@dataclass(frozen=True)
class Matchmaker:
    config: Config
    policy: PlayerSpec
    auxiliary: PlayerSpec
    # One for each stage of the curriculum, and then the last.
    mixes: tuple[Mapping[str, float], ...]
    # The players that the mixes and `evaluation.opponents` name, besides the three above.
    opponents: Mapping[str, PlayerSpec]
    # The `warm_start.player`.
    teacher: PlayerSpec | None
    # Frozen roles that have a player of their own, whoever the opponent is.
    roles: Mapping[Role, PlayerSpec]

    @classmethod
    def of(cls, config: Config, tables: Collection[Table] = ()) -> "Matchmaker":
        tables = tables or [Table.usual(config)]
        style, model = config.workflow_args.style, config.model
        if names_a_player(model.path) and not needs_merging(model.path):
            raise BadInput(f"model.path must be a model, an adapter or run:RUN_DIR, not the player '{model.path}'.")
        if model.temperature == 0:
            raise BadInput("model.temperature must be above 0, or the games of a group would all be the same.")
        check_scripts(config)
        base = base_model(Path(config.run_dir), model.path)
        if needs_merging(model.path) and not Path(base).is_dir():
            starting_player(config)  # It checks them.
        path = parse_player(f"hf:{base}", model.sampling, style).model
        policy = PlayerSpec("policy", "provided", path, sampling=config.training_sampling, style=style)
        roles = role_players(config, tables)
        frozen_roles = {role for table in tables for role in table.rules.roles if role not in table.trainable}
        far_roles = {role for role in frozen_roles if role.side not in config.trainable_sides}
        if far_roles and far_roles <= roles.keys() and (config.opponents.mix or config.evaluation.opponents):
            raise BadInput("auxiliary_model.roles takes every seat of the other side, so no opponent would have one.")
        auxiliary = auxiliary_player(config, base, {role.side for role in frozen_roles - roles.keys()})
        mixes, far_sides = _mixes(config), {side.other for side in config.trainable_sides}
        names = sorted({name for mix in mixes for name in mix} - {AUXILIARY, SELF, PAST})
        opponents = {name: frozen_player(name, config, far_sides, "opponents") for name in names}
        for name in config.evaluation.opponents:
            opponents[name] = frozen_player(name, config, far_sides, "evaluation.opponents")
        matchmaker = cls(config, policy, auxiliary, mixes, opponents, teacher_player(config), roles)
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
        return [
            self.auxiliary,
            *self.opponents.values(),
            *self.roles.values(),
            *([self.teacher] if self.teacher else []),
        ]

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
        self,
        seed: int,
        step: int,
        group: int,
        rollout: int,
        stage: int = 0,
        pool: Sequence[PlayerSpec] = (),
        table: Table | None = None,
    ) -> Match:
        """The opponent and the policy's side are drawn for the group, so that its games can be compared."""
        config, key = self.config, (self.config.seed, seed, step, group)
        table = table or Table.usual(config)
        name = _drawn(self.mixes[stage], chance.uniform(*key, "opponent"))
        named = {AUXILIARY: self.auxiliary, SELF: self.policy, **self.opponents}
        opponent = chance.pick(pool, *key, PAST) if name == PAST else named[name]
        sides = config.trainable_sides
        if name != SELF and len(sides) > 1:
            sides = (chance.pick([side for side in sides if opponent.plays(side.other)], *key, "side"),)
        trainable = frozenset(role for role in table.trainable if role.side in sides)
        is_warm = 0 < step <= config.warm_steps
        context = {
            "phase": RunPhase.WARM_START if is_warm else RunPhase.TRAIN,
            "step": step,
            "group": group,
            "rollout": rollout,
        }
        return Match(
            table.rules,
            seed,
            self._players(table.rules, trainable, self.student if is_warm else self.policy, opponent),
            key=(config.seed, step, group, rollout),
            trainable=trainable,
            ends_on_error=config.workflow_args.on_error == "end",
            context=context | {"opponent": name} | _named(table),
            labels_ballots=config.algorithm.listening_coefficient > 0 and not is_warm,
            beliefs=None if is_warm else config.beliefs,
        )

    def held_out_match(
        self, deal: Deal, step: int, side: Side, control: PlayerSpec | None = None, opponent: str | None = None
    ) -> Match:
        """The policy, or a control, on one side. Its key has no step, so before and after meet the same luck."""
        seed, table = deal
        roles = frozenset(role for role in table.trainable if role.side == side)
        rival = self.opponents[opponent] if opponent else self.auxiliary
        players = self._players(table.rules, roles, control or self.held_out_policy, rival)
        context = (
            {"phase": RunPhase.EVAL, "step": step, "side": side}
            | _named(table)
            | ({"opponent": opponent} if opponent else {})
        )
        return Match(table.rules, seed, players, trainable=roles, context=context, beliefs=self.config.beliefs)

    def _players(
        self, rules: Rules, trainable: frozenset[Role], policy: PlayerSpec, opponent: PlayerSpec
    ) -> dict[Role, PlayerSpec]:
        own_sides, players = {role.side for role in trainable}, {}
        for role in rules.roles:
            frozen = self.roles.get(role, self.auxiliary if role.side in own_sides else opponent)
            spec = policy if role in trainable else frozen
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


def _named(table: Table) -> dict[str, str]:
    return {"table": table.name} if table.name else {}


def _usual_mix(config: Config) -> dict[str, float]:
    if len(config.trainable_sides) > 1:
        return {SELF: 1.0}
    meets_its_frozen_self = config.trainable_sides == (Side.TOWN,) and config.auxiliary_model.path is None
    share = config.opponents.random_share if meets_its_frozen_self else 0.0
    return {AUXILIARY: 1 - share, "random": share}


def _mixes(config: Config) -> tuple[dict[str, float], ...]:
    last = config.opponents.mix or _usual_mix(config)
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
