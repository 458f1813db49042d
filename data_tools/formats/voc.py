"""Pascal VOC XML with rotated boxes, as roLabelImg and DIOR-R write it, loose or in VOC's folders."""

from dataclasses import replace

from numpy.typing import ArrayLike

from data_tools.errors import InputError
from data_tools.formats.elements import Element, has_root, labelled_roots, xml_files
from data_tools.formats.folder import Folder, Label, upright_corners
from data_tools.scenes import Source

_DIOR_CORNERS = [f"{axis}_{at}" for at in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]


def recognise(folder: Folder) -> bool:
    """Whether there are VOC label files."""
    return has_root(folder, "annotation")


def read(folder: Folder) -> Source:
    """Reads the labels; of DIOR's two sets, the rotated one."""
    files = xml_files(folder)
    rotated = [file for file in files if "horizontal" not in "/".join(folder.folders_of(file))]
    folder.ignore_images(["segmentationclass", "segmentationobject"])
    scenes = []
    for root, split in labelled_roots(folder, rotated or files, "annotation"):
        labels = [
            Label(_corners(folder, item), item.text("name"), item.is_difficult(), item.where)
            for item in root.all("object")
        ]
        scene = folder.scene(root.file.stem, split, folder.image_for(root.file), labels)
        scenes.append(replace(scene, stated_size=root.size("size/width", "size/height")))
    return folder.source("VOC XML labels (roLabelImg or DIOR-R)", scenes)


def _corners(folder: Folder, item: Element) -> ArrayLike:
    for box in item.all("robndbox"):
        return box.rotated_box("cx", "cy", "w", "h", "angle") if box.all("cx") else box.numbers(*_DIOR_CORNERS)
    for box in item.all("bndbox"):
        folder.notes["objects with only an upright box"].append(item.where)
        return upright_corners(*box.numbers("xmin", "ymin", "xmax", "ymax"))
    raise InputError(f"{item.where}: <object> has neither <robndbox> nor <bndbox>")
