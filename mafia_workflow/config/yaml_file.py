"""A YAML file as plain values, with the line of each key. A file past the limits is refused before it is built."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mafia_workflow.errors import BadInput
from mafia_workflow.files import read_text

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 10_000


def read_yaml(path: Path, key_depth: int) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, with keys in lower case down to `key_depth`, and where each of those keys stands."""
    text = read_text(path, MAX_FILE_BYTES)
    # A tab is one level, as wide as the file's own.
    text = text.expandtabs(min(map(len, re.findall(r"(?m)^ +(?=[^\s#])", text)), default=2))
    try:
        _check_size(text, path)
        if not isinstance(root := yaml.compose(text, yaml.SafeLoader), yaml.MappingNode):
            raise BadInput(f"{path}: expected lines of `key: value`, and found none.")
        places = dict(_places(root, path, key_depth))
        values = OmegaConf.to_container(OmegaConf.create(text), resolve=True)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{path}{line}: {error.problem}.") from None
    except BadInput:
        raise
    except (yaml.YAMLError, OmegaConfBaseException, RecursionError, ValueError) as error:
        raise BadInput(f"{path}: {' '.join(str(error).split())}") from None
    return _lower_keys(values, key_depth), places


def _check_size(text: str, path: Path) -> None:
    """An alias counts as all that it stands for, or a few lines could grow to fill the memory."""
    count, sizes, opened = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else isinstance(event, yaml.NodeEvent)
        if len(opened) > MAX_DEPTH or count > MAX_VALUES:
            limit = f"{MAX_DEPTH} levels of nesting" if len(opened) > MAX_DEPTH else f"{MAX_VALUES:,} values"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise BadInput(f"{path}, line {line}: the file is past the limit of {limit}.")


def _places(node: yaml.Node, path: Path, depth: int, prefix: str = "") -> Iterator[tuple[str, str]]:
    seen = set()
    for key, value in node.value if isinstance(node, yaml.MappingNode) and depth else ():
        name, place = prefix + str(key.value).lower(), f"{path}, line {key.start_mark.line + 1}"
        if name in seen:
            raise BadInput(f"{place}: duplicate key {name}.")
        seen.add(name)
        yield name, place
        yield from _places(value, path, depth - 1, f"{name}.")


def _lower_keys(values: Any, depth: int) -> Any:
    if not isinstance(values, dict) or depth == 0:
        return values
    return {str(key).lower(): _lower_keys(value, depth - 1) for key, value in values.items()}
