"""What makes a scene the same scene: the content of every file that GDAL reads for it, wherever those files lie."""

import os
import uuid
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from data_tools.files.texts import read_head
from data_tools.files.urls import Url
from data_tools.files.writing import checksum, fingerprint
from data_tools.raster.opening import gdal, open_url, scene_files

Identity = tuple[str, ...]
_GLANCE_BYTES = 2**16


def identity(image: Path | Url) -> Identity:
    """The checksum of each of a scene's files, its own first. One that cannot be read has none; opening it says why.

    Raises:
        InputError: The scene is on a server, which does not deliver it.
    """
    if isinstance(image, Url):
        return (_remote_fingerprint(image),)
    return tuple(checksum(file) if file.is_file() and os.access(file, os.R_OK) else "" for file in scene_files(image))


def glance(image: Path) -> Identity:
    """Of a scene of which only a part is to be read: enough to know it again after a move, but not to tell a change."""
    return (fingerprint(image.stat().st_size, read_head(image, _GLANCE_BYTES)),)


def identities(images: Sequence[Path]) -> list[Identity]:
    """Of many scenes, several at a time."""
    with ThreadPoolExecutor() as threads:
        return list(threads.map(identity, images))


def stamp(image: Path | Url) -> str:
    """A quick sign that a scene's files were left alone. While it stays the same, they need not be read again."""
    if isinstance(image, Url):
        return uuid.uuid4().hex  # GDAL does not tell a server's dates, so there is no such sign.
    statuses = [(str(file), file.stat()) for file in scene_files(image) if file.is_file()]
    return fingerprint([(name, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in statuses])


def _remote_fingerprint(url: Url) -> str:
    """Of the header, the compressed lengths of 64 blocks, and the middle block's pixels: few bytes of a COG."""
    with gdal(str(url), url.gdal_options()), open_url(url) as file:
        last_row, last_column = np.subtract(file.shape, 1) // file.block_shapes[0]
        rows, columns = (np.linspace(0, last, 8, dtype=int) for last in (last_row, last_column))
        lengths = [file.get_tag_item(f"BLOCK_SIZE_{x}_{y}", "TIFF", 1) for x in columns for y in rows]
        middle = file.read(window=file.block_window(1, last_row // 2, last_column // 2))
        points = [(point.row, point.col, point.x, point.y) for point in file.gcps[0]]
        header = dict(file.profile), tuple(file.transform), points, file.tags(), file.tags(ns="RPC"), file.descriptions
    return fingerprint(header, lengths, zlib.crc32(middle.tobytes()))
