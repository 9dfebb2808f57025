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
# YAML would read a folder named 1.10 as 1.1, and 0100 as 64.
PATH_KEYS = (
    "run_dir",
    "warm_start.data",
    "warm_start.player",
    "model.path",
    "auxiliary_model.path",
    "dataset.train",
    "dataset.eval",
)
NOT_DECIMAL = re.compile(r"[-+]?(0\d+|\d+(:\d+)+)")
# Before a key or right after its colon, as in text that was copied from a web page.
_NO_BREAK_SPACE = re.compile(r"(?m)^(?: *\xa0[ \xa0]*[\w.]+:| *[\w.]+:\xa0)")


def read_yaml(path: Path, key_depth: int) -> tuple[dict[str, Any], dict[str, str]]:
    """Read the values, with keys in lower case down to `key_depth`, and where each of those keys stands.

    No `${...}` is filled in.
    """
    text = read_text(path, MAX_FILE_BYTES)
    # A tab is one level, as wide as the file's own.
    indents = re.findall(r"(?m)^ +(?=[^\s#])", text)
    text = text.expandtabs(min(map(len, indents), default=2))
    if odd_space := _NO_BREAK_SPACE.search(text):
        number = text.count("\n", 0, odd_space.end()) + 1
        raise BadInput(f"{path}, line {number}: YAML cannot read a no-break space here. Type an ordinary space.")
    try:
        _check_size(text, path)
        root = yaml.compose(text, yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            raise BadInput(f"{path}: expected lines of `key: value`, and found none.")
        entries = list(_entries(root, path, key_depth))
        text = _with_quotes(text, [node for name, _, node in entries if name in PATH_KEYS])
        values = OmegaConf.to_container(OmegaConf.create(text))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{path}{line}: {error.problem}.") from None
    except BadInput:
        raise
    except (yaml.YAMLError, OmegaConfBaseException, RecursionError, ValueError) as error:
        raise BadInput(f"{path}: {' '.join(str(error).split())}") from None
    return _lower_keys(values, key_depth), {name: place for name, place, _ in entries}


def _check_size(text: str, path: Path) -> None:
    """Refuse a file that is too deep or too large. An alias counts as all that it stands for."""
    count = 0
    size_of_anchor: dict[str | None, int] = {}
    # For each list or mapping that is still open: its anchor, and the count before it.
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            size_of_anchor[anchor] = count - before
        elif isinstance(event, yaml.AliasEvent):
            count += size_of_anchor.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            count += 1
        if len(opened) > MAX_DEPTH or count > MAX_VALUES:
            limit = f"{MAX_DEPTH} levels of nesting" if len(opened) > MAX_DEPTH else f"{MAX_VALUES:,} values"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise BadInput(f"{path}, line {line}: the file is past the limit of {limit}.")


def _with_quotes(text: str, paths: list[yaml.Node]) -> str:
    """Quote what would be misread as a number."""
    path_ends = {node.end_mark.index for node in paths}
    for token in reversed(list(yaml.scan(text, yaml.SafeLoader))):
        if isinstance(token, yaml.ScalarToken) and token.plain and token.start_mark and token.end_mark:
            start, end = token.start_mark.index, token.end_mark.index
            if NOT_DECIMAL.fullmatch(token.value) or (end in path_ends and re.fullmatch(r"\d[\w.-]*", token.value)):
                text = f'{text[:start]}"{token.value}"{text[end:]}'
    return text


def _entries(node: yaml.Node, path: Path, depth: int, prefix: str = "") -> Iterator[tuple[str, str, yaml.Node]]:
    """The dotted name, place and value of each key, down to `depth` levels."""
    if depth == 0 or not isinstance(node, yaml.MappingNode):
        return
    seen = set()
    for key, value in node.value:
        name = prefix + str(key.value).lower()
        place = f"{path}, line {key.start_mark.line + 1}"
        if name in seen:
            raise BadInput(f"{place}: duplicate key {name}.")
        seen.add(name)
        if not prefix and value.value == "":
            raise BadInput(f"{place}: {name} is empty. Remove it, fill it in, or write null if that is meant.")
        yield name, place, value
        yield from _entries(value, path, depth - 1, f"{name}.")


def _lower_keys(values: Any, depth: int) -> Any:
    if not isinstance(values, dict) or depth == 0:
        return values
    return {str(key).lower(): _lower_keys(value, depth - 1) for key, value in values.items()}
