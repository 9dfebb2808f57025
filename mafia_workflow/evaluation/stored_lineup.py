"""Who plays on from a stored game, with the prompt and sampling that their seats had in it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation import lineup
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Role, Rules, Side
from mafia_workflow.workflow.specs import POLICY, PlayerSpec, modifiers_of, parse_player, without_modifiers
from mafia_workflow.workflow.traces.trace import Trace, roles_of


def players_for(
    trace: Trace, by_side: Mapping[Side, Any], by_role: Mapping[str, Any], overrides: Sequence[str]
) -> tuple[Config, dict[Role, PlayerSpec]]:
    """The settings and each role's player. A role that is given no player keeps the trace's."""
    for override in overrides:
        if override.lower().startswith(("rules", "workflow_args.preset", "beliefs")):
            raise BadInput(f"{override.partition('=')[0]} has no effect here. The game keeps its own rules.")
    cast = Rules(**trace["rules"]).roles
    given = {lineup.role_named(name, cast): player for name, player in by_role.items()}
    for role in cast:
        if role not in given:
            given[role] = _player_of(trace, role, by_side[role.side])
    # With a preset, a run does not bring its own rules.
    config = lineup.game_settings("mafia6", overrides, [each for each in given.values() if isinstance(each, str)])
    players = {role: _spec(trace, role, player, config) for role, player in given.items()}
    _check_extra_body(trace, config, players)
    return config, players


def _label(trace: Trace, role: Role) -> str:
    return next(seat.get("source", seat["player"]) for seat in trace["seats"] if seat["role"] == role)


def _player_of(trace: Trace, role: Role, for_side: lineup.Given) -> lineup.Given:
    """Who plays a role on. In a run's game, the side's player takes only the policy's seats, under their modifiers."""
    if for_side is None:
        return _stored_player(trace, role)
    labels = {other: _label(trace, other) for other in roles_of(trace).values() if other.side is role.side}
    if POLICY not in map(without_modifiers, labels.values()):
        return for_side
    if without_modifiers(labels[role]) in CONTROLS:
        return labels[role]
    is_bare = isinstance(for_side, str) and without_modifiers(for_side) == for_side
    return ":".join([*modifiers_of(labels[role]), for_side]) if is_bare else for_side


def _stored_player(trace: Trace, role: Role) -> str:
    """Whoever played this role. A trace may come from anyone, so it cannot make us import a file or call an address."""
    label = _label(trace, role)
    plain = without_modifiers(label)
    if plain not in CONTROLS and not plain.startswith(("hf:", "run:")):
        raise BadInput(
            f"The {role.title()} was played by '{label}'. Say who plays on, with --{role.side} or {role.side}=."
        )
    return label


def _spec(trace: Trace, role: Role, player: lineup.Given, config: Config) -> PlayerSpec:
    settings = _settings_of(trace, role, config)
    if settings and isinstance(player, str):
        sampling, style = settings
        spec = parse_player(player, sampling, style, role.side)
        # A run or an export would bring settings of its own, and the game's replace them.
        return replace(spec, sampling=sampling, style=style) if spec.kind == "local" else spec
    (spec,) = lineup.specs([player], config, role.side)
    if spec.is_a_model and _was_a_model(trace, role) and not (_given_sampling(config) or _given_style(config)):
        raise BadInput(
            f"This trace is from an older release, and does not hold the settings of the {role.title()}'s model. "
            "Give the workflow_args and the sampling that the game was played with, "
            "as in workflow_args.prompt=chat model.temperature=1."
        )
    return spec


def _settings_of(trace: Trace, role: Role, config: Config) -> tuple[Sampling, Style] | None:
    """The settings that the trace holds for this role, under any that the user gave."""
    stored = next((each for each in trace.get("models", ()) if role in each["roles"]), None)
    if stored is None:
        return None
    try:
        sampling = Sampling.model_validate(stored["sampling"] | _given_sampling(config))
        style = Style.model_validate(stored["style"] | _given_style(config))
    except ValidationError as error:
        detail = error.errors()[0]
        problem = ": ".join([*map(str, detail["loc"]), detail["msg"]])
        raise BadInput(f"The trace's settings for the {role.title()} cannot be used. {problem}.") from None
    return sampling, style


def _given_sampling(config: Config) -> dict[str, Any]:
    return config.model.model_dump(exclude_unset=True, include=set(Sampling.model_fields))


def _given_style(config: Config) -> dict[str, Any]:
    return config.workflow_args.model_dump(exclude_unset=True, include=set(Style.model_fields))


def _was_a_model(trace: Trace, role: Role) -> bool:
    """Whether a model had this role. One that died in the first night made no call, and is known by its label."""
    roles = roles_of(trace)
    made_a_call = any(decision["call"] and roles[decision["player"]] is role for decision in trace["decisions"])
    return made_a_call or without_modifiers(_label(trace, role)).startswith(("hf:", "run:", "openai:", POLICY))


def _check_extra_body(trace: Trace, config: Config, players: Mapping[Role, PlayerSpec]) -> None:
    has_an_endpoint = any(spec.kind == "endpoint" for spec in players.values())
    is_given = "extra_body" in config.hosted.model_fields_set
    if has_an_endpoint and lineup.EXTRA_BODY_DIGEST in trace["context"] and not is_given:
        raise BadInput(
            "This game was played with hosted.extra_body. Those settings may be private, so no trace holds them. "
            "Give them again, or give hosted.extra_body={} to play on without them."
        )
