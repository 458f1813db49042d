"""Reading text, rows, numbers and JSON, with errors that name the file and line."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from data_tools import limits
from data_tools.errors import InputError


def read_bytes(path: Path, limit: int) -> bytes:
    """A file of up to ``limit`` bytes."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a plain file")
    limits.check(path, path.stat().st_size, limit, "bytes")
    return path.read_bytes()


def read_head(path: Path, length: int = 1024) -> bytes:
    """The start of a file."""
    with path.open("rb") as file:
        return file.read(length)


def read_text(path: Path, limit: int = limits.LABEL_BYTES) -> str:
    """A UTF-8 file's text, without its byte order mark and with any line ends as ``\\n``."""
    content = read_bytes(path, limit)
    try:
        # UTF-16 without its mark is valid UTF-8, but no text holds the zeros that it is full of.
        text = content.replace(b"\0", b"\xff").decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_rows(path: Path) -> Iterator[tuple[int, str]]:
    """The number and stripped text of each line that is not blank."""
    text = read_text(path)
    limits.check(path, text.count("\n"), limits.OBJECTS_IN_AN_IMAGE, "lines")
    for number, line in enumerate(text.split("\n"), 1):
        if row := line.strip():
            yield number, row


def read_json(path: Path) -> Any:
    """A JSON file's value."""
    text = read_text(path, limits.COLLECTION_BYTES)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError, ValueError:
        raise InputError(f"{path}: is nested too deeply, or has a number with too many digits") from None


def parse_numbers(texts: Iterable[str | float], where: str) -> list[float]:
    """Finite numbers of a size that a coordinate can have."""
    numbers = []
    for text in texts:
        try:
            number = float(text)
        except ValueError, TypeError:
            number = math.nan
        if not abs(number) < limits.LARGEST_COORDINATE:
            raise InputError(f"{where}: expected a coordinate, but found {str(text)[:40]!r}")
        numbers.append(number)
    return numbers


def parse_size(width: object, height: object) -> tuple[int, int] | None:
    """An image's size, if two values hold one."""
    texts = str(width), str(height)
    if not all(is_number(text) and float(text) >= 1 for text in texts):
        return None
    return int(float(texts[0])), int(float(texts[1]))


def is_number(text: str) -> bool:
    """Whether the text is a decimal number."""
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
