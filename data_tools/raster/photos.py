"""Plain JPEG and BMP files of ordinary size, decoded four to twenty times as fast as GDAL's own drivers do it."""

import mmap
import os
import re
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader

from data_tools.boxes import Pixels
from data_tools.files.texts import read_head

# A larger image is read in strips, so that memory stays bounded.
PHOTO_PIXELS = 64_000_000

_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_MOST_SEGMENTS = 10_000
_MARKER = re.compile(rb"\xff[^\x00\xff]")


def decode(file: DatasetReader) -> Pixels | None:
    """[height, width, 3] RGB as it is stored. None leaves the file to GDAL, which also says what is wrong with it."""
    if (
        file.driver not in ("JPEG", "BMP")
        or file.dtypes != ("uint8",) * 3
        or file.width * file.height > PHOTO_PIXELS
        or any(flags != [MaskFlags.all_valid] for flags in file.mask_flag_enums)
        or not os.path.isfile(file.name)  # noqa: PTH113 - It may be a long URL.
    ):
        return None
    content = Path(file.name).read_bytes()
    if file.driver == "BMP":
        # OpenCV prints its own complaint about a file that ends early.
        whole = len(content) >= int.from_bytes(content[2:6], "little") > 3 * file.width * file.height
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB) if whole else None
        return None if pixels is None else np.asarray(pixels, np.uint8)
    cuts = [0, *(position for run in _stray_bytes(content) for position in run), len(content)]
    content = b"".join(content[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))
    for strict in (True, False):
        try:
            return np.asarray(simplejpeg.decode_jpeg(content, strict=strict))
        except ValueError as warning:
            # Some cameras pad the last scan. The decoder's other warnings mean a damaged picture.
            if "extraneous bytes before marker 0xd9" not in str(warning):
                break
    return None


def has_stray_bytes(path: Path) -> bool:
    """Whether it is a whole JPEG with stray bytes in its header, as some editors write. No pixel suffers."""
    if not path.is_file() or read_head(path, 2) != _START:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(_stray_bytes(content)) and content.rfind(_END) > content.rfind(_SCAN)


def _stray_bytes(content: bytes | mmap.mmap) -> list[tuple[int, int]]:
    """Where each run of them starts and ends, between the segments of a JPEG's header."""
    runs, position = [], len(_START)
    for _ in range(_MOST_SEGMENTS):
        if not (marker := _MARKER.search(content, position)):
            break
        if marker.start() > position:
            runs.append((position, marker.start()))
        if marker[0] == _SCAN:
            break
        position = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
    return runs


def encode(pixels: Pixels, quality: int, subsampling: str) -> bytes:
    """RGB as a JPEG file."""
    rows = pixels if pixels.strides[1:] == (3, 1) and pixels.strides[0] > 0 else np.ascontiguousarray(pixels)
    return bytes(simplejpeg.encode_jpeg(rows, quality, "RGB", subsampling, fastdct=False))
