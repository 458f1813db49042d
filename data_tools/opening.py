"""Opens a raster file or an array with GDAL, such that it stays off the network and within the limits."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.errors
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from data_tools import limits
from data_tools.errors import InputError
from data_tools.texts import read_bytes, read_head

_MOST_ARRAY_BANDS = 32

# A VRT, or a description of a map service under any name, can point at a server. No connection passes this proxy.
_OFFLINE = {
    "GDAL_HTTP_PROXY": "offline://tfrsdet",
    "GDAL_HTTPS_PROXY": "offline://tfrsdet",
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "nothing",
}
_SERVICES = frozenset({"DAAS", "EEDAI", "HTTP", "NGW", "OGCAPI", "PLMOSAIC", "STACIT", "STACTA", "WCS", "WMS", "WMTS"})

_VRT = b"<VRTDataset"
_SOURCE = re.compile(rb"(?i)<Source(?:Filename|Dataset)[^<>]*>([^<]*)")
_REMOTE = re.compile("://|/vsi(s3|gs|az|adls|oss|swift)")
_SERVICE = re.compile(rb"<(GDAL_WM|WCS_GDAL|TileMap|\w*Capabilities)")
# Not asking the other drivers saves a noticeable share of a photograph's time.
_SIGNATURES = {b"\xff\xd8": ["JPEG"], b"BM": ["BMP"]}

_OPTIONS = {
    **_OFFLINE,
    "GDAL_VRT_ENABLE_PYTHON": False,
    "GDAL_CACHEMAX": 256 * 2**20,
    "GDAL_DISABLE_READDIR_ON_OPEN": True,
    # Without these two, a truncated JPEG or PNG reads as a whole one with a blank end.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
}

# Most images have no coordinates, and that is no cause for a warning.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)


@contextmanager
def gdal(name: str) -> Iterator[None]:
    """The settings for all work on a raster. What goes wrong becomes an error that names it."""
    try:
        with rasterio.Env(**_OPTIONS):
            yield
    except InputError:
        raise
    except (rasterio.errors.RasterioError, rasterio._err.CPLE_BaseError, ValueError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise InputError(f"{name}: cannot be read as an image: {cause}") from None


def open_file(path: Path) -> DatasetReader:
    """Call it within ``gdal``."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if _VRT in (head := read_head(path)):
        _check_local(path)
    file = DatasetReader(path.absolute(), _SIGNATURES.get(head[:2]) or _local_drivers())
    if not file.count:
        raise InputError(f"{path}: has no bands of its own; save the image in it as a GeoTIFF")
    check_size(path, file.width, file.height)
    (rows, columns), depth = file.block_shapes[0], np.dtype(file.dtypes[0].replace("complex_int16", "c8")).itemsize
    limits.check(path, rows * columns * file.count * depth, limits.BLOCK_BYTES, "bytes in one strip or block")
    return file


def scene_files(path: Path) -> list[Path]:
    """Every file that a scene's pixels or place may come from, each once, absolute, and the scene's own first.

    These are world files, ``.prj``, ``.aux.xml``, masks, overviews and RPCs, and the same for each source of a VRT.
    A file that cannot be opened is listed alone, and it is left to reading to say what is wrong with it.
    """
    found: dict[Path, None] = {}

    def visit(image: Path) -> None:
        found[image] = None
        with suppress(InputError, OSError), gdal(str(image)), open_file(image) as file:
            for each in [*map(Path, file.files), *world_files(image), *projection_files(image)]:
                if each not in found and file.driver == "VRT":
                    visit(each)
                found[each] = None

    visit(path.absolute())
    return list(found)


def world_files(image: Path) -> list[Path]:
    """Those beside an image: for ``a.jpg``, any of ``a.jgw``, ``a.jpgw`` and ``a.wld``."""
    return _beside(image, f"{image.suffix[:2]}{image.suffix[-1:]}w", f"{image.suffix}w", ".wld") if image.suffix else []


def projection_files(image: Path) -> list[Path]:
    """The ``.prj`` file beside an image, if it has one."""
    return _beside(image, ".prj")


def _beside(image: Path, *suffixes: str) -> list[Path]:
    paths = (image.with_suffix(case(suffix)) for suffix in suffixes for case in (str.lower, str.upper))
    return list(filter(os.path.isfile, paths))


def check_size(where: object, width: int, height: int) -> None:
    """Refuses a scene that is larger than the limits."""
    limits.check(where, max(width, height), limits.LONGEST_SIDE, "pixels on a side")
    limits.check(where, width * height, limits.MOST_PIXELS, "pixels")


def open_array(array: NDArray[Any]) -> DatasetReader:
    """A [height, width] or [height, width, bands] array as a raster in memory. Call it within ``gdal``."""
    bands = np.atleast_3d(array)
    if (
        array.ndim not in (2, 3)
        or not array.size
        or array.dtype.kind not in "uif"
        or bands.shape[2] > _MOST_ARRAY_BANDS
    ):
        raise InputError(f"expected an image of [height, width, bands] numbers, but got {array.dtype} {array.shape}")
    height, width, count = bands.shape
    dataset = rasterio.open("array", "w+", "MEM", width, height, count, dtype=bands.dtype)
    dataset.write(bands.transpose(2, 0, 1))
    if count == 4 and array.dtype == np.uint8:
        dataset.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    return dataset


@cache
def _local_drivers() -> list[str]:
    with rasterio.Env() as env:
        return [name for name in env.drivers() if name not in _SERVICES]


def _check_local(mosaic: Path, within: tuple[Path, ...] = ()) -> None:
    """Refuses a VRT that leads to a server. GDAL itself would only say that it cannot find a file."""
    limits.check(mosaic, len(within), limits.DEEPEST_NESTING, "VRT files around it")
    for name in set(map(os.fsdecode, _SOURCE.findall(read_bytes(mosaic, limits.LABEL_BYTES)))):
        source = mosaic.parent / name
        head = read_head(source) if os.path.isfile(source) else b""  # noqa: PTH113 - Path.is_file raises for a long name.
        if _REMOTE.search(name) or _SERVICE.search(head):
            raise InputError(f"{mosaic}: refers to {name}, but only files on this machine are read; download it first")
        if _VRT in head:
            _check_local(source, (*within, mosaic))
