"""Writing files whole or not at all, one process at a time."""

import hashlib
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from data_tools.errors import InputError

# In a folder of our output, this holds what a rerun needs in order to skip finished work.
STATE_FOLDER = ".tfrsdet"

_PARTIAL = ".tfrsdet-partial-"


def fingerprint(*values: object) -> str:
    """A short digest of the values' ``repr``."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def checksum(*paths: Path) -> str:
    """The length and CRC-32 of the content of some files, end to end."""
    length = crc = 0
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                length, crc = length + len(block), zlib.crc32(block, crc)
    return f"{length}:{crc}"


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yields a hidden path for work on ``path``, and removes it afterwards. A failure to write names ``path``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{_PARTIAL}{fingerprint(path.name)}-{os.urandom(4).hex()}")
    try:
        yield scratch
    except OSError as error:
        if error.errno and str(error.filename or scratch).startswith(str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        _remove(scratch)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which becomes ``path`` only if the block finishes."""
    with scratch_beside(path) as partial:
        yield partial
        partial.replace(path)


def write_bytes(path: Path, content: bytes, durable: bool = False) -> None:
    """Writes a file whole or not at all; if ``durable``, even should the power fail."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    """Writes a UTF-8 file whole or not at all."""
    write_bytes(path, text.encode())


def clear_scratch(folder: Path, name: str | None = None) -> None:
    """Removes what killed processes left unfinished in a folder, or only their work on one ``name`` there."""
    for leftover in list(folder.glob(f"{_PARTIAL}{fingerprint(name) if name else ''}*")):
        _remove(leftover)


@contextmanager
def holding(folder: Path, activity: str, wait: bool = False) -> Iterator[None]:
    """Holds an output folder for this process alone, and clears it of a killed one's unfinished files."""
    import filelock  # It loads asyncio, which commands that only read can do without.

    state = folder / STATE_FOLDER
    state.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(state / "lock").acquire(blocking=wait)
    except filelock.Timeout:
        raise InputError(f"{folder}: another process is {activity} in this folder") from None
    with lock:
        for place in (folder, state, *state.glob("*/")):
            clear_scratch(place)
        yield


def not_ours(path: Path) -> InputError:
    """The refusal to overwrite someone else's file."""
    return InputError(f"{path}: was not written by tfrsdet and would be overwritten; move it, or write elsewhere")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
