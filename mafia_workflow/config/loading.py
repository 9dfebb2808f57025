"""Loading settings from all their sources, and saying which key in which source is wrong."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from mafia_workflow import migrations
from mafia_workflow.config.ineffective import ineffective
from mafia_workflow.config.keys import keys_sent
from mafia_workflow.config.layers import COMMAND_LINE, KEY_DEPTH, Stack, file_layers, is_in_a_run, texts_in
from mafia_workflow.config.schema import Config
from mafia_workflow.config.yaml_file import read_yaml
from mafia_workflow.errors import BadInput, closest, nearest
from mafia_workflow.files import expanded, or_shipped
from mafia_workflow.rules.settings import RULE_NAMES

log = logging.getLogger(__name__)

_PATH_VARIABLES = {
    "TRINITY_MODEL_PATH": "model.path",
    "TRINITY_AUXILIARY_MODEL_PATH": "auxiliary_model.path",
}


def load_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """Load a file over any that it extends, then the `TRINITY_*` path variables, then `key=value` overrides."""
    file = None if path is None else or_shipped(path)
    stack = Stack(sources={"": COMMAND_LINE if path is None else str(path)})
    for layer in file_layers(file) if file else ():
        stack.add_file(layer)
    for variable, key in _PATH_VARIABLES.items():
        if os.environ.get(variable):
            stack.add(key.split("."), os.environ[variable], variable)
    for override in overrides:
        stack.add_argument(override)

    arguments = [key for key, source in stack.sources.items() if key and source == COMMAND_LINE]
    config = _validated(migrations.settings(stack.resolved(), arguments), stack)
    for setting in stack.begun_mixes:
        config = _with_usual_player(config, setting.removesuffix(".mix"))
    config = _against_a_named_opponent(config, arguments, stack)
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


def _with_usual_player(config: Config, section_name: str) -> Config:
    """Put the player that an empty mix stands for beside those that arguments added to it."""
    section = getattr(config, section_name)
    plays_itself = section_name == "partners" or len(config.trainable_sides) > 1
    mix = {"self" if plays_itself else "auxiliary": 1.0} | section.mix
    return config.model_copy(update={section_name: section.model_copy(update={"mix": mix})})


def _against_a_named_opponent(config: Config, arguments: Sequence[str], stack: Stack) -> Config:
    """An opponent that an argument names takes the place of a recipe's mimics, and is no partner."""
    auxiliary = config.auxiliary_model
    is_named = any(f"auxiliary_model.{name}" in arguments and getattr(auxiliary, name) for name in ("path", "roles"))
    is_a_recipes = "opponents.mix" not in (*arguments, *stack.saved_keys)
    if not (is_named and is_a_recipes and any(name.startswith("mimic:") for name in config.opponents.mix)):
        return config
    log.info("The opponent is auxiliary_model alone. To keep a mix, give opponents.mix too.")
    sections: dict[str, Any] = {"opponents": config.opponents.model_copy(update={"mix": {}})}
    if "partners.mix" not in arguments:
        partners = {name: weight for name, weight in config.partners.mix.items() if name != "auxiliary"}
        sections["partners"] = config.partners.model_copy(update={"mix": partners})
    return config.model_copy(update=sections)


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
