"""What makes a scene the same scene: the content of every file that GDAL reads for it, wherever those files lie."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from data_tools.files import checksum, fingerprint
from data_tools.opening import scene_files

Identity = tuple[str, ...]


def identity(image: Path) -> Identity:
    """The checksum of each of a scene's files, its own first. One that cannot be read has none; opening it says why."""
    return tuple(checksum(file) if file.is_file() and os.access(file, os.R_OK) else "" for file in scene_files(image))


def identities(images: Sequence[Path]) -> list[Identity]:
    """Of many scenes, several at a time."""
    with ThreadPoolExecutor() as threads:
        return list(threads.map(identity, images))


def stamp(image: Path) -> str:
    """A quick sign that a scene's files were left alone. While it stays the same, they need not be read again."""
    statuses = [(str(file), file.stat()) for file in scene_files(image) if file.is_file()]
    return fingerprint([(name, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in statuses])
