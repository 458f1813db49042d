"""Opens a raster with GDAL, within the limits, and such that it calls no server but one that the user named."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.dtypes
import rasterio.errors
from numpy.typing import NDArray
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.session import DummySession

from data_tools import limits
from data_tools.errors import InputError, missing
from data_tools.files.texts import read_bytes, read_head
from data_tools.files.urls import Url, hide_secrets, hide_secrets_in_logs

CACHE_BYTES = 256 * 2**20
_MOST_ARRAY_BANDS = 32

# A VRT, or a description of a map service under any name, can point at a server. No connection passes this proxy.
OFFLINE = {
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
# None of these can lead to another file.
_REMOTE_DRIVERS = ["GTiff", "JP2OpenJPEG", "JPEG", "PNG", "WEBP"]
_PAGE = re.compile(r"Page (\d+) \((\d+)P x (\d+)L x (\d+)B\)")

_OPTIONS = {
    "GDAL_VRT_ENABLE_PYTHON": False,
    "GDAL_DISABLE_READDIR_ON_OPEN": True,
    # Without these two, a truncated JPEG or PNG reads as a whole one with a blank end.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
}

# Most images have no coordinates, and that is no cause for a warning.
warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)


@contextmanager
def gdal(name: str, options: Mapping[str, object] = OFFLINE) -> Iterator[None]:
    """The settings for all work on a raster. What goes wrong becomes an error that names it."""
    try:
        # GDAL finds credentials by itself, so rasterio need not ask boto3 for them.
        with rasterio.Env(session=DummySession(), GDAL_CACHEMAX=CACHE_BYTES, **{**_OPTIONS, **options}):
            yield
    except InputError:
        raise
    except Exception as error:
        # The errors that come straight from GDAL have no public base class.
        if not isinstance(error, ValueError) and not type(error).__module__.startswith("rasterio"):
            raise
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise InputError(f"{name}: cannot be read as an image: {hide_secrets(str(cause))}") from None


def open_file(path: Path) -> DatasetReader:
    """Call it within ``gdal``."""
    if not path.is_file():
        raise missing(path, "file")
    head = check_local(path)
    return checked(DatasetReader(path.absolute(), _SIGNATURES.get(head[:2]) or _local_drivers()), path)


def open_url(url: Url) -> DatasetReader:
    """Call it within ``gdal``, with the URL's options."""
    hide_secrets_in_logs()
    return checked(DatasetReader(url.gdal_path, _REMOTE_DRIVERS), url)


def checked(file: DatasetReader, name: object) -> DatasetReader:
    """The same raster, if it has bands and is within the limits."""
    if file.closed:
        raise InputError(f"{name}: the dataset is closed")
    if not file.count:
        raise InputError(f"{name}: has no bands of its own; save the image in it as a GeoTIFF")
    check_size(name, file.width, file.height)
    rows, columns = file.block_shapes[0]
    limits.check(name, rows * columns * pixel_bytes(file), limits.BLOCK_BYTES, "bytes in one strip or block")
    return file


def pixel_bytes(file: DatasetReader) -> int:
    """What all the bands of one pixel take in memory."""
    return int(file.count * np.dtype(file.dtypes[0].replace("complex_int16", "c8")).itemsize)


def open_pages(file: DatasetReader, name: str) -> DatasetReader | None:
    """A TIFF's pages as the bands of one raster, if it has several like its first. A thumbnail is not one of them."""
    listed = map(_PAGE.fullmatch, file.tags(ns="SUBDATASETS").values() if file.driver == "GTiff" else ())
    like_first = str(file.width), str(file.height), str(file.count)
    pages = [page[1] for page in listed if page and page.groups()[1:] == like_first]
    if len(pages) < 2:
        return None
    limits.check(name, len(pages), limits.MOST_PAGES, "pages")
    kind = rasterio.dtypes.typename_fwd[rasterio.dtypes.dtype_rev[file.dtypes[0]]]
    nodata = "" if file.nodata is None else f"<NoDataValue>{file.nodata}</NoDataValue>"
    bands = "".join(
        f'<VRTRasterBand dataType="{kind}">{nodata}<SimpleSource><SourceBand>{band}</SourceBand>'
        f"<SourceFilename>GTIFF_DIR:{page}:{escape(file.name)}</SourceFilename></SimpleSource></VRTRasterBand>"
        for page in pages
        for band in file.indexes
    )
    return rasterio.open(f'<VRTDataset rasterXSize="{file.width}" rasterYSize="{file.height}">{bands}</VRTDataset>')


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


def open_array(array: NDArray[Any]) -> DatasetWriter:
    """A [height, width], [height, width, bands] or [bands, height, width] array as a raster. Call it within ``gdal``.

    The bands come first if the last axis is longer than both 4 and the first.
    """
    bands = array[None] if array.ndim == 2 else array
    if array.ndim == 3 and array.shape[2] <= max(array.shape[0], 4):
        bands = array.transpose(2, 0, 1)
    if bands.ndim != 3 or not bands.size or bands.dtype.kind not in "uif" or len(bands) > _MOST_ARRAY_BANDS:
        raise InputError(
            "expected an image of [height, width, bands] or [bands, height, width] numbers, "
            f"but got {array.dtype} {array.shape}"
        )
    # GDAL has no half or extended floats, and takes only this machine's byte order.
    dataset = in_memory(np.asarray(bands, np.float32 if bands.dtype.char in "eg" else bands.dtype.newbyteorder("=")))
    if len(bands) == 4 and array.dtype == np.uint8:
        dataset.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    if np.ma.is_masked(bands):
        dataset.write_mask(~np.ma.getmaskarray(bands).all(0))
    return dataset


def in_memory(bands: NDArray[Any]) -> DatasetWriter:
    """[bands, height, width] values as a raster with no tags."""
    dataset = rasterio.open("array", "w+", "MEM", *bands.shape[:0:-1], len(bands), dtype=bands.dtype)
    dataset.write(bands)
    return dataset


def array_of(image: object) -> NDArray[Any]:
    """Anything like an array as one. A PIL image is turned as its file would be."""
    if not isinstance(image, Image.Image):
        try:
            return np.asanyarray(image)
        except ValueError:
            raise InputError("expected an image, but got rows of different lengths") from None
    try:
        shown = ImageOps.exif_transpose(image)
    except (OSError, ValueError) as error:
        raise InputError(f"the PIL image cannot be read: {error}") from None
    if not shown.mode.startswith(("I", "F")):
        shown = shown.convert("RGBA" if shown.has_transparency_data else "RGB")
    return np.asarray(shown)


@cache
def _local_drivers() -> list[str]:
    with rasterio.Env() as env:
        return [name for name in env.drivers() if name not in _SERVICES]


def check_local(path: Path, within: tuple[Path, ...] = ()) -> bytes:
    """Refuses a VRT that leads to a server, which GDAL would only call missing. Returns the file's start."""
    if _VRT in (head := read_head(path)):
        limits.check(path, len(within), limits.DEEPEST_NESTING, "VRT files around it")
        for name in set(map(os.fsdecode, _SOURCE.findall(read_bytes(path, limits.LABEL_BYTES)))):
            source = path.parent / name
            exists = os.path.isfile(source)  # noqa: PTH113 - Path.is_file raises for a long name.
            if _REMOTE.search(name) or (exists and _SERVICE.search(check_local(source, (*within, path)))):
                raise InputError(
                    f"{path}: refers to {hide_secrets(name)}, but only files on this machine are read through a VRT; "
                    "download it first, or give its URL"
                )
    return head
