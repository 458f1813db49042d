"""A user's own backbone, fusion, attention or loss, as the value of a setting.

Only its name is ever stored, so a file holds no code and whoever loads a model supplies the class again.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal

import pydantic

from data_tools.errors import InputError

Role = Literal["backbone", "fusion", "attention", "loss"]
Parts = Mapping[Role, Callable[..., Any]]


class OwnPart(pydantic.BaseModel, extra="forbid", frozen=True, defer_build=True):
    """A class or function, and its name. One that was read from a file has only the name."""

    name: str = pydantic.Field(max_length=200)
    code: Callable[..., Any] | None = pydantic.Field(default=None, exclude=True, repr=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_code(cls, value: Any) -> Any:
        return {"name": name_of(value), "code": value} if callable(value) else value

    def code_for(self, role: str) -> Callable[..., Any]:
        """The class or function."""
        if self.code is None:
            raise InputError(
                f"this model has its own {role}, {self.name}, and a file holds no code; "
                f'use it from Python, with parts={{"{role}": {self.name}}}'
            )
        return self.code


def name_of(code: Callable[..., Any]) -> str:
    """The name of a class or function, also behind ``functools.partial``."""
    if isinstance(code, functools.partial):
        return name_of(code.func)
    return getattr(code, "__name__", type(code).__name__)


def as_settings(parts: Parts | None) -> dict[str, Callable[..., Any]]:
    """The parts, by the names of the settings that hold them."""
    return {"train.loss" if role == "loss" else f"network.{role}": code for role, code in (parts or {}).items()}


def own_parts_of(network: pydantic.BaseModel) -> dict[str, OwnPart]:
    """Those of a network's settings that are own parts, by role."""
    return {role: value for role, value in network if isinstance(value, OwnPart)}


def with_parts[Network: pydantic.BaseModel](network: Network, supplied: Mapping[str, Callable[..., Any]]) -> Network:
    """A network's stored settings, with the code of its own parts put back. All must be supplied, and no others."""
    stored = own_parts_of(network)
    if surplus := supplied.keys() - stored.keys():
        raise InputError(f"parts: this model was not trained with its own {' or '.join(sorted(surplus))}")
    parts = {role: OwnPart.model_validate(supplied.get(role) or part.code_for(role)) for role, part in stored.items()}
    for role, part in parts.items():
        if part.name != stored[role].name:
            raise InputError(f"parts: this model was trained with the {role} {stored[role].name}, not {part.name}")
    return network.model_copy(update=parts)
