"""RGBA images in one folder a class, where opaque pixels are objects and transparent ones are background."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from rasterio.features import shapes

from data_tools.boxes import smallest_rectangle
from data_tools.errors import InputError
from data_tools.formats.folder import Folder, Label
from data_tools.rasters import Raster
from data_tools.scenes import Scene, Source

_LABEL_SUFFIXES = (".txt", ".xml", ".json")


def recognise(folder: Folder) -> bool:
    """Whether there are PNG or RGBA images in subfolders, and nothing that looks like another layout or its labels."""
    stems = {image.stem for image in folder.images}
    if (
        not stems
        or folder.image_root != folder.root
        or folder.root in _parents(folder)
        or folder.unextracted()
        or any(file.parent != folder.root or file.stem in stems for file in folder.with_suffix(*_LABEL_SUFFIXES))
        or any(name.endswith("images") for image in folder.images for name in folder.folders_of(image)[1:])
    ):
        return False
    with suppress(InputError), Raster(folder.images[0]) as raster:
        return raster.opacity() is not None or bool(folder.with_suffix(".png"))
    return False


def read(folder: Folder) -> Source:
    """Each connected opaque region is an object of the class that the image's folder names."""
    for empty in sorted({path for parent in _parents(folder) for path in parent.parent.iterdir()} - _parents(folder)):
        if folder.root in empty.parents and empty.is_dir() and not empty.name.startswith((".", "__")):
            raise InputError(f"{empty}: this class folder has no images; add some, or remove it")
    return folder.source("cut-outs in one folder a class", [_scene(folder, image) for image in folder.images])


def _parents(folder: Folder) -> set[Path]:
    return {image.parent for image in folder.images}


def _scene(folder: Folder, image: Path) -> Scene:
    with Raster(image, opaque=True) as raster:
        opacity = raster.opacity()
        if opacity is None:
            raise InputError(f"{image}: has no alpha channel; make its background transparent and save it as RGBA")
        solid = opacity >= 0.5
        hidden = raster.read()[opacity == 0]
    if len(hidden) > 1 and (hidden == hidden[0]).all():
        raise InputError(
            f"{image}: its transparent pixels all have one colour, so there is no background to learn from; "
            "save it with the editor's option to keep the colours of transparent pixels"
        )
    outlines = [shapely.geometry.shape(outline) for outline, _ in shapes(solid.view(np.uint8), solid, connectivity=8)]
    name = image.absolute().parent.name
    labels = [Label(smallest_rectangle(each.exterior.coords), name, False, str(image), each) for each in outlines]
    split = folder.split_of(image.parent) if image.parent != folder.root else ""
    return replace(folder.scene(image.stem, "", image, labels), split=split, cutout=True)
