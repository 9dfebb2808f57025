"""The players of a run, and the lineups that they make."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mafia_workflow.config import Config
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Role, Side, chance
from mafia_workflow.training.dataset import Deal, Table
from mafia_workflow.training.frozen_players import auxiliary_player, check_scripts, frozen_player, role_players
from mafia_workflow.training.starting_point import starting_path
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.lineup import Lineup, roles_for_a_partner
from mafia_workflow.workflow.player_names import AUXILIARY, OF_THE_RUN, PAST, POLICY, SELF, PlayerName
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.specs import PlayerSpec, model_player

# Each player's share of the groups. The shares add up to 1.
Mix = Mapping[PlayerName, float]
ITSELF = PlayerName(SELF)
THE_AUXILIARY = PlayerName(AUXILIARY)


@dataclass(frozen=True)
class RunPlayers:
    config: Config
    policy: PlayerSpec
    auxiliary: PlayerSpec
    # The opponents of each stage of the curriculum, and then the last.
    mixes: tuple[Mix, ...]
    partner_mix: Mix
    held_out_opponents: tuple[PlayerName, ...]
    # The players that those name, besides the run's own.
    guests: Mapping[PlayerName, PlayerSpec]
    # The `warm_start.player`.
    teacher: PlayerSpec | None
    # Frozen roles that have a player of their own, whoever the opponent is.
    roles: Mapping[Role, PlayerSpec]

    @classmethod
    def of(cls, config: Config, tables: Collection[Table] = ()) -> "RunPlayers":
        tables = tables or [Table.usual(config)]
        if config.model.temperature == 0:
            raise BadInput("model.temperature must be above 0, or the games of a group would all be the same.")
        check_scripts(config)
        base = starting_path(config)
        policy = model_player(base, config.training_sampling, config.workflow_args.style)
        roles = role_players(config, tables)
        frozen_roles = {role for table in tables for role in table.rules.roles if role not in table.trainable}
        far_roles = {role for role in frozen_roles if role.side not in config.trainable_sides}
        if far_roles and far_roles <= roles.keys() and (config.opponents.mix or config.evaluation.opponents):
            raise BadInput("auxiliary_model.roles takes every seat of the other side, so no opponent would have one.")
        far_sides = {side.other for side in config.trainable_sides}
        last_mix = config.opponents.mix or {SELF if len(far_sides) > 1 else AUXILIARY: 1.0}
        given_mixes = (*(stage.mix for stage in config.opponents.curriculum), last_mix)
        mixes = tuple(_playable(mix, far_sides, "opponents") for mix in given_mixes)
        partner_mix = _partner_mix(config, tables)
        held_out_opponents = tuple(map(PlayerName.parse, config.evaluation.opponents))
        if any(name.word == PAST for name in held_out_opponents):
            raise BadInput("evaluation.opponents: `past` is only for training. Name a checkpoint as run:RUN_DIR@STEP.")
        named = (
            ("opponents", dict.fromkeys(name for mix in mixes for name in mix), far_sides),
            ("partners.mix", partner_mix, config.trainable_sides),
            ("evaluation.opponents", held_out_opponents, far_sides),
        )
        return cls(
            config=config,
            policy=replace(policy, name=PlayerName(POLICY), kind="provided", is_policy=True),
            auxiliary=auxiliary_player(config, base, {role.side for role in frozen_roles - roles.keys()}),
            mixes=mixes,
            partner_mix=partner_mix,
            held_out_opponents=held_out_opponents,
            guests={
                name: frozen_player(name, config, sides, key)
                for key, names, sides in named
                for name in names
                if name.word not in OF_THE_RUN
            },
            teacher=_teacher(config),
            roles=roles,
        )

    @property
    def frozen(self) -> list[PlayerSpec]:
        """Every player besides the policy and its checkpoints."""
        return [self.auxiliary, *self.guests.values(), *self.roles.values(), *filter(None, [self.teacher])]

    @cached_property
    def student(self) -> PlayerSpec:
        """The policy during a warm start."""
        controls = self.config.warm_start.control if self.config.warm_start else ()
        return replace(self.policy, teachers=controls, teacher=self.teacher)

    @cached_property
    def held_out_policy(self) -> PlayerSpec:
        return replace(self.policy, sampling=self.config.held_out_sampling)

    def uses(self, word: str) -> bool:
        """Whether a mix seats this player, with or without wrappers. `self` as a partner is only the policy."""
        names = [*(name for mix in self.mixes for name in mix), *(self.partner_mix.keys() - {ITSELF})]
        return any(name.word == word for name in names)

    def named(self, name: PlayerName, policy: PlayerSpec, past: PlayerSpec | None = None) -> PlayerSpec:
        """The player that a mix means by this name."""
        of_the_run = {SELF: policy, AUXILIARY: self.auxiliary, PAST: past or policy}.get(name.word or "")
        return of_the_run.under(*name.wrappers) if of_the_run else self.guests[name]

    def sides_against(self, name: PlayerName) -> list[Side]:
        """The trained sides that can face this opponent."""
        opponent = self.named(name, self.policy)
        return [side for side in self.config.trainable_sides if opponent.plays(side.other)]

    def lineup(self, table: Table, sides: Collection[Side], player: PlayerSpec, opponent: PlayerSpec) -> Lineup:
        """`player` in the trained roles of these sides. The auxiliary takes their other roles."""
        trainable = frozenset(role for role in table.trainable if role.side in sides)
        by_side = {side: self.auxiliary if side in sides else opponent for side in Side}
        return Lineup.of(table.rules, by_side, {**self.roles, **dict.fromkeys(trainable, player)}, trainable)

    def group(
        self, deal: Deal, step: int, number: int, size: int, stage: int = 0, pool: Sequence[PlayerSpec] = ()
    ) -> list[Match]:
        """The games of a training group. They share one draw of the opponent, the side and the partner."""
        config = self.config
        key = (config.seed, deal.seed, step, number)
        is_warm = 0 < step <= config.warm_steps
        past = chance.pick(pool, *key, PAST) if pool else None
        opponent = _drawn(self.mixes[stage], chance.uniform(*key, "opponent"))
        sides = list(config.trainable_sides)
        if opponent != ITSELF and len(sides) > 1:
            sides = [chance.pick(self.sides_against(opponent), *key, "side")]
        learner = self.student if is_warm else self.policy
        lineup = self.lineup(deal.table, sides, learner, self.named(opponent, self.policy, past))

        tags = {}
        partner = ITSELF if is_warm else _drawn(self.partner_mix, chance.uniform(*key, "partner"))
        partners_spec = self.named(partner, self.policy, past)
        roles = [role for role in roles_for_a_partner(lineup.trainable) if partners_spec.plays(role.side)]
        if partner != ITSELF and roles:
            role = chance.pick(roles, *key, "partner's role")
            lineup = Lineup({**lineup.players, role: partners_spec}, lineup.trainable - {role})
            tags = {"partner": partner.as_written, "partner_role": role}
        tags |= {"opponent": opponent.as_written} | deal.table.tags

        phase = RunPhase.WARM_START if is_warm else RunPhase.TRAIN
        return [
            Match(
                deal.table.rules,
                deal.seed,
                lineup,
                key=(config.seed, step, number, rollout),
                ends_on_error=config.workflow_args.on_error == "end",
                context={"phase": phase, "step": step, "group": number, "rollout": rollout} | tags,
                labels_ballots=config.algorithm.listening_coefficient > 0 and not is_warm,
                beliefs=None if is_warm else config.beliefs,
            )
            for rollout in range(size)
        ]

    def in_words(self) -> Iterator[str]:
        """Whom the policy will meet, and in what share of the groups."""
        for number, mix in enumerate(self.mixes, 1):
            stage = f" in stage {number}" if len(self.mixes) > 1 else ""
            yield f"Opponents{stage}: {self._shares(mix)}."
        for role, player in self.roles.items():
            yield f"The {role.title()} is always {player.label}."
        if set(self.partner_mix) != {ITSELF}:
            yield f"Partners: {self._shares(self.partner_mix)}."

    def _shares(self, mix: Mix) -> str:
        labels = {name: name.label for name in mix} | {THE_AUXILIARY: f"{AUXILIARY} ({self.auxiliary.label})"}
        return ", ".join(f"{labels[name]} {mix[name]:.0%}" for name in sorted(mix, key=lambda name: -mix[name]))


def _playable(weights: Mapping[str, float], sides: Collection[Side], key: str) -> Mix:
    """Those of a mix who can play one of these sides. So one mix can serve whichever side is trained."""
    weighted = {PlayerName.parse(text): weight for text, weight in sorted(weights.items()) if weight}
    if not weighted:
        raise BadInput(f"{key}: a mix needs at least one player whose weight is above 0.")
    kept = {name: weight for name, weight in weighted.items() if any(map(name.plays, sides))}
    if not kept and key == "opponents" and all(name.word == SELF for name in weighted):
        return {THE_AUXILIARY: 1.0}  # The policy's disguises play only the Mafia.
    if not kept:
        names = ", ".join(name.label for name in weighted)
        raise BadInput(f"{key}: {names} does not play {min(sides)}, and the mix needs a player who does.")
    return {name: weight / sum(kept.values()) for name, weight in kept.items()}


def _drawn(mix: Mix, point: float) -> PlayerName:
    """The player whose share covers this point from 0 to 1."""
    for name, share in mix.items():
        point -= share
        if point < 0:
            return name
    return list(mix)[-1]


def _partner_mix(config: Config, tables: Collection[Table]) -> Mix:
    sides = {role.side for table in tables for role in roles_for_a_partner(table.trainable)}
    return _playable(config.partners.mix, sides, "partners.mix") if config.partners.mix and sides else {ITSELF: 1.0}


def _teacher(config: Config) -> PlayerSpec | None:
    if not (config.warm_start and config.warm_start.player):
        return None
    name = PlayerName.parse(config.warm_start.player)
    teacher = frozen_player(name, config, config.trainable_sides, "warm_start.player")
    if not all(map(teacher.plays, config.trainable_sides)):
        raise BadInput(f"warm_start.player: {teacher.label} plays one side, and both are trained.")
    return teacher
