"""Which games a run plays. Every backbone follows the same plan."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from mafia_workflow import user_code
from mafia_workflow.config import Config
from mafia_workflow.config.schema import Algorithm, Lora
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.measures.judged import held_out_rubric
from mafia_workflow.evaluation.probes import probes, scripts_on_the_panel
from mafia_workflow.exports.lineage import scripts_met
from mafia_workflow.rules import Side, chance
from mafia_workflow.training.chats import Chats
from mafia_workflow.training.dataset import Deal, Table, read_dataset, step_deals
from mafia_workflow.training.inherited import with_inherited_settings
from mafia_workflow.training.players import THE_AUXILIARY, RunPlayers
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.lineup import Lineup, Purpose
from mafia_workflow.workflow.player_names import PAST, SELF, PlayerName
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.specs import PlayerSpec, player_spec
from mafia_workflow.workflow.starting_weights import name_of_step_zero

log = logging.getLogger(__name__)

# The games of one row of the report: a named lineup, on each deal whose table it suits.
Series = list[Match]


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


def _tags(lineup: Lineup, phase: RunPhase) -> dict[str, str]:
    """What a trace's context says of its lineup."""
    if phase is RunPhase.PROBE:
        return {"probe": lineup.name}
    is_named = lineup.purpose is Purpose.HELD_OUT and lineup.name != THE_AUXILIARY.label
    return {"opponent": lineup.name} if is_named else {}


def _check_players(players: RunPlayers) -> None:
    config = players.config
    learning = {side for mix in players.mixes for name in mix for side in players.sides_against(name)}
    # A run that has begun must still resume.
    for side in set(config.trainable_sides) - learning if not RunFolder(config).holds_a_run() else ():
        raise BadInput(
            f"opponents.mix: none of its players can play {side.other.title()}, so {side.title()} would never learn. "
            "To train both sides, add `self`."
        )
    if "speaking" not in config.reward.judges:
        return
    if config.beliefs is None or config.beliefs.when != "speech":
        raise BadInput("reward.judges: `speaking` needs a belief around each speech. Set beliefs.when: speech.")
    has_models = any(spec.kind == "local" for spec in players.frozen) or players.uses(SELF) or players.uses(PAST)
    if Side.TOWN not in config.trainable_sides and not has_models:
        raise BadInput("reward.judges: `speaking` needs listeners, and only a local model in Town's seats is one.")


@dataclass(frozen=True)
class Plan:
    config: Config
    players: RunPlayers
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
        players = RunPlayers.of(config, {deal.table for deal in (*train, *held_out)})
        _check_players(players)
        data = config.warm_start.data if config.warm_start else None
        chats = Chats.read(Path(data).expanduser(), config) if data else None
        return cls(
            config=config,
            players=players,
            rubric=Rubric(config.reward.judges, timeout_seconds=config.reward.timeout_seconds),
            held_out_judges=held_out_rubric(evaluation.judges, "evaluation.judges", config),
            train_deals=train,
            eval_deals=held_out[: evaluation.games],
            probe_deals=held_out[:probe_games] if evaluation.games else [],
            league_seeds=league_seeds,
            chats=chats,
        )

    def announce(self) -> None:
        """Say whom the policy will meet, and what it is rewarded for."""
        for line in self.players.in_words():
            log.info("%s", line)
        self.rubric.announce()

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
            groups.append(self.players.group(Deal(seed, table), step, number, size, stage, pool))
        return groups

    def held_out(self, step: int) -> list[Series]:
        """Against the auxiliary, and then against each of `evaluation.opponents` on the sides that it can face."""
        policy = self.players.held_out_policy

        def lineups(table: Table, side: Side) -> Iterator[Lineup]:
            for name in dict.fromkeys([THE_AUXILIARY, *self.players.held_out_opponents]):
                if name == THE_AUXILIARY or side in self.players.sides_against(name):
                    lineup = self.players.lineup(table, [side], policy, self.players.named(name, policy))
                    yield replace(lineup, purpose=Purpose.HELD_OUT, name=name.as_written)

        return self._series(self.eval_deals, RunPhase.EVAL, step, lineups)

    def controls(self) -> list[Series]:
        """The held-out games, with each control in the policy's seats, on each trained side that it plays."""

        def lineups(table: Table, side: Side) -> Iterator[Lineup]:
            for control in map(PlayerSpec.control, dict.fromkeys(self.config.evaluation.controls)):
                if control.plays(side):
                    lineup = self.players.lineup(table, [side], control, self.players.auxiliary)
                    yield replace(lineup, purpose=Purpose.CONTROL, name=control.label)

        return self._series(self.eval_deals, RunPhase.EVAL, 0, lineups)

    def probes(self, step: int) -> list[Series]:
        """Of step 0, with the scripts that they are read against, or of the weights that the backbone holds."""
        config, players = self.config, self.players
        player = players.held_out_policy
        if step == 0 and self.keeps_step_zero:
            player = replace(self.checkpoint(0), sampling=player.sampling)
        meets_step_zero = config.auxiliary_model.path is None and not players.roles
        opponent = name_of_step_zero(config.model.path) if meets_step_zero else "its held-out opponent"
        met = scripts_met(config)

        def lineups(table: Table, side: Side) -> list[Lineup]:
            usual = players.lineup(table, [side], player, players.auxiliary)
            scripts = scripts_on_the_panel(usual, table.rules) if step == 0 else []
            return [*probes(usual, table.rules, opponent, met), *scripts]

        return self._series(self.probe_deals, RunPhase.PROBE, step, lineups)

    @property
    def keeps_step_zero(self) -> bool:
        """Whether the starting weights can still play when training is over, as under an adapter they can."""
        config = self.config
        return config.backbone != "trinity" or (config.lora is not None and not config.cluster.tinker)

    def _series(
        self, deals: Sequence[Deal], phase: RunPhase, step: int, lineups: Callable[[Table, Side], Iterable[Lineup]]
    ) -> list[Series]:
        """Their sampling keys hold no step, so that before and after meet the same luck."""
        at_table = cache(lambda table, side: list(lineups(table, side)))
        beliefs = self.config.beliefs if phase is RunPhase.EVAL else None
        by_row: dict[tuple[Side, Purpose, str], Series] = defaultdict(list)
        for side in self.config.trainable_sides:
            for seed, table in deals:
                for lineup in at_table(table, side):
                    context = {"phase": phase, "step": step, "side": side} | table.tags | _tags(lineup, phase)
                    match = Match(table.rules, seed, lineup, context=context, beliefs=beliefs)
                    by_row[side, lineup.purpose, lineup.name].append(match)
        return list(by_row.values())

    @property
    def seeds_digest(self) -> str:
        splits = self.train_deals, self.eval_deals
        data: list[Any] = [[[seed, table.name] if table.name else seed for seed, table in deals] for deals in splits]
        data += [self.chats.digest] if self.chats else []
        return hashlib.sha256(json.dumps(data).encode()).hexdigest()

    @property
    def code_digests(self) -> dict[str, str]:
        """Of the user's own players and functions, by name."""
        players = {spec.label: spec.model for spec in self.players.frozen if spec.kind == "own"}
        names = *self.config.reward.judges, self.config.algorithm.estimator, self.config.algorithm.loss
        functions = {name: name for name in names if user_code.names_code(name)}
        return {label: user_code.digest(name) for label, name in (players | functions).items()}

    def edited_since(self, progress: Mapping[str, Any]) -> list[str]:
        """The user's players and functions whose code is not what a checkpoint's progress.json noted."""
        return [name for name, digest in progress["code_sha256"].items() if self.code_digests.get(name) != digest]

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
        spec = policy = replace(self.players.policy, kind="local")
        if step:
            spec = player_spec(PlayerName(f"{self.config.run_dir}@{step}", "run"), policy.sampling, policy.style)
        return replace(spec, name=PlayerName(f"step {step}"), sampling=self.config.model.sampling, is_policy=True)

    def _pool(self, step: int) -> list[PlayerSpec]:
        return [self.checkpoint(saved) for saved in self.pool_steps(step)] if self.players.uses(PAST) else []
