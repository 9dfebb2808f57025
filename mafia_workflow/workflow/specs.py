"""Who plays: the meaning of `random`, `hf:MODEL`, `run:RUN_DIR[@STEP]`, `openai:MODEL@BASE_URL` and `FILE.py:NAME`."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from mafia_workflow import user_code
from mafia_workflow.checkpoint_format import (
    ADAPTER_FILES,
    Adapter,
    damage,
    is_checkpoint,
    read_adapter,
    read_progress,
    saved_steps,
    step_folder,
)
from mafia_workflow.config import Config, parse_config
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.players.disguises import DISGUISES, is_by_day
from mafia_workflow.players.modifiers import MODIFIERS, deafened
from mafia_workflow.players.own import check_player
from mafia_workflow.players.prompting.phrasebook import phrases_for
from mafia_workflow.players.scripted.controls import CONTROLS, control_named
from mafia_workflow.rules import Side, View
from mafia_workflow.workflow.starting_weights import (
    INITIAL_ADAPTER,
    adapter_in,
    is_adapter_folder,
    run_that_holds,
    step_zero,
)

log = logging.getLogger(__name__)

# The label of the weights being trained.
POLICY = "policy"
# A mix's names for the auxiliary model, the weights being trained, and a draw from the run's newest checkpoints.
AUXILIARY, SELF, PAST = "auxiliary", "self", "past"
OF_THE_RUN = (AUXILIARY, SELF, PAST)
EXPORTED_SETTINGS = "mafia_workflow.yaml"
_TOKENIZER_FILES = ("tokenizer_config.json", "chat_template.jinja")
_NAMED = re.compile(r"(?P<name>[^=:/\\]+)=(?P<player>.+)")


@dataclass(frozen=True)
class PlayerSpec:
    """A player as plain data, which can be sent to a worker. A `provided` model is one that the backbone supplies."""

    label: str
    kind: Literal["control", "local", "endpoint", "provided", "human", "own"]
    model: str = ""
    base_url: str = ""
    adapter: Adapter | None = field(default=None, repr=False)
    sampling: Sampling = field(default_factory=Sampling)
    style: Style = field(default_factory=Style)
    # In a warm start, whose moves the model is handed: one of these controls, or this player.
    teachers: tuple[str, ...] = ()
    teacher: "PlayerSpec | None" = None
    # Keys of `MODIFIERS`, the outermost first.
    modifiers: tuple[str, ...] = ()
    # An `own` player that was given as an object. It stays in this process. Any other is loaded from `model`.
    code: Any = field(default=None, repr=False, compare=False)
    # An adapter's folder, if it has a tokenizer or a chat template to use in place of its base's.
    tokenizer_folder: str | None = None
    # The label that it would have without its short name, if it was given one.
    unnamed_label: str | None = None

    @property
    def source(self) -> str:
        """The text that names this player, whatever tables call it."""
        return self.unnamed_label or self.label

    @classmethod
    def control(cls, name: str) -> "PlayerSpec":
        return cls(name, "control", name)

    @classmethod
    def of_object(cls, code: Any) -> "PlayerSpec":
        label = getattr(code, "__name__", type(code).__name__)
        check_player(code, label)
        return cls(label, "own", f"object {id(code)}", code=code)

    @property
    def is_a_model(self) -> bool:
        return self.kind in ("local", "endpoint", "provided")

    @property
    def is_taught(self) -> bool:
        return bool(self.teachers or self.teacher)

    @property
    def unwrapped(self) -> "PlayerSpec":
        """The player under the modifiers. A model is looked up by this, so that a wrapped policy is the policy."""
        if not self.modifiers:
            return self
        return replace(self, label=without_modifiers(self.source), unnamed_label=None, modifiers=())

    @property
    def is_disguised(self) -> bool:
        return not DISGUISES.keys().isdisjoint(self.modifiers)

    def under(self, *modifiers: str) -> "PlayerSpec":
        """This player inside these modifiers, the outermost first."""
        prefix = "".join(f"{modifier}:" for modifier in modifiers)
        unnamed_label = self.unnamed_label and prefix + self.unnamed_label
        return replace(
            self, label=prefix + self.label, unnamed_label=unnamed_label, modifiers=(*modifiers, *self.modifiers)
        )

    def heard(self, view: View) -> View:
        """What reaches this player of a view."""
        for modifier in self.modifiers:
            if modifier == "deaf":
                view = deafened(view)
            elif modifier in DISGUISES and view.role.side is Side.MAFIA and is_by_day(view):
                view = DISGUISES[modifier](view)
        return view

    def plays(self, side: Side) -> bool:
        if self.is_disguised:
            return side is Side.MAFIA
        return self.kind != "control" or CONTROLS[self.model].side in (None, side)


_FORMS = "A model is written hf:MODEL, run:RUN_DIR[@STEP] or openai:MODEL@BASE_URL, and your own player FILE.py:NAME."
HUMAN = PlayerSpec("human", "human")


def names_a_player(text: str) -> bool:
    """Whether a config's model path is really one of the player forms."""
    _, text = _name_and_player(text)
    scheme, colon, _ = text.partition(":")
    has_scheme = bool(colon) and scheme in ("hf", "run", "openai", *MODIFIERS)
    return text.lower() in CONTROLS or has_scheme or user_code.names_code(text)


def parse_player(text: str, sampling: Sampling, style: Style, side: Side | None = None) -> PlayerSpec:
    """Read a player's text. `NAME=PLAYER` gives it a short name for tables."""
    short_name, text = _name_and_player(text)
    if short_name:
        spec = parse_player(text, sampling, style, side)
        return replace(spec, label=short_name, unnamed_label=spec.source)
    scheme, colon, rest = text.strip().partition(":")
    if colon and not rest:
        raise BadInput(f"The player '{text}' needs a model or a folder after the colon.")
    if colon and scheme in DISGUISES and side is Side.TOWN:
        raise BadInput(f"'{text}' does not play town: `{scheme}:` is a Mafia that is shown a Town role's view.")
    if colon and scheme in MODIFIERS:
        # Under a disguise, a control of either side can play.
        return parse_player(rest, sampling, style, None if scheme in DISGUISES else side).under(scheme)
    if style.phrases:
        phrases_for(style)  # Checks them now, and not in the middle of a game.
    check_controls(style.delegate, "workflow_args.delegate")
    if scheme == "hf" and (exported := run_config(text)):
        return model_player(rest, exported.model.sampling, exported.workflow_args.style)
    if scheme == "hf":
        return model_player(rest, sampling, style.model_copy(update={"edition": stored_edition(text) or style.edition}))
    if scheme == "run":
        return _from_run(rest)
    if scheme == "openai":
        return _from_endpoint(rest, sampling, style)
    name = text.strip().lower()
    if scheme.lower() == HUMAN.label:
        raise BadInput("`human` takes one seat, in `mafia play` or on the live page of `mafia view`.")
    if user_code.names_code(text.strip()):
        return _own(text.strip())
    if name not in CONTROLS:
        raise BadInput(f"'{text}' is not a player. {nearest(name, CONTROLS)} {_FORMS}")
    control_named(name, side)
    return PlayerSpec.control(name)


def _name_and_player(text: str) -> tuple[str | None, str]:
    """Split `NAME=PLAYER`. A path such as `seed=0/mine.py:Bot` has no name."""
    match = _NAMED.fullmatch(text.strip())
    if not match or (match["player"].partition(":")[0].endswith(".py") and Path(text.partition(":")[0]).is_file()):
        return None, text
    return match["name"].strip(), match["player"].strip()


def model_player(path: str, sampling: Sampling, style: Style) -> PlayerSpec:
    """The player for whole weights or an adapter, with these settings."""
    base, adapter = adapter_in(path) if is_adapter_folder(path) else (path, None)
    spec = PlayerSpec(f"hf:{path}", "local", _absolute_if_local(base), "", adapter, sampling, style)
    return replace(spec, tokenizer_folder=_own_tokenizer(Path(path).expanduser())) if adapter else spec


def _own_tokenizer(adapter_folder: Path) -> str | None:
    """The folder with an adapter's own tokenizer. A checkpoint has that of the adapter which its run continued."""
    run_dir = run_that_holds(adapter_folder)
    folder = run_dir / INITIAL_ADAPTER if run_dir else adapter_folder
    return str(folder.resolve()) if any((folder / name).is_file() for name in _TOKENIZER_FILES) else None


def _own(text: str) -> PlayerSpec:
    try:
        check_player(user_code.load(text, afresh=True), text)
    except BadInput as error:
        raise BadInput(str(error) if ".py:" in text else f"{error}\n{_FORMS}") from None
    return PlayerSpec(text, "own", user_code.located(text))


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
    # A server cannot be held to a list of answers, so its replies are read as text.
    style = style.model_copy(update={"answer": "text", "speech_tokens": None})
    return PlayerSpec(f"openai:{text}", "endpoint", match[1], match[2], sampling=sampling, style=style)


def run_and_step(text: str) -> tuple[Path, int | None]:
    match = re.fullmatch(r"(.+)@([0-9]{1,9}|champion)", text)
    run_dir = Path(match[1] if match else text).expanduser()
    if not (run_dir / "config.yaml").is_file():
        raise BadInput(f"{run_dir} is not a run folder: it has no config.yaml.")
    if match and match[2] == "champion":
        try:
            return run_dir, int(json.loads((run_dir / "summary.json").read_bytes())["champion"])
        except (OSError, ValueError, LookupError, TypeError):
            raise BadInput(f"{run_dir} has no champion. A run names one with evaluation.league_games.") from None
    return run_dir, int(match[2]) if match else None


def modifiers_of(player: str) -> list[str]:
    """The wrappers in a player's text, the outermost first."""
    _, player = _name_and_player(player)
    return player.strip().removesuffix(without_modifiers(player)).split(":")[:-1]


def without_modifiers(player: str) -> str:
    """A player's text without its short name and its wrappers."""
    _, player = _name_and_player(player)
    return re.sub(rf"\A(?:(?:{'|'.join(MODIFIERS)}):)+", "", player.strip())


def run_config(player: str) -> Config | None:
    """The settings that a `run:` player was trained with, or those that an `hf:` player was exported with."""
    scheme, _, rest = without_modifiers(player).partition(":")
    if scheme == "hf" and (exported := Path(rest, EXPORTED_SETTINGS).expanduser()).is_file():
        return parse_config(exported)
    return parse_config(run_and_step(rest)[0] / "config.yaml") if scheme == "run" else None


def stored_edition(player: str) -> int | None:
    """The edition of the prompts that trained a run, an export or a checkpoint. None for any other player."""
    if config := run_config(player):
        return config.workflow_args.edition
    scheme, _, rest = without_modifiers(player).partition(":")
    folder = Path(rest).expanduser()
    return read_progress(folder)["edition"] if scheme == "hf" and is_checkpoint(folder) else None


def _newest_whole(run_dir: Path, steps: Sequence[int]) -> int | None:
    for step in reversed(steps):
        if step == steps[0] or not (problem := damage(step_folder(run_dir, step), ADAPTER_FILES)):
            return step
        log.warning("%s is damaged: %s. The one before it plays.", step_folder(run_dir, step), problem)
    return None


def _from_run(text: str) -> PlayerSpec:
    """A checkpoint, prompted and sampled as in its run. Step 0 is the model before training."""
    run_dir, asked = run_and_step(text)
    config = parse_config(run_dir / "config.yaml")
    steps = saved_steps(run_dir)
    step = _newest_whole(run_dir, steps) if asked is None else asked
    if step is None or step not in (0, *steps):
        raise BadInput(f"{run_dir} has no such checkpoint. Its steps are: {', '.join(map(str, [0, *steps]))}.")
    folder = step_folder(run_dir, step)
    adapter = read_adapter(folder) if step else None
    is_whole_model = step and not adapter
    start = model_player(
        str(folder) if is_whole_model else step_zero(run_dir), config.held_out_sampling, config.workflow_args.style
    )
    return replace(start, label=f"run:{run_dir}@{step}", adapter=adapter or start.adapter)
