"""The rules and the players of a command that plays games, from its arguments."""

import hashlib
import json
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mafia_workflow.config import Config, load_config
from mafia_workflow.config.keys import check_key_has_one_host
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.rules import Role, Side
from mafia_workflow.rules.roles import SIDE_NAMES
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.player_names import PlayerName
from mafia_workflow.workflow.specs import Given, PlayerSpec, player_spec
from mafia_workflow.workflow.training_seeds import training_seeds

log = logging.getLogger(__name__)

# A player's name, or from Python, a function, a class or an object.
AnyPlayer = Any

EXTRA_BODY_DIGEST = "extra_body_sha256"

_SECTIONS = ("rules", "workflow_args", "model", "beliefs", "local", "hosted", "reward.timeout_seconds")
# The kinds of player that read a section. A `run:` player's style is warned about with its name.
_MODELS, _OURS = {"hf", "run", "openai"}, {"hf", "run"}
_READ_BY = {"workflow_args": _MODELS, "model": _MODELS, "beliefs": _OURS, "local": _OURS, "hosted": {"openai"}}
_TRAINING_ONLY = ("model.path", "workflow_args.trainable_target", "workflow_args.on_error")


@dataclass(frozen=True)
class Entrants:
    """The settings and the players that a command was given."""

    config: Config
    # At least one for each side.
    players: Mapping[Side, list[PlayerSpec]]
    roles: Mapping[Role, PlayerSpec]
    # The players that were given by name.
    names: list[PlayerName]
    # How many players each side was given.
    listed: Mapping[Side, int]

    @classmethod
    def of(
        cls,
        town: Sequence[AnyPlayer],
        mafia: Sequence[AnyPlayer],
        roles: Mapping[str, AnyPlayer],
        preset: str | None,
        overrides: Sequence[str] | None,
    ) -> "Entrants":
        town, mafia = list(map(parsed, town)), list(map(parsed, mafia))
        roles = {role: parsed(player) for role, player in roles.items()}
        names = [each for each in (*town, *mafia, *roles.values()) if isinstance(each, PlayerName)]
        config = game_settings(preset, overrides, names)
        players = {
            side: specs(given or [PlayerName("random")], config, side)
            for side, given in zip(Side, (town, mafia), strict=True)
        }
        by_role = {}
        for name, player in roles.items():
            role = role_named(name, config.game_rules.roles)
            (by_role[role],) = specs([player], config, role.side)
        return cls(config, players, by_role, names, {Side.TOWN: len(town), Side.MAFIA: len(mafia)})

    def samples(self, seed: int, count: int) -> list[Match]:
        """One deal, with other luck each time."""
        match = self.match(seed)
        if count == 1:
            return [match]
        return [replace(match, sample=n, context={**match.context, "sample": n}) for n in range(count)]

    def match(self, seed: int) -> Match:
        """The game of this seed, between each side's first player."""
        lineup = Lineup.of(self.config.game_rules, {side: self.players[side][0] for side in Side}, self.roles)
        return match_of(self.config, lineup, seed)


def parsed(player: AnyPlayer) -> AnyPlayer:
    return PlayerName.parse(player) if isinstance(player, str) else player


def match_of(config: Config, lineup: Lineup, seed: int) -> Match:
    context = endpoint_context(config, lineup.players.values())
    return Match(config.game_rules, seed, lineup, beliefs=config.beliefs, context=context)


def endpoint_context(config: Config, players: Iterable[PlayerSpec]) -> dict[str, str]:
    """What a trace notes of `hosted.extra_body`. It is only a digest, since the body may be private."""
    if not (config.hosted.extra_body and any(spec.kind == "endpoint" for spec in players)):
        return {}
    body = json.dumps(config.hosted.extra_body, sort_keys=True)
    return {EXTRA_BODY_DIGEST: hashlib.sha256(body.encode()).hexdigest()}


def game_settings(
    preset: str | None, overrides: Sequence[str] | None, players: Sequence[PlayerName], usual_preset: str | None = None
) -> Config:
    """The settings of a command that plays games. With no preset, a run or an export brings its game."""
    given = [f"workflow_args.preset={preset}"] * bool(preset) + list(overrides or ())
    keys = [override.partition("=")[0].lower() for override in given]
    if keys.count("workflow_args.preset") > 1:
        log.warning("--preset or workflow_args.preset is given more than once. Only the last override counts.")
    runs = (
        {} if "workflow_args.preset" in keys else {name.label: run for name in players if (run := name.stored_config())}
    )
    if len({run.game_rules for run in runs.values()}) > 1:
        raise BadInput(f"{' and '.join(runs)} were trained under different rules. Choose the game with --preset.")
    inherited = [f"workflow_args.preset={usual_preset}"] if usual_preset else []
    for text, run in list(runs.items())[:1]:
        inherited = [
            f"workflow_args.preset={run.workflow_args.preset}",
            f"workflow_args.preset_edition={run.workflow_args.preset_edition}",
            *(f"rules.{k}={v}" for k, v in run.rules.items()),
        ]
        log.info("Playing by the rules of %s: %s", text, " ".join(inherited))
    config = load_config(None, inherited + given)
    check_key_has_one_host(config.hosted, map(str, players))
    for key in keys:
        if not key.startswith(_SECTIONS) or key in _TRAINING_ONLY:
            raise BadInput(f"{key} is a setting of `mafia train`, and would have no effect here.")
    schemes = {name.scheme for name in players}
    for key in keys:
        is_of_the_game = key.startswith("workflow_args.preset")
        if players and not is_of_the_game and not schemes & _READ_BY.get(key.partition(".")[0], schemes):
            log.warning("%s has no effect on any of these players.", key)
    return config


def specs(players: Sequence[AnyPlayer], config: Config, side: Side | None) -> list[PlayerSpec]:
    """Of names that have been parsed, and of objects."""
    found = (
        _as_given(each, config, side) if isinstance(each, PlayerName) else PlayerSpec.of_object(each)
        for each in players
    )
    return _told_apart(list(dict.fromkeys(found)))


def _told_apart(players: list[PlayerSpec]) -> list[PlayerSpec]:
    """Number the players that share a label, as two objects of one class do."""
    labels = [spec.label for spec in players]
    return [
        replace(spec, name=replace(spec.name, alias=f"{spec.label} #{place}")) if labels.count(spec.label) > 1 else spec
        for place, spec in enumerate(players, 1)
    ]


def _as_given(name: PlayerName, config: Config, side: Side | None) -> PlayerSpec:
    """The player, with the command's settings over its own. A run keeps its own style."""
    given = Given.in_arguments(config)
    applied = given._replace(style={}) if name.scheme == "run" else given
    spec = player_spec(name, config.model.sampling, config.workflow_args.style, side, applied)
    for setting, value in given.style.items():
        if spec.is_a_model and value != getattr(spec.style, setting):
            log.warning("workflow_args.%s has no effect on %s, which keeps its own.", setting, spec.label)
    return spec


def role_named(name: str, cast: Sequence[Role]) -> Role:
    if name.lower() not in cast:
        raise BadInput(f"--role: this game has no '{name}'. {nearest(name, cast)}")
    return Role(name.lower())


def side_named(name: str) -> Side:
    if name.lower() not in SIDE_NAMES:
        raise BadInput(f"--side: '{name}' is not a side. {nearest(name, SIDE_NAMES)}")
    return SIDE_NAMES[name.lower()]


def warn_of_training_seeds(players: Sequence[PlayerName], seeds: Collection[int]) -> None:
    seeds = seeds if isinstance(seeds, range) else frozenset(seeds)
    for name in players:
        shared = sum(seed in seeds for seed in training_seeds(name))
        if shared:
            log.warning("%d of these seeds are training seeds of %s, so its result is not held out.", shared, name)
