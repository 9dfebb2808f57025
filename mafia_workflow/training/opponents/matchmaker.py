"""Who sits in each game of a run."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mafia_workflow.config import Config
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
from mafia_workflow.training.opponents.mixes import Mix, drawn, playable
from mafia_workflow.training.starting_point import starting_path
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.specs import (
    AUXILIARY,
    OF_THE_RUN,
    PAST,
    POLICY,
    SELF,
    PlayerSpec,
    model_player,
    modifiers_of,
    without_modifiers,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Matchmaker:
    config: Config
    policy: PlayerSpec
    auxiliary: PlayerSpec
    # One for each stage of the curriculum, and then the last.
    mixes: tuple[Mix, ...]
    partner_mix: Mix
    # The players that the mixes and `evaluation.opponents` name, besides the run's own.
    opponents: Mapping[str, PlayerSpec]
    # The `warm_start.player`.
    teacher: PlayerSpec | None
    # Frozen roles that have a player of their own, whoever the opponent is.
    roles: Mapping[Role, PlayerSpec]

    @classmethod
    def of(cls, config: Config, tables: Collection[Table] = ()) -> "Matchmaker":
        tables = tables or [Table.usual(config)]
        style, model = config.workflow_args.style, config.model
        if model.temperature == 0:
            raise BadInput("model.temperature must be above 0, or the games of a group would all be the same.")
        check_scripts(config)
        base = starting_path(config)
        policy = replace(model_player(base, config.training_sampling, style), label=POLICY, kind="provided")
        roles = role_players(config, tables)
        frozen_roles = {role for table in tables for role in table.rules.roles if role not in table.trainable}
        far_roles = {role for role in frozen_roles if role.side not in config.trainable_sides}
        if far_roles and far_roles <= roles.keys() and (config.opponents.mix or config.evaluation.opponents):
            raise BadInput("auxiliary_model.roles takes every seat of the other side, so no opponent would have one.")
        auxiliary = auxiliary_player(config, base, {role.side for role in frozen_roles - roles.keys()})
        mixes = _opponent_mixes(config)
        partner_mix = _partner_mix(config, tables)
        far_sides = {side.other for side in config.trainable_sides}
        named = (
            ("opponents", sorted({name for mix in mixes for name in mix}), far_sides),
            ("partners.mix", partner_mix, config.trainable_sides),
            ("evaluation.opponents", config.evaluation.opponents, far_sides),
        )
        opponents = {
            name: frozen_player(name, config, sides, key)
            for key, names, sides in named
            for name in names
            if without_modifiers(name) not in OF_THE_RUN
        }
        if any(without_modifiers(name) == PAST for name in config.evaluation.opponents):
            raise BadInput("evaluation.opponents: `past` is only for training. Name a checkpoint as run:RUN_DIR@STEP.")
        matchmaker = cls(config, policy, auxiliary, mixes, partner_mix, opponents, teacher_player(config), roles)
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

    def uses(self, source: str) -> bool:
        """Whether a mix seats this player, with or without modifiers. `self` as a partner is only the policy."""
        names = [*(name for mix in self.mixes for name in mix), *(self.partner_mix.keys() - {SELF})]
        return source in map(without_modifiers, names)

    def named(self, name: str, policy: PlayerSpec, past: PlayerSpec | None = None) -> PlayerSpec:
        """The player that a mix means by this name."""
        of_the_run = {SELF: policy, AUXILIARY: self.auxiliary, PAST: past}.get(without_modifiers(name))
        return of_the_run.under(*modifiers_of(name)) if of_the_run else self.opponents[name]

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
        """One game of a group. Its opponent, side and partner are drawn for the group, so its games can be compared."""
        config, key = self.config, (self.config.seed, seed, step, group)
        table = table or Table.usual(config)
        past = chance.pick(pool, *key, PAST) if pool else None
        name = drawn(self.mixes[stage], chance.uniform(*key, "opponent"))
        opponent = self.named(name, self.policy, past)
        sides = config.trainable_sides
        if name != SELF and len(sides) > 1:
            sides = (chance.pick([side for side in sides if opponent.plays(side.other)], *key, "side"),)
        trainable = frozenset(role for role in table.trainable if role.side in sides)
        is_warm = 0 < step <= config.warm_steps
        context: dict[str, Any] = {
            "phase": RunPhase.WARM_START if is_warm else RunPhase.TRAIN,
            "step": step,
            "group": group,
            "rollout": rollout,
        }
        players = self._players(table.rules, trainable, self.student if is_warm else self.policy, opponent)
        partner_name = SELF if is_warm else drawn(self.partner_mix, chance.uniform(*key, "partner"))
        partner = self.named(partner_name, self.policy, past)
        roles = [role for role in _shared_roles(trainable) if partner.plays(role.side)]
        if partner_name != SELF and roles:
            role = chance.pick(roles, *key, "partner's role")
            players[role] = partner
            trainable -= {role}
            context |= {"partner": partner_name, "partner_role": role}
        return Match(
            table.rules,
            seed,
            players,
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
        rival = self.named(opponent, self.held_out_policy) if opponent else self.auxiliary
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


def checkpoint_label(step: int) -> str:
    return f"step {step}"


def is_the_policys(label: str) -> bool:
    """Whether a seat's player is the policy or one of its checkpoints, under any modifiers."""
    return re.fullmatch(rf"{POLICY}|step \d+", without_modifiers(label)) is not None


def _named(table: Table) -> dict[str, str]:
    return {"table": table.name} if table.name else {}


def _opponent_mixes(config: Config) -> tuple[Mix, ...]:
    far_sides = {side.other for side in config.trainable_sides}
    last = config.opponents.mix or {SELF if len(far_sides) > 1 else AUXILIARY: 1.0}
    given = (*(stage.mix for stage in config.opponents.curriculum), last)
    return tuple(playable(mix, far_sides, "opponents") for mix in given)


def _partner_mix(config: Config, tables: Collection[Table]) -> Mix:
    if not config.partners.mix:
        return {SELF: 1.0}
    sides = {role.side for table in tables for role in _shared_roles(table.trainable)}
    if not sides:
        log.info("partners.mix is left out, since only one role is trained.")
        return {SELF: 1.0}
    return playable(config.partners.mix, sides, "partners.mix")


def _shared_roles(trainable: frozenset[Role]) -> list[Role]:
    """The roles that a partner can take: those whose side has another trained role."""
    return sorted(role for role in trainable if any(other.side is role.side for other in trainable - {role}))
