"""Reading text with errors that name the file and line, and writing files whole or not at all."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from data_tools.errors import InputError

# In a folder of our output, this holds what a rerun needs in order to skip finished work.
STATE_FOLDER = ".tfrsdet"

# A page, figure or YAML file that we wrote has this near its start.
SIGNATURE = "Made by tfrsdet"


def fingerprint(*values: object) -> str:
    """A short digest of the values' ``repr``."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def file_stamp(path: Path) -> tuple[str, int, int]:
    """Changes whenever the file does."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without its byte order mark and with any line ends as ``\\n``."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def read_rows(path: Path) -> Iterator[tuple[int, str]]:
    """The number and stripped text of each line that is not blank."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if row := line.strip():
            yield number, row


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file of ``key: value`` pairs."""
    try:
        values = yaml.safe_load(read_text(path))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path}:1: expected lines of the form key: value")
    return values or {}


def read_json(path: Path) -> Any:
    """A JSON file's value."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which becomes ``path`` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Writes a file whole or not at all."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def check_ours(path: Path) -> None:
    """Refuses to go on if a file that is to be written exists, and lacks our signature."""
    if path.exists():
        with path.open("rb") as file:
            if SIGNATURE.encode() not in file.read(512):
                raise InputError(f"{path}: was not written by tfrsdet and would be overwritten; choose another name")


def write_text(path: Path, text: str) -> None:
    """Writes a UTF-8 file whole or not at all."""
    write_bytes(path, text.encode())
