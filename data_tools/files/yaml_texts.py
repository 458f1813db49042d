"""Reading YAML as plain data of bounded size, with errors that name the file and line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from data_tools import limits
from data_tools.errors import InputError
from data_tools.files.texts import read_text


def read_yaml(path: Path, as_text: bool = False) -> dict[str, Any]:
    """A YAML file of ``key: value`` pairs. ``as_text`` keeps values such as ``054`` and ``no`` as they are written."""
    values = parse_yaml(_text(path), path, as_text)
    if not isinstance(values, dict | None):
        raise InputError(f"{path}:1: expected lines of the form key: value")
    return values or {}


def parse_yaml(text: str, where: object, as_text: bool = False) -> Any:
    """The value of some YAML. A key that is there twice is an error, because one of its values would be lost."""
    try:
        _check_size(text, where)
        return yaml.load(text, _TextLoader if as_text else _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{where}:{line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{where}:{line}: not valid YAML: {error.reason}") from None


def line_of(path: Path, keys: Sequence[str]) -> int:
    """The line of the deepest of the nested ``keys`` that a valid file spells out."""
    node, line = yaml.compose(_text(path), _Loader), 1
    for key in keys:
        for name, child in node.value if isinstance(node, yaml.MappingNode) else ():
            if name.value == key:
                node, line = child, name.start_mark.line + 1
    return line


def _text(path: Path) -> str:
    """YAML allows almost no tabs, but editors insert them."""
    return read_text(path, limits.YAML_BYTES).expandtabs(4)


class _Loader(yaml.SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        keys = [key for key, _ in pairs if isinstance(key.value, str)]
        first = {key.value: key for key in reversed(keys)}
        for key in keys:
            if first[key.value] is not key:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is there twice", problem_mark=key.start_mark)
        try:
            return super().construct_object(node, deep)
        except ValueError, LookupError, AttributeError:  # PyYAML lets these out, as for the date 2020-13-45.
            raise yaml.MarkedYAMLError(problem="a malformed value", problem_mark=node.start_mark) from None


class _TextLoader(_Loader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


def _check_size(text: str, where: object) -> None:
    """Counts the values as they stream by, before any is built."""
    count = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = limits.YAML_VALUES  # Until it ends, an alias of it would be endless.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        limits.check(where, len(opened), limits.DEEPEST_NESTING, "or more levels of nesting")
        limits.check(where, count, limits.YAML_VALUES, "or more values")
