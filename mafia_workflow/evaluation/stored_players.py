"""Who plays on from a stored game, with the prompt and sampling that their seats had in it."""

from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation import arguments
from mafia_workflow.evaluation.arguments import AnyPlayer
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Role, Rules, Side
from mafia_workflow.workflow.player_names import POLICY, PlayerName
from mafia_workflow.workflow.specs import Given, PlayerSpec, player_spec
from mafia_workflow.workflow.traces.trace import Trace, roles_of


def players_for(
    trace: Trace, by_side: Mapping[Side, AnyPlayer], by_role: Mapping[str, AnyPlayer], overrides: Sequence[str]
) -> tuple[Config, dict[Role, PlayerSpec]]:
    """The settings and each role's player. A role that is given no player keeps the trace's."""
    for override in overrides:
        if override.lower().startswith(("rules", "workflow_args.preset", "beliefs")):
            raise BadInput(f"{override.partition('=')[0]} has no effect here. The game keeps its own rules.")
    cast = Rules(**trace["rules"]).roles
    stored = {Role(seat["role"]): PlayerName.parse(seat.get("source", seat["player"])) for seat in trace["seats"]}
    given = {arguments.role_named(name, cast): arguments.parsed(player) for name, player in by_role.items()}
    for role in cast:
        if role not in given:
            given[role] = _player_of(role, stored, arguments.parsed(by_side[role.side]))
    # With a preset, a run does not bring its own rules.
    names = [each for each in given.values() if isinstance(each, PlayerName)]
    config = arguments.game_settings("mafia6", overrides, names)
    players = {role: _spec(trace, role, player, stored[role], config) for role, player in given.items()}
    _check_extra_body(trace, config, players)
    return config, players


def _player_of(role: Role, stored: Mapping[Role, PlayerName], for_side: AnyPlayer) -> AnyPlayer:
    """Who plays a role on. In a run's game, the side's player takes only the policy's seats, under their wrappers."""
    own = stored[role]
    if for_side is None:
        # A trace may come from anyone, so it cannot make us import a file or call an address.
        if own.word not in CONTROLS and own.scheme not in ("hf", "run"):
            raise BadInput(
                f"The {role.title()} was played by '{own}'. Say who plays on, with --{role.side} or {role.side}=."
            )
        return own
    if not any(name.word == POLICY for other, name in stored.items() if other.side is role.side):
        return for_side
    if own.word in CONTROLS:
        return own
    return for_side.under(*own.wrappers) if isinstance(for_side, PlayerName) and not for_side.wrappers else for_side


def _spec(trace: Trace, role: Role, player: AnyPlayer, stored: PlayerName, config: Config) -> PlayerSpec:
    """The game's settings replace those of a run or an export, and the user's replace the game's."""
    given = Given.in_arguments(config)
    settings = next((each for each in trace.get("models", ()) if role in each["roles"]), None)
    if settings and isinstance(player, PlayerName):
        try:
            # A setting that an endpoint refused was not sent, and is null.
            sent = {name: value for name, value in settings["sampling"].items() if value is not None}
            sampling = Sampling.model_validate({**sent, **given.sampling})
            style = Style.model_validate({**settings["style"], **given.style})
        except ValidationError as error:
            detail = error.errors()[0]
            problem = ": ".join([*map(str, detail["loc"]), detail["msg"]])
            raise BadInput(f"The trace's settings for the {role.title()} cannot be used. {problem}.") from None
        return player_spec(player, sampling, style, role.side, Given(dict(sampling), dict(style)))
    (spec,) = arguments.specs([player], config, role.side)
    roles = roles_of(trace)
    made_a_call = any(decision["call"] and roles[decision["player"]] is role for decision in trace["decisions"])
    # A model that died in the first night made no call, and is known by its name.
    was_a_model = made_a_call or stored.scheme or stored.word == POLICY
    if spec.is_a_model and was_a_model and not any(given):
        raise BadInput(
            f"This trace is from an older release, and does not hold the settings of the {role.title()}'s model. "
            "Give the workflow_args and the sampling that the game was played with, "
            "as in workflow_args.prompt=chat model.temperature=1."
        )
    return spec


def _check_extra_body(trace: Trace, config: Config, players: Mapping[Role, PlayerSpec]) -> None:
    has_an_endpoint = any(spec.kind == "endpoint" for spec in players.values())
    is_given = "extra_body" in config.hosted.model_fields_set
    if has_an_endpoint and arguments.EXTRA_BODY_DIGEST in trace["context"] and not is_given:
        raise BadInput(
            "This game was played with hosted.extra_body. Those settings may be private, so no trace holds them. "
            "Give them again, or give hosted.extra_body={} to play on without them."
        )
