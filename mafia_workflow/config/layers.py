"""The sources of settings, and how each lies over the ones below it."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mafia_workflow import migrations
from mafia_workflow.config.schema import Config, Reward, equal_weights
from mafia_workflow.config.yaml_file import NOT_DECIMAL, PATH_KEYS, read_yaml
from mafia_workflow.errors import BadInput
from mafia_workflow.files import expanded, is_file, or_shipped

COMMAND_LINE = "the command line"
# Our own keys are two levels deep. Deeper ones are names, or belong to other libraries, and keep their case.
KEY_DEPTH = 2

# A weight in a mix means something only beside the others, so a new mix replaces the one below it.
_MIXES = ("opponents.mix", "partners.mix")
_WEIGHTS = (*_MIXES, "reward.judges")
# An entry of one of these has a name that may hold dots, as in reward.judges.mine.py:score.
_MAPS_OF_NAMES = (*_WEIGHTS, "hosted.api_key_env", "workflow_args.phrases")
# Every release has saved all of these, and nobody writes them all by hand.
_SAVED_SECTIONS = {"version", "dataset", "warm_start", "opponents", "local", "hosted", "debug", "cluster", "trinity"}


@dataclass(frozen=True)
class Layer:
    """One file's settings."""

    values: dict[str, Any]
    # The file and line of each key.
    places: dict[str, str]
    # Whether a run or an export wrote it. Such a file may be someone else's, so it is only data.
    is_saved: bool


def file_layers(path: Path, extended_by: Sequence[Path] = ()) -> list[Layer]:
    """The files that this one `extends`, from the lowest up, and then this one."""
    values, places = read_yaml(path, KEY_DEPTH)
    if is_in_a_run(path) or path.name == "mafia_workflow.yaml" or values.keys() >= _SAVED_SECTIONS:
        return [Layer(migrations.saved_settings(values), places, is_saved=True)]
    layer = Layer(values, places, is_saved=False)
    if "extends" not in values:
        return [layer]
    name, place = values.pop("extends"), places.pop("extends")
    if not isinstance(name, str):
        raise BadInput(f"{place}: extends: should be the path of one config file, not {name!r}.")
    base = _base_file(expanded(name), path)
    if not is_file(base):
        raise BadInput(
            f"{place}: extends: there is no file {name[:200]!r} beside this one, in the working directory "
            "or in configs/."
        )
    chain = [*extended_by, path]
    if any(base.samefile(file) for file in chain):
        raise BadInput(f"{place}: extends: these files extend each other: {' -> '.join(map(str, [*chain, base]))}.")
    return [*file_layers(base, chain), layer]


def _base_file(name: Path, extending: Path) -> Path:
    """Find the file that `extends` names. configs/ comes last, so that a copy of a shipped config works anywhere."""
    for candidate in (extending.parent / name, name):
        if is_file(candidate):
            return candidate
    return or_shipped(name if name.parts[:1] == ("configs",) else "configs" / name)


def is_in_a_run(path: Path) -> bool:
    return path.name == "config.yaml" and is_file(path.with_name("held_out.json"))


@dataclass
class Stack:
    """Settings as they stand after the layers so far, with no `${...}` filled in yet."""

    values: dict[str, Any] = field(default_factory=dict)
    # Where each key was last given.
    sources: dict[str, str] = field(default_factory=dict)
    # The keys whose last source is a saved file.
    saved_keys: set[str] = field(default_factory=set)
    # The texts of saved files in which `${` had to be escaped.
    saved_interpolations: set[str] = field(default_factory=set)
    # Inline phrases from below the layer that names the prompt file. That file lies over them.
    lower_phrases: dict[str, Any] = field(default_factory=dict)
    # The number of the layer that is being added, and of the one that last gave each key.
    depth: int = 0
    depths: dict[str, int] = field(default_factory=dict)
    # By setting: the player that an empty mix stands for. It stays when an argument adds another.
    usual_players: dict[str, str] = field(default_factory=dict)

    def add_file(self, layer: Layer) -> None:
        keys = list(_keys_of(layer.values))
        for key in keys:
            self._make_way_for(key)
        if "opponents.mix" in keys:
            self._drop_a_lower_curriculum()
        values = _escaped(layer.values) if layer.is_saved else layer.values
        for key, value in values.items():
            self._put([key], value)
        for key, place in layer.places.items():
            self._note(key, place)
        if layer.is_saved:
            self.saved_keys.update(keys)
            self.saved_interpolations.update(text for _, text in texts_in(values) if "${" in text)
        else:
            self.saved_keys.difference_update(keys)

    def add_argument(self, text: str) -> None:
        """Apply one `key=value`."""
        key, value = _parsed_argument(text)
        if len(key) == 1 and isinstance(value, dict) and value and key != ["trinity"]:
            for name, inner in value.items():
                self.add([*key, str(name).lower()], inner, COMMAND_LINE)
        else:
            self.add(key, value, COMMAND_LINE)

    def add(self, key: Sequence[str], value: Any, source: str) -> None:
        """Set one key. A map adds to the setting as it stands, whether that was written or is the default."""
        setting = ".".join(key[:KEY_DEPTH])
        self._make_way_for(setting)
        is_entry = len(key) > KEY_DEPTH
        if setting == "reward.judges" and (is_entry or isinstance(value, dict)) and self._get(setting) is None:
            self._put(key[:KEY_DEPTH], dict(Reward().judges))
        if setting in self.usual_players and is_entry and not self._get(setting):
            self._put(key[:KEY_DEPTH], {self.usual_players[setting]: 1.0})
        is_as_saved = setting in self.saved_keys and not is_entry and self._get(setting) == value
        if setting == "opponents.mix" and not (is_entry or is_as_saved):
            self._drop_a_lower_curriculum()
        if value == {}:  # Merging nothing would do nothing, so it means "none of these".
            self._put(key, None)
        self._put(key, value)
        depth = self.depths.get(setting, 0) if is_as_saved else self.depth
        self._note(setting, source)
        self.depths[setting] = depth
        self.saved_keys.discard(setting)

    def make_way_for_an_opponent(self, is_self_play: bool) -> None:
        """Drop the opponents of the layers so far. The auxiliary takes their place, and so is no partner."""
        if self._get("opponents.mix"):
            self._put(["opponents", "mix"], {"auxiliary": 1.0, "self": 1.0} if is_self_play else {})
        if self._get("opponents.curriculum"):
            self._put(["opponents", "curriculum"], [])
        if partners := self._get("partners.mix"):
            weights = _as_map(["partners", "mix"], partners)
            self._put(["partners", "mix"], {name: weights[name] for name in weights if name != "auxiliary"})

    def make_way_for_self_play(self) -> None:
        """Give `self` half of the groups in the mixes so far, which were written for one side."""
        for holder in (self.values.get("opponents") or {}, *(self._get("opponents.curriculum") or ())):
            weights = equal_weights(holder.get("mix"))
            if isinstance(weights, dict) and weights and "self" not in weights:
                holder["mix"] = weights | {"self": sum(map(float, weights.values()))}

    def resolved(self) -> dict[str, Any]:
        """The final values. Each `${key}` takes the value that the key ends up with, or its default."""
        if not any("${" in text for _, text in texts_in(self.values)):
            return self.values
        everything = Stack(Config().model_dump(mode="json"))
        for key, value in copy.deepcopy(self.values).items():
            everything._put([key], value)
        try:
            filled = OmegaConf.to_container(OmegaConf.create(everything.values), resolve=True)
        except (OmegaConfBaseException, RecursionError) as error:
            key = str(getattr(error, "full_key", None) or "")
            raise BadInput(self.located(key, f"{str(error).splitlines()[0]}.")) from None
        return _with_texts_of(self.values, filled)

    def located(self, key: str, problem: str) -> str:
        """A message about a key, which begins with the last source that gave it."""
        given = [name for name in self.sources if f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.")]
        return f"{self.sources[given[-1] if given else '']}: {key}: {problem}"

    def _make_way_for(self, setting: str) -> None:
        """Take away what would otherwise outweigh, or hide within, a setting that is about to be given."""
        if setting == "hosted.api_key_env" and setting in self.saved_keys:
            self._put(setting.split("."), None)
        phrases = self._get("workflow_args.phrases")
        are_from_a_file = isinstance(phrases, dict) and self.sources.get("workflow_args.phrases") != COMMAND_LINE
        if setting == "workflow_args.prompt_file" and are_from_a_file:
            del self.values["workflow_args"]["phrases"]
            # Saved phrases are the content of the former prompt file, so they go with it.
            if "workflow_args.phrases" not in self.saved_keys:
                self.lower_phrases |= phrases

    def _drop_a_lower_curriculum(self) -> None:
        """A new mix would otherwise wait behind the stages of a layer below it, and might never be met."""
        if self._get("opponents.curriculum") and self.depths.get("opponents.curriculum") != self.depth:
            self._put(["opponents", "curriculum"], [])

    def _note(self, key: str, source: str) -> None:
        self.sources.pop(key, None)
        self.sources[key] = source
        self.depths[key] = self.depth

    def _get(self, setting: str) -> Any:
        section, _, name = setting.partition(".")
        values = self.values.get(section)
        return values.get(name) if isinstance(values, dict) else None

    def _put(self, key: Sequence[str], value: Any) -> None:
        """Maps merge, and other values replace."""
        values = self.values
        for depth, name in enumerate(key[:-1], 1):
            values[name] = _as_map(key[:depth], values.get(name))
            values = values[name]
        name = key[-1]
        if ".".join(key[:-1]) in _WEIGHTS:
            name = next((old for old in values if name.isidentifier() and str(old).lower() == name.lower()), name)
        if isinstance(value, dict) and ".".join(key) not in _MIXES and name in values:
            values[name] = _as_map(key, values[name])
            for inner_name, inner in value.items():
                self._put([*key, str(inner_name)], inner)
        else:
            values[name] = value


def _as_map(key: Sequence[str], value: Any) -> dict[str, Any]:
    """A value as a map that can be added to. Weights may have been written as a name, or as a list of names."""
    if isinstance(value, str) and value.startswith("${"):
        raise BadInput(f"{'.'.join(key)} is {value} as a whole, so a part of it cannot be changed. Write it out.")
    if ".".join(key) in _WEIGHTS and isinstance(value, str | list):
        return equal_weights(value)
    return value if isinstance(value, dict) else {}


def _parsed_argument(text: str) -> tuple[list[str], Any]:
    if not isinstance(text, str):
        raise BadInput(f"An override is text such as 'rules.players=7', not {text!r}.")
    dotted, equals, value = text.partition("=")
    parts = dotted.split(".")
    key = [part.lower() for part in parts[:KEY_DEPTH]]
    names_an_entry = ".".join(key) in _MAPS_OF_NAMES and any(parts[KEY_DEPTH:])
    if not equals or not (names_an_entry or re.fullmatch(r"\w+(\.\w+)*", dotted)):
        raise BadInput(f"An override looks like algorithm.total_steps=10, not {text!r}.")
    key += [".".join(parts[KEY_DEPTH:])] if names_an_entry else parts[KEY_DEPTH:]
    if (".".join(key) in PATH_KEYS and value != "null") or NOT_DECIMAL.fullmatch(value):
        return key, value
    try:
        parsed: Any = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={value}"]))
    except (yaml.YAMLError, OmegaConfBaseException):
        raise BadInput(f"{COMMAND_LINE}: {dotted}: {value!r} is not a YAML value.") from None
    return key, parsed["value"]


def _keys_of(values: dict[str, Any]) -> Iterator[str]:
    for section, content in values.items():
        yield section
        if isinstance(content, dict):
            yield from (f"{section}.{name}" for name in content)


def texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text within a value, with the dotted key of the setting that holds it."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            is_within_a_setting = key.count(".") + 1 >= KEY_DEPTH
            yield from texts_in(inner, key if is_within_a_setting else f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for inner in value:
            yield from texts_in(inner, key)


def _escaped(value: Any) -> Any:
    """The same value, in the form that OmegaConf gives back as it is."""
    if isinstance(value, dict):
        return {name: _escaped(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_escaped(inner) for inner in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _with_texts_of(given: Any, filled: Any) -> Any:
    """`given` with its texts filled in. The defaults stay out, since it matters later which keys were given."""
    if isinstance(given, dict):
        return {name: _with_texts_of(inner, filled.get(name, inner)) for name, inner in given.items()}
    return filled
