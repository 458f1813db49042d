"""Finding JSON label files by their keys, and checking their structure."""

from pathlib import Path
from typing import Any

import pydantic

from data_tools.errors import InputError
from data_tools.files.texts import read_bytes
from data_tools.formats.folder import Folder
from data_tools.limits import COLLECTION_BYTES


class Part(pydantic.BaseModel, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True):
    """Some fields of a JSON object."""


def with_keys(folder: Folder, *choices: str, start: str = "{") -> list[Path]:
    """The JSON files that open with ``start`` and have every key of one of the choices, such as ``"shapes points"``."""
    found = []
    for file in folder.with_suffix(".json"):
        if folder.head(file).lstrip().startswith(start):
            content = read_bytes(file, COLLECTION_BYTES).replace(b"\0", b"")
            found += [file] * any(all(f'"{key}"'.encode() in content for key in keys.split()) for keys in choices)
    return found


def validated[Parsed: Part](kind: type[Parsed], value: Any, where: object, what: str) -> Parsed:
    """The value as a ``kind``, or an error that names its first fault."""
    try:
        return kind.model_validate(value)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"][:3]))
        raise InputError(f"{where}: not {what}: {place}: {problem['msg']}") from None
