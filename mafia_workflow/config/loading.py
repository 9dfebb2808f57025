"""Loading settings from all their sources, and saying which key in which source is wrong."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml
from pydantic import BaseModel, ValidationError

from mafia_workflow import migrations
from mafia_workflow.config.ineffective import ineffective
from mafia_workflow.config.keys import keys_sent
from mafia_workflow.config.layers import COMMAND_LINE, KEY_DEPTH, Layer, Stack, file_layers, is_in_a_run, texts_in
from mafia_workflow.config.schema import Config
from mafia_workflow.config.yaml_file import read_yaml
from mafia_workflow.errors import BadInput, closest, nearest
from mafia_workflow.files import expanded, or_shipped
from mafia_workflow.rules import Role, Side
from mafia_workflow.rules.settings import RULE_NAMES

log = logging.getLogger(__name__)

_PATH_VARIABLES = {
    "TRINITY_MODEL_PATH": "model.path",
    "TRINITY_AUXILIARY_MODEL_PATH": "auxiliary_model.path",
}


def load_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """Load a file over any that it extends, then the `TRINITY_*` path variables, then `key=value` overrides."""
    file = None if path is None else or_shipped(path)
    layers = file_layers(file) if file else []
    # What a layer does to the mixes below it depends on the trained side, so they are stacked once to learn that.
    stack = _stacked(str(path or COMMAND_LINE), layers, overrides, None)
    arguments = [key for key, source in stack.sources.items() if key and source == COMMAND_LINE]
    config = _validated(migrations.settings(stack.resolved(), arguments), stack)
    stack = _stacked(str(path or COMMAND_LINE), layers, overrides, _Company.of(config, stack))
    config = _validated(migrations.settings(stack.resolved(), arguments), stack)
    _check_saved_settings(config, stack)
    config = _with_phrases(config, stack.lower_phrases)
    for key, reason in ineffective(config, arguments):
        log.warning("%s has no effect %s.", key, reason)

    run_dir = expanded(config.run_dir)
    if root := os.environ.get("TRINITY_CHECKPOINT_ROOT_DIR"):
        run_dir = expanded(root).absolute() / run_dir
    if file and is_in_a_run(file) and "run_dir" not in arguments:
        run_dir = _own_run_dir(file, run_dir)
    return config.model_copy(update={"run_dir": str(run_dir)})


class _Company(NamedTuple):
    """The layers that change whom a run meets. Each is a depth in the stack, or None."""

    names_an_opponent: int | None
    trains_both_sides: int | None

    @classmethod
    def of(cls, config: Config, stack: Stack) -> "_Company":
        auxiliary, sides = config.auxiliary_model, config.trainable_sides
        is_opponent = {
            "auxiliary_model.path": auxiliary.path,
            "auxiliary_model.town": auxiliary.town and not auxiliary.path and sides == (Side.MAFIA,),
            "auxiliary_model.roles": any(role in auxiliary.roles for role in Role if role.side not in sides),
            "opponents.random_share": migrations.random_share_applies(stack.resolved()),
        }
        naming = [stack.depths[key] for key in is_opponent if is_opponent[key] and key in stack.depths]
        both = stack.depths.get("workflow_args.trainable_target") if len(sides) > 1 else None
        return cls(max(naming, default=None), both)


def _stacked(name: str, files: Sequence[Layer], overrides: Sequence[str], company: _Company | None) -> Stack:
    """Each file, then the environment, and then the arguments. One rule holds for all these layers.

    A layer that names an opponent replaces the mixes below it. One that trains both sides adds `self` to them.
    """
    stack = Stack(sources={"": name})
    is_self_play = company is not None and company.trains_both_sides is not None
    stack.usual_players = {"opponents.mix": "self" if is_self_play else "auxiliary", "partners.mix": "self"}

    def begin_layer() -> None:
        stack.depth += 1
        if company and company.names_an_opponent == stack.depth:
            stack.make_way_for_an_opponent(is_self_play)
        if company and company.trains_both_sides == stack.depth:
            stack.make_way_for_self_play()

    for layer in files:
        begin_layer()
        stack.add_file(deepcopy(layer))
    begin_layer()
    for variable, key in _PATH_VARIABLES.items():
        if os.environ.get(variable):
            stack.add(key.split("."), os.environ[variable], variable)
    begin_layer()
    for override in overrides:
        stack.add_argument(override)
    return stack


def _check_saved_settings(config: Config, stack: Stack) -> None:
    """Refuse saved settings that would read our environment, since they may be someone else's."""
    for key, text in texts_in(stack.values):
        # Left as text, it would still be filled in by Trinity, which reads its settings with OmegaConf.
        if text in stack.saved_interpolations and key != "workflow_args.phrases":
            problem = "saved settings are only data, so ${...} is not filled in. Give this setting as an argument."
            raise BadInput(stack.located(key, problem))
    for key, variable, address in keys_sent(config):
        if key in stack.saved_keys:
            problem = (
                f"these saved settings would send the key in ${variable} to {address}. "
                f"If that is what you want, give {key} yourself, as an argument."
            )
            raise BadInput(stack.located(key, problem))


def _own_run_dir(path: Path, run_dir: Path) -> Path:
    """The folder that a run's saved settings lie in. That is its `run_dir`, wherever it has been moved."""
    if path.parent.resolve() == run_dir.resolve():
        return run_dir
    log.warning("The run that began in %s is now in %s, so that is its run_dir.", run_dir, path.parent)
    return path.parent


def parse_config(source: Path | Mapping[str, Any]) -> Config:
    """Read a run's or an export's settings, or take some that are in memory. The environment has no say."""
    if not isinstance(source, Path):
        return _validated(dict(source), Stack(sources={"": "the given settings"}))
    values, places = read_yaml(source, KEY_DEPTH)
    values = migrations.settings(migrations.saved_settings(values))
    return _validated(values, Stack(sources={"": str(source), **places}))


def _with_phrases(config: Config, lower_phrases: Mapping[str, Any]) -> Config:
    """Move the prompt file's content into the settings, so that it reaches every node and stays with the run."""
    arguments = config.workflow_args
    if arguments.prompt_file is None and not lower_phrases:
        return config
    phrases = {str(key): str(phrase) for key, phrase in lower_phrases.items()}
    if arguments.prompt_file is not None:
        phrases |= _read_phrases(or_shipped(arguments.prompt_file))
    arguments = arguments.model_copy(update={"prompt_file": None, "phrases": phrases | arguments.phrases})
    return config.model_copy(update={"workflow_args": arguments})


def _read_phrases(path: Path) -> dict[str, str]:
    phrases, _ = read_yaml(path, key_depth=0)
    version = phrases.pop("version", 1)
    if str(version).strip() != "1":
        raise BadInput(f"{path}: prompt file format {version} is not one that this release reads.")
    for key, phrase in phrases.items():
        if not isinstance(key, str) or not isinstance(phrase, str):
            raise BadInput(f"{path}: {key}: a phrase is text in quotation marks, under a key such as ask.vote.")
    return phrases


def dump_config(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def _validated(values: dict[str, Any], stack: Stack) -> Config:
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        problems = dict(_problem(detail) for detail in reversed(error.errors()))
        raise BadInput("\n".join(stack.located(*item) for item in reversed(problems.items()))) from None
    try:
        config.trainable_roles  # noqa: B018 - builds the rules and the target, each of which checks itself
    except BadInput as error:
        key, _, problem = str(error).partition(": ")
        raise BadInput(stack.located(key, problem)) from None
    return config


def _problem(detail: Any) -> tuple[str, str]:
    known = list(setting_names())
    key = ".".join(map(str, detail["loc"]))
    if detail["type"] == "extra_forbidden":
        if isinstance(detail["input"], dict) and detail["input"]:
            key += f".{next(iter(detail['input']))}"
        return key, f"no such setting. {_suggestion(key, known)}"
    key = max((name for name in known if f"{key}.".startswith(f"{name}.")), key=len, default=key)
    if detail["type"] == "missing":
        return key, "is needed."
    if detail["type"] in ("literal_error", "enum"):
        choices = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
        return key, f"{detail['input']!r} is not known. {nearest(str(detail['input']), choices)}"
    if detail["type"] == "model_type":
        return key, f"is a section of settings, such as {next(n for n in known if n.startswith(f'{key}.'))}."
    if detail["type"] == "value_error":
        return key, f"{detail['ctx']['error']}."
    return key, f"{detail['msg'].removeprefix('Input ')}, not {detail['input']!r}."


def _suggestion(key: str, known: Sequence[str]) -> str:
    """Suggest the key that was meant. The likeliest slip is the wrong section, and the next a misspelt part."""
    moved = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    if len(moved) == 1:
        return f"Did you mean '{moved[0]}'?"
    section = max((name for name in known if key.startswith(f"{name}.")), key=len, default="")
    word, dot, inner = key.removeprefix(f"{section}." if section else "").partition(".")
    siblings = {name.rpartition(".")[2]: name for name in known if name.rpartition(".")[0] == section}
    close = closest(word, siblings)
    if close:
        whole = siblings[close] + dot + inner
        return f"Did you mean '{whole if whole in known else siblings[close]}'?"
    if moved:
        return f"Did you mean {' or '.join(map(repr, moved))}?"
    return f"Choose from: {', '.join(siblings.values())}."


def setting_names(section: type[BaseModel] = Config, prefix: str = "") -> Iterator[str]:
    """Every dotted key, sections included."""
    for name, field in section.model_fields.items():
        yield prefix + name
        if prefix + name == "rules":
            yield from (f"rules.{rule}" for rule in RULE_NAMES)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from setting_names(kind, f"{prefix}{name}.")
