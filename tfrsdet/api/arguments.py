"""The types of the public functions' arguments, and the check that turns a wrong one into an ``InputError``."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from annotated_types import Ge, Interval, MinLen

from data_tools.errors import InputError, refusing_bad_paths
from data_tools.files.urls import hide_secrets, is_url
from data_tools.limits import LARGEST_TILE


def _path(value: object) -> str | Path:
    """A string stays one, because only a string can be a URL or a shipped model's name."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        raise ValueError("expected a path")
    return value if isinstance(value, str) else Path(value)


class _CheckedAsPath:
    """What ``pydantic.PlainValidator(_path)`` is, without importing pydantic until an argument is checked."""

    def __get_pydantic_core_schema__(self, *_: object) -> object:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(_path)


PathLike = Annotated[str | os.PathLike[str], _CheckedAsPath()]
Paths = PathLike | Annotated[Sequence[PathLike], MinLen(1)]
Names = str | Sequence[str]
Renames = Mapping[str, str] | Sequence[tuple[str, str]]
Count = Annotated[int, Ge(1)]
NonNegative = Annotated[int, Ge(0)]
Share = Annotated[float, Interval(ge=0, le=1)]
Factor = Annotated[float, Interval(ge=0.001, le=64)]
TileSize = Annotated[int, Interval(ge=64, le=LARGEST_TILE)]


def paths_of(paths: Paths) -> list[str | os.PathLike[str]]:
    """One path or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def names_of(names: Names | None) -> tuple[str, ...]:
    """Names in a sequence, or in one string with commas between them."""
    return tuple(part.strip() for part in names.split(",")) if isinstance(names, str) else tuple(names or ())


def checked[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Makes a function check its arguments against their annotations, and raise only ``InputError`` for bad input."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        given = [item for value in (*args, *kwargs.values()) for item in _items(value)]
        shown = hide_secrets if any(isinstance(item, str) and is_url(item) for item in given) else str
        try:
            bound = _validated(function, signature, args, kwargs)
            with refusing_bad_paths():
                return function(*bound.args, **bound.kwargs)
        except InputError as error:
            error.args = (shown(str(error)),)
            raise

    return call


def _brief(value: object) -> str:
    """A value for a message. Secrets are hidden first, because half of a URL would not be recognised."""
    text = hide_secrets(" ".join(repr(value).split()))
    return text if len(text) <= 80 else f"{text[:77]}..."


def _items(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _validated(
    function: Callable[..., object], signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> inspect.BoundArguments:
    import pydantic

    if unknown := [name for name in kwargs if name not in signature.parameters]:
        raise InputError(f"unknown option {unknown[0]!r}; choose from {', '.join(signature.parameters)}")
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(f"{function.__name__}: {error}") from None
    hints = get_type_hints(function, include_extras=True)
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    for name, value in bound.arguments.items():
        if value is signature.parameters[name].default:
            continue
        given = list(value) if isinstance(value, Iterator | Set) else value  # Such as what Path.glob returns.
        try:
            bound.arguments[name] = pydantic.TypeAdapter(hints[name], config=config).validate_python(given)
        except pydantic.ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"{name}={_brief(given)}: {reason}") from None
    return bound
