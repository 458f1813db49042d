"""RGBA images in one folder a class, where opaque pixels are objects and transparent ones are background."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from data_tools.dataset import Dataset, Scene
from data_tools.errors import InputError
from data_tools.formats.folder import Folder
from data_tools.formats.layouts import Names, final_split, folder_splits
from data_tools.formats.shapes import outlined, regions_of
from data_tools.raster.reading import Raster

_LABEL_SUFFIXES = (".txt", ".xml", ".json")


def recognise(folder: Folder) -> list[Path]:
    """The images, if they are PNG or RGBA files in subfolders and nothing looks like another layout or its labels."""
    stems = {image.stem for image in folder.images}
    if (
        not stems
        or folder.image_root != folder.root
        or folder.root in _parents(folder)
        or folder.unextracted()
        or any(file.parent != folder.root or file.stem in stems for file in folder.with_suffix(*_LABEL_SUFFIXES))
        or any(name.endswith("images") for image in folder.images for name in folder.folders_of(image)[1:])
    ):
        return []
    with suppress(InputError), Raster(folder.images[0]) as raster:
        return folder.images if raster.opacity() is not None or folder.with_suffix(".png") else []
    return []


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Each connected opaque region is an object of the class that the image's folder names."""
    for empty in sorted({path for parent in _parents(folder) for path in parent.parent.iterdir()} - _parents(folder)):
        if folder.root in empty.parents and empty.is_dir() and not empty.name.startswith((".", "__")):
            raise InputError(f"{empty}: this class folder has no images; add some, or remove it")
    splits = folder_splits({tuple(folder.folders_of(image)[1:-1]) for image in folder.images})
    return folder.source("cut-outs in one folder a class", [_scene(folder, image, splits) for image in folder.images])


def _parents(folder: Folder) -> set[Path]:
    return {image.parent for image in folder.images}


def _scene(folder: Folder, image: Path, splits: dict[Names, str]) -> Scene:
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
    name = image.absolute().parent.name
    labels = [outlined(region, name, str(image)) for region in regions_of(solid)]
    # The innermost folder is the class, even if that is "train".
    own, *inner = folder.folders_of(image)
    split = splits[tuple(inner[:-1])] or final_split(own) if inner else ""
    return replace(folder.scene(image.stem, "", image, labels), split=split, cutout=True)
