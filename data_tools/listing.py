"""Finds a user's files."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from data_tools.errors import InputError
from data_tools.ledger import Ledger

IMAGE_SUFFIXES = frozenset({".tif", ".tiff", ".jp2", ".vrt", ".png", ".jpg", ".jpeg", ".bmp", ".webp", ".ntf", ".img"})
PICTURE_SUFFIX, CLASS_PNG_SUFFIX, CLASS_TIFF_SUFFIX = _OURS = ".boxes.jpg", ".classes.png", ".classes.tif"


def list_files(folder: Path) -> list[Path]:
    """Every file below a folder, sorted and through links.

    Hidden files, an archiver's leftovers, and results that we wrote into a subfolder are left out.
    """
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        folders[:] = [
            name for name in folders if not name.startswith((".", "__MACOSX")) and not _leads_back(here / name)
        ]
        ours = set() if here == folder else Ledger(here).names()
        found += (here / name for name in names if not name.startswith(".") and name not in ours)
    return sorted(found)


def only_images(files: Iterable[Path]) -> list[Path]:
    """The rasters among some files, other than our own pictures of results."""
    return [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.endswith(_OURS)]


def find_images(paths: Sequence[Path]) -> list[Path]:
    """The named files and the images below the named folders, as absolute paths, each once."""
    images: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = only_images(list_files(path)) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: has no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        # A link keeps its own name, which is the one that the user knows the image by.
        images += (image.parent.resolve() / image.name for image in found)
    for image in images:
        if re.search("[\udc80-\udcff]", str(image)):
            raise InputError(f"{os.fsencode(image)!r}: the name is not UTF-8, which GDAL needs; rename it")
    return list(dict.fromkeys(images))


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(parent.resolve() == folder.resolve() for parent in folder.absolute().parents)
