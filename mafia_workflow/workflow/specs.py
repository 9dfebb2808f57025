"""From a player's name to all that a worker needs to seat it."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from mafia_workflow import user_code
from mafia_workflow.checkpoint_format import (
    ADAPTER_FILES,
    Adapter,
    damage,
    read_adapter,
    saved_steps,
    step_folder,
)
from mafia_workflow.config import Config
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.players.disguises import DISGUISES, is_by_day
from mafia_workflow.players.modifiers import deafened
from mafia_workflow.players.own import check_player
from mafia_workflow.players.prompting.phrasebook import phrases_for
from mafia_workflow.players.scripted.controls import CONTROLS, control_named
from mafia_workflow.rules import Side, View
from mafia_workflow.workflow.player_names import PlayerName, run_and_step
from mafia_workflow.workflow.starting_weights import (
    INITIAL_ADAPTER,
    adapter_in,
    is_adapter_folder,
    run_that_holds,
    step_zero,
)

log = logging.getLogger(__name__)

_TOKENIZER_FILES = ("tokenizer_config.json", "chat_template.jinja")
_FORMS = "A model is written hf:MODEL, run:RUN_DIR[@STEP] or openai:MODEL@BASE_URL, and your own player FILE.py:NAME."


@dataclass(frozen=True)
class PlayerSpec:
    """A player as plain data, which can be sent to a worker. A `provided` model is one that the backbone supplies."""

    name: PlayerName
    kind: Literal["control", "local", "endpoint", "provided", "human", "own"]
    model: str = ""
    base_url: str = ""
    adapter: Adapter | None = field(default=None, repr=False)
    sampling: Sampling = field(default_factory=Sampling)
    style: Style = field(default_factory=Style)
    # In a warm start, whose moves the model is handed: one of these controls, or this player.
    teachers: tuple[str, ...] = ()
    teacher: "PlayerSpec | None" = None
    # An `own` player that was given as an object. It stays in this process. Any other is loaded from `model`.
    code: Any = field(default=None, repr=False, compare=False)
    # An adapter's folder, if it has a tokenizer or a chat template to use in place of its base's.
    tokenizer_folder: str | None = None
    # Whether it has the weights being trained, or an earlier step's.
    is_policy: bool = False

    @classmethod
    def control(cls, name: str) -> "PlayerSpec":
        return cls(PlayerName(name), "control", name)

    @classmethod
    def of_object(cls, code: Any) -> "PlayerSpec":
        label = getattr(code, "__name__", type(code).__name__)
        check_player(code, label)
        return cls(PlayerName(label), "own", f"object {id(code)}", code=code)

    @property
    def label(self) -> str:
        return self.name.label

    @property
    def is_a_model(self) -> bool:
        return self.kind in ("local", "endpoint", "provided")

    @property
    def is_taught(self) -> bool:
        return bool(self.teachers or self.teacher)

    @property
    def unwrapped(self) -> "PlayerSpec":
        """The player under its wrappers. A model is looked up by this, so that a wrapped policy is the policy."""
        return replace(self, name=PlayerName(self.name.source, self.name.scheme))

    def under(self, *wrappers: str) -> "PlayerSpec":
        return replace(self, name=self.name.under(*wrappers))

    def heard(self, view: View) -> View:
        """What reaches this player of a view."""
        for wrapper in self.name.wrappers:
            if wrapper == "deaf":
                view = deafened(view)
            elif wrapper in DISGUISES and view.role.side is Side.MAFIA and is_by_day(view):
                view = DISGUISES[wrapper](view)
        return view

    def plays(self, side: Side) -> bool:
        if self.code is not None:
            return True  # An object may be called anything, even after a control.
        return self.name.plays(side)


HUMAN = PlayerSpec(PlayerName("human"), "human")


class Given(NamedTuple):
    """Settings that replace those which a model was stored with."""

    sampling: Mapping[str, Any] = {}
    style: Mapping[str, Any] = {}

    @classmethod
    def in_arguments(cls, config: Config) -> "Given":
        return cls(
            sampling=config.model.model_dump(exclude_unset=True, include=set(Sampling.model_fields)),
            style=config.workflow_args.model_dump(exclude_unset=True, include=set(Style.model_fields)),
        )


def player_spec(
    name: PlayerName, sampling: Sampling, style: Style, side: Side | None = None, given: Given | None = None
) -> PlayerSpec:
    """Find the player of this name. `sampling` and `style` are for a model that was stored with none."""
    if name.is_disguised and side is Side.TOWN:
        raise BadInput(f"'{name}' does not play town: it is a Mafia that is shown a Town role's view.")
    if style.phrases:
        phrases_for(style)  # Checks them now, and not in the middle of a game.
    check_controls(style.delegate, "workflow_args.delegate")
    if name.scheme:
        find = {"hf": model_player, "run": _from_run, "openai": _from_endpoint}[name.scheme]
        spec = find(name.source, *_sampling_and_style(name, sampling, style, given or Given()))
        # A run's name now says which step it is.
        return replace(spec, name=replace(name, source=spec.name.source))
    if name.source.partition(":")[0].lower() == HUMAN.label:
        raise BadInput("`human` takes one seat, in `mafia play` or on the live page of `mafia view`.")
    if user_code.names_code(name.source):
        return _own(name)
    if name.source not in CONTROLS:
        raise BadInput(f"'{name.source}' is not a player. {nearest(name.source.lower(), CONTROLS)} {_FORMS}")
    # Under a disguise, a control of either side can play.
    control_named(name.source, None if name.is_disguised else side)
    return PlayerSpec(name, "control", name.source)


def _sampling_and_style(name: PlayerName, sampling: Sampling, style: Style, given: Given) -> tuple[Sampling, Style]:
    """How a model samples and is prompted: the defaults, then what was stored with it, then what was given."""
    if stored := name.stored_config():
        sampling = stored.held_out_sampling
        style = stored.workflow_args.style
    elif edition := name.stored_edition():
        style = style.model_copy(update={"edition": edition})
    style = style.model_copy(update=given.style)
    if name.scheme == "openai":
        # A server cannot be held to a list of answers, so its replies are read as text.
        style = style.model_copy(update={"answer": "text", "speech_tokens": None})
    return sampling.model_copy(update=given.sampling), style


def model_player(path: str, sampling: Sampling, style: Style) -> PlayerSpec:
    """The player for whole weights or an adapter, with these settings."""
    base, adapter = adapter_in(path) if is_adapter_folder(path) else (path, None)
    spec = PlayerSpec(PlayerName(path, "hf"), "local", _absolute_if_local(base), "", adapter, sampling, style)
    return replace(spec, tokenizer_folder=_own_tokenizer(Path(path).expanduser())) if adapter else spec


def _own_tokenizer(adapter_folder: Path) -> str | None:
    """The folder with an adapter's own tokenizer. A checkpoint has that of the adapter which its run continued."""
    run_dir = run_that_holds(adapter_folder)
    folder = run_dir / INITIAL_ADAPTER if run_dir else adapter_folder
    return str(folder.resolve()) if any((folder / name).is_file() for name in _TOKENIZER_FILES) else None


def _own(name: PlayerName) -> PlayerSpec:
    text = name.source
    try:
        check_player(user_code.load(text, afresh=True), text)
    except BadInput as error:
        raise BadInput(str(error) if ".py:" in text else f"{error}\n{_FORMS}") from None
    return PlayerSpec(name, "own", user_code.located(text))


def check_controls(names: Sequence[str], key: str) -> None:
    try:
        for name in names:
            control_named(name, None)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None


def _absolute_if_local(model: str) -> str:
    """A folder's absolute path, since workers do not share our working directory."""
    path = Path(model).expanduser()
    return str(path.resolve()) if path.is_dir() else model


def _from_endpoint(text: str, sampling: Sampling, style: Style) -> PlayerSpec:
    match = re.fullmatch(r"(.+?)@(https?://[^\s/]+\S*)", text)
    if not match:
        raise BadInput("An endpoint is written openai:MODEL@BASE_URL, such as openai:qwen@http://127.0.0.1:8000/v1.")
    try:
        url = urlsplit(match[2])
        url.port  # noqa: B018 - raises if it is no number
    except ValueError as error:
        raise BadInput(f"The endpoint's address is not valid: {error}.") from None
    is_azures_query = [key for key, _ in parse_qsl(url.query, keep_blank_values=True)] == ["api-version"]
    if url.username or url.password or url.fragment or (url.query and not is_azures_query):
        raise BadInput(
            "An endpoint's address is saved in traces, so it may hold no password, and no query but ?api-version=. "
            "Put the key in the variable that hosted.api_key_env names."
        )
    return PlayerSpec(PlayerName(text, "openai"), "endpoint", match[1], match[2], sampling=sampling, style=style)


def _newest_whole(run_dir: Path, steps: Sequence[int]) -> int | None:
    for step in reversed(steps):
        if step == steps[0] or not (problem := damage(step_folder(run_dir, step), ADAPTER_FILES)):
            return step
        log.warning("%s is damaged: %s. The one before it plays.", step_folder(run_dir, step), problem)
    return None


def _from_run(text: str, sampling: Sampling, style: Style) -> PlayerSpec:
    """A run's checkpoint. Step 0 is the model before training."""
    run_dir, asked = run_and_step(text)
    steps = saved_steps(run_dir)
    step = _newest_whole(run_dir, steps) if asked is None else asked
    if step is None or step not in (0, *steps):
        raise BadInput(f"{run_dir} has no such checkpoint. Its steps are: {', '.join(map(str, [0, *steps]))}.")
    folder = step_folder(run_dir, step)
    adapter = read_adapter(folder) if step else None
    is_whole_model = step and not adapter
    start = model_player(str(folder) if is_whole_model else step_zero(run_dir), sampling, style)
    return replace(start, name=PlayerName(f"{run_dir}@{step}", "run"), adapter=adapter or start.adapter)
