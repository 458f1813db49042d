"""Plain JPEG and BMP files of ordinary size, decoded four to twenty times as fast as GDAL's own drivers do it."""

import mmap
import os
import re
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader

from data_tools.boxes import Pixels
from data_tools.opening import first_cause

# A larger image is read in strips, so that memory stays bounded.
PHOTO_PIXELS = 64_000_000

# Cameras and editors write such files, and no pixel suffers. The decoder's other warnings mean a damaged picture.
_HARMLESS = re.compile("extraneous bytes before marker|Invalid SOS parameters|unknown JFIF revision")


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
    for strict in (True, False):
        try:
            return np.asarray(simplejpeg.decode_jpeg(content, strict=strict))
        except ValueError as warning:
            if not _is_harmless(warning, file.name):
                break
    return None


def has_harmless_flaw(file: DatasetReader) -> bool:
    """Whether it is a JPEG that GDAL reads only if it is told to pass over the decoder's warnings."""
    if file.driver != "JPEG" or not os.path.isfile(file.name):  # noqa: PTH113
        return False
    with DatasetReader(Path(file.name), ["JPEG"]) as trial:
        try:
            trial.read(1, window=((0, 1), (0, 1)))
        except RasterioIOError as error:
            return _is_harmless(first_cause(error), file.name)
    return False


def _is_harmless(warning: BaseException, path: str) -> bool:
    """The decoder tells only its first warning, so the file must also have an end marker after its last scan."""
    with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(_HARMLESS.search(str(warning))) and content.rfind(b"\xff\xd9") > content.rfind(b"\xff\xda")


def encode(pixels: Pixels, quality: int, subsampling: str) -> bytes:
    """RGB as a JPEG file."""
    rows = pixels if pixels.strides[1:] == (3, 1) and pixels.strides[0] > 0 else np.ascontiguousarray(pixels)
    return bytes(simplejpeg.encode_jpeg(rows, quality, "RGB", subsampling, fastdct=False))
