"""Plain JPEG and BMP files of ordinary size, decoded four to twenty times as fast as GDAL's own drivers do it."""

from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader

from data_tools.boxes import Pixels

# A larger image is read in strips, so that memory stays bounded.
PHOTO_PIXELS = 64_000_000


def decode(file: DatasetReader) -> Pixels | None:
    """[height, width, 3] RGB as it is stored. None leaves the file to GDAL, which also says what is wrong with it."""
    if (
        file.driver not in ("JPEG", "BMP")
        or file.dtypes != ("uint8",) * 3
        or file.width * file.height > PHOTO_PIXELS
        or any(flags != [MaskFlags.all_valid] for flags in file.mask_flag_enums)
    ):
        return None
    content = Path(file.name).read_bytes()
    if file.driver == "BMP":
        # OpenCV prints its own complaint about a file that ends early.
        whole = len(content) >= int.from_bytes(content[2:6], "little") > 3 * file.width * file.height
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB) if whole else None
        return None if pixels is None else np.asarray(pixels, np.uint8)
    try:
        return np.asarray(simplejpeg.decode_jpeg(content, strict=True))
    except ValueError:
        return None


def encode(pixels: Pixels, quality: int, subsampling: str) -> bytes:
    """RGB as a JPEG file."""
    rows = pixels if pixels.strides[1:] == (3, 1) and pixels.strides[0] > 0 else np.ascontiguousarray(pixels)
    return bytes(simplejpeg.encode_jpeg(rows, quality, "RGB", subsampling, fastdct=False))
