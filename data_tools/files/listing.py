"""Finds a user's files."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from data_tools.errors import InputError, missing
from data_tools.files import ledger
from data_tools.files.urls import Url, path_or_url

IMAGE_SUFFIXES = frozenset({".tif", ".tiff", ".jp2", ".vrt", ".png", ".jpg", ".jpeg", ".bmp", ".webp", ".ntf", ".img"})
PICTURE_SUFFIX, CLASS_PNG_SUFFIX, CLASS_TIFF_SUFFIX = _OURS = ".boxes.jpg", ".classes.png", ".classes.tif"
# The predictions that can be corrected and read back as labels, in the order of preference.
_CORRECTABLE_SUFFIXES = (".txt", ".gpkg", ".geojson")


def list_files(folder: Path, trust_predictions: bool = False) -> list[Path]:
    """Every file below a folder, sorted and through links, but for hidden ones and ``unreviewed_predictions``."""
    files = _walk(folder)
    parents = {file.parent for file in files}
    left_out = {file for parent in parents for file in unreviewed_predictions(parent, trust_predictions)}
    return [file for file in files if file not in left_out]


def unreviewed_predictions(folder: Path, trusted: bool = False) -> set[Path]:
    """The files that we wrote into a folder, and that are not to be taken for labels.

    A file that was edited is the user's. So are the untouched files of its format, in which they found nothing to
    correct, or those of any format if they are ``trusted``. Each scene keeps one format: the edited one, if any.
    """
    written = ledger.written_in(folder)
    untouched = set(filter(ledger.is_untouched, written))
    corrected = [file for file in written if file not in untouched and file.suffix in _CORRECTABLE_SUFFIXES]
    labelled_scenes, reviewed_suffixes = {file.stem for file in corrected}, {file.suffix for file in corrected}
    for suffix in _CORRECTABLE_SUFFIXES:
        if suffix in reviewed_suffixes or (trusted and not corrected):
            accepted = {file for file in untouched if file.suffix == suffix and file.stem not in labelled_scenes}
            labelled_scenes.update(file.stem for file in accepted)
            untouched -= accepted
    return untouched


def only_images(files: Iterable[Path]) -> list[Path]:
    """The rasters among some files, other than our own pictures of results."""
    return [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.endswith(_OURS)]


def find_images(sources: Sequence[str | os.PathLike[str]]) -> list[Path | Url]:
    """The named URLs and files, and the images below the named folders, each once. Paths are absolute."""
    images: list[Path | Url] = []
    urls: dict[str, Url] = {}
    for path in map(path_or_url, sources):
        if isinstance(path, Url):
            if urls.setdefault(str(path), path) != path:
                raise InputError(f"{path}: two URLs differ only in their queries; predict each into its own folder")
            images.append(path)
            continue
        if not path.exists():
            raise missing(path, "file or folder")
        found = only_images(_walk(path)) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: has no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        # A link keeps its own name, which is the one that the user knows the image by.
        images += (image.parent.resolve() / image.name for image in found)
    for image in images:
        if re.search("[\udc80-\udcff]", str(image)):
            raise InputError(f"{os.fsencode(str(image))!r}: the name is not UTF-8, which GDAL needs; rename it")
    return list(dict.fromkeys(images))


def _walk(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        folders[:] = [
            name for name in folders if not name.startswith((".", "__MACOSX")) and not _leads_back(here / name)
        ]
        found += (here / name for name in names if not name.startswith("."))
    return sorted(found)


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(parent.resolve() == folder.resolve() for parent in folder.absolute().parents)
