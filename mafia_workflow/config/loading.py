"""Layering the sources of settings, and saying which key in which source is wrong."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError

from mafia_workflow.config.added_keys import as_stored
from mafia_workflow.config.ineffective import ineffective
from mafia_workflow.config.schema import Config
from mafia_workflow.config.yaml_file import NOT_DECIMAL, PATH_KEYS, read_yaml
from mafia_workflow.errors import BadInput, closest, nearest
from mafia_workflow.files import or_shipped
from mafia_workflow.rules.settings import RULE_NAMES

log = logging.getLogger(__name__)

# Our own keys are two levels deep. Deeper ones are names, or belong to other libraries, and keep their case.
_KEY_DEPTH = 2
_COMMAND_LINE = "the command line"
_PATH_VARIABLES = {
    "TRINITY_MODEL_PATH": "model.path",
    "TRINITY_AUXILIARY_MODEL_PATH": "auxiliary_model.path",
}


def load_config(path: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """The file over any that it extends, then the `TRINITY_*` path variables, then `key=value` overrides."""
    values, places = _read_extended(or_shipped(path)) if path is not None else ({}, {})
    sources = {"": str(path) if path is not None else _COMMAND_LINE, **places}
    for variable, key in _PATH_VARIABLES.items():
        if os.environ.get(variable):
            _put(values, key.split("."), os.environ[variable])
            sources.pop(key, None)
            sources[key] = variable
    for override in overrides:
        if not isinstance(override, str):
            raise BadInput(f"An override is text such as 'rules.players=7', not {override!r}.")
        key, value = _override(override)
        _put(values, key.split("."), value)
        sources.pop(key, None)  # The last source that names a key is the one to blame.
        sources[key] = _COMMAND_LINE
    config = _with_phrases(_validated(values, sources))
    arguments = [key for key, source in sources.items() if key and source == _COMMAND_LINE]
    for key, reason in ineffective(config, arguments):
        log.warning("%s has no effect %s.", key, reason)
    run_dir = Path(config.run_dir).expanduser()
    if root := os.environ.get("TRINITY_CHECKPOINT_ROOT_DIR"):
        run_dir = Path(root).expanduser().absolute() / run_dir
    if path is not None and _is_in_a_run(Path(path).expanduser()):
        config = as_stored(config)
        if "run_dir" not in arguments:
            run_dir = _own_run_dir(Path(path).expanduser(), run_dir)
    return config.model_copy(update={"run_dir": str(run_dir)})


def _read_extended(path: Path, extended_by: Sequence[Path] = ()) -> tuple[dict[str, Any], dict[str, str]]:
    """A file's values over those of the file that it `extends`, and where each key stands."""
    values, places = read_yaml(path, _KEY_DEPTH, resolve=True)
    if "extends" not in values:
        return values, places
    name, place = values.pop("extends"), places.pop("extends")
    if not isinstance(name, str):
        raise BadInput(f"{place}: extends: should be the path of one config file, not {name!r}.")
    base = _base_file(Path(name).expanduser(), path)
    if not base.is_file():
        raise BadInput(
            f"{place}: extends: there is no {name} beside this file, in the working directory or in configs/."
        )
    chain = [*extended_by, path]
    if any(base.samefile(file) for file in chain):
        raise BadInput(f"{place}: extends: these files extend each other: {' -> '.join(map(str, [*chain, base]))}.")
    merged, base_places = _read_extended(base, chain)
    for key, value in values.items():
        _put(merged, [key], value)
    return merged, {key: where for key, where in base_places.items() if key not in places} | places


def _base_file(name: Path, extending: Path) -> Path:
    """The last place to look is configs/, so that a copy of a shipped config works from any folder."""
    for candidate in (extending.parent / name, name):
        if candidate.is_file():
            return candidate
    return or_shipped(name if name.parts[:1] == ("configs",) else "configs" / name)


def _is_in_a_run(path: Path) -> bool:
    return path.name == "config.yaml" and path.with_name("held_out.json").is_file()


def _own_run_dir(path: Path, run_dir: Path) -> Path:
    """A run's saved settings mean the folder that they lie in, wherever it has been moved."""
    if path.parent.resolve() == run_dir.resolve():
        return run_dir
    log.warning("The run that began in %s is now in %s, so that is its run_dir.", run_dir, path.parent)
    return path.parent


def parse_config(source: Path | Mapping[str, Any]) -> Config:
    """Settings exactly as stored: the environment has no say."""
    if isinstance(source, Path):
        values, places = read_yaml(source, _KEY_DEPTH, resolve=False)
        return as_stored(_validated(values, {"": str(source), **places}))
    return _validated(dict(source), {"": "the given settings"})


def _with_phrases(config: Config) -> Config:
    """The prompt file's content moves into the settings, so that it reaches every node and stays with the run."""
    arguments = config.workflow_args
    if arguments.prompt_file is None:
        return config
    path = or_shipped(arguments.prompt_file)
    phrases, _ = read_yaml(path, key_depth=0, resolve=False)
    version = phrases.pop("version", 1)
    if str(version).strip() != "1":
        raise BadInput(f"{path}: prompt file format {version} is not one that this release reads.")
    for key, phrase in phrases.items():
        if not isinstance(key, str) or not isinstance(phrase, str):
            raise BadInput(f"{path}: {key}: a phrase is text in quotation marks, under a key such as ask.vote.")
    arguments = arguments.model_copy(update={"prompt_file": None, "phrases": phrases | arguments.phrases})
    return config.model_copy(update={"workflow_args": arguments})


def dump_config(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def _override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"\w+(\.\w+)*", key):
        raise BadInput(f"An override looks like algorithm.total_steps=10, not {text!r}.")
    parts = key.split(".")
    key = ".".join([part.lower() for part in parts[:2]] + parts[2:])
    if (key in PATH_KEYS and value != "null") or NOT_DECIMAL.fullmatch(value):
        return key, value
    try:
        parsed: Any = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={value}"]), resolve=True)
    except (yaml.YAMLError, OmegaConfBaseException):
        raise BadInput(f"{_COMMAND_LINE}: {key}: {value!r} is not a YAML value.") from None
    return key, parsed["value"]


def _put(values: dict[str, Any], key: Sequence[str], value: Any) -> None:
    head, *rest = key
    if rest:
        if not isinstance(values.get(head), dict):
            values[head] = {}
        _put(values[head], rest, value)
    elif isinstance(value, dict) and isinstance(values.get(head), dict):
        for name, inner in value.items():
            _put(values[head], [str(name)], inner)
    else:
        values[head] = value


def _validated(values: dict[str, Any], sources: Mapping[str, str]) -> Config:
    def located(key: str, problem: str) -> str:
        given = [name for name in sources if f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.")]
        return f"{sources[given[-1] if given else '']}: {key}: {problem}"

    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        problems = dict(_problem(detail) for detail in reversed(error.errors()))
        raise BadInput("\n".join(located(*item) for item in reversed(problems.items()))) from None
    try:
        config.trainable_roles  # noqa: B018 - builds the rules and the target, each of which checks itself
    except BadInput as error:
        key, _, problem = str(error).partition(": ")
        raise BadInput(located(key, problem)) from None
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
    if detail["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
        return key, f"{detail['input']!r} is not known. {nearest(str(detail['input']), choices)}"
    if detail["type"] == "model_type":
        return key, f"is a section of settings, such as {next(n for n in known if n.startswith(f'{key}.'))}."
    if detail["type"] == "value_error":
        return key, f"{detail['ctx']['error']}."
    return key, f"{detail['msg'].removeprefix('Input ')}, not {detail['input']!r}."


def _suggestion(key: str, known: Sequence[str]) -> str:
    """A right name in the wrong section is the likeliest slip. Next comes a misspelt part."""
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
