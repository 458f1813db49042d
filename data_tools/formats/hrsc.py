"""HRSC2016 as it unpacks: XML labels, ``ImageSets`` lists, and a three-level class tree in ``sysdata.xml``."""

from dataclasses import replace
from pathlib import Path

from data_tools.dataset import Dataset
from data_tools.errors import InputError
from data_tools.formats.elements import Element, with_root
from data_tools.formats.folder import Folder, Label

# The files state 1.07 m, which would make their aircraft carriers over 800 m long.
RESOLUTION = 0.4

_ROOT = "HRSC_Image"
_CLASS_TREE = "sysdata.xml"


def recognise(folder: Folder) -> list[Path]:
    """The HRSC2016 label files."""
    return with_root(folder, _ROOT)


def read(folder: Folder, files: list[Path]) -> Dataset:
    """Reads the images that ``ImageSets`` lists, with their classes at the chosen level."""
    level = folder.options.level
    names = _class_names(folder, level) if level > 1 else None
    folder.ignore_images(["landmask", "segmentations"])
    scenes = []
    for file in folder.in_image_sets(sorted(files, key=lambda file: file.stem)):
        root = Element.root_of(file, _ROOT)
        labels = [_label(ship, names) for ship in root.all(".//HRSC_Object")]
        size = root.size("Img_SizeWidth", "Img_SizeHeight")
        scene = folder.scene(file.stem, folder.split_of(file), folder.image_for(file), labels, size)
        scenes.append(replace(scene, resolution=RESOLUTION))
    return folder.source(f"HRSC2016 labels, class level {level}", scenes, names.values() if names else ())


def _label(ship: Element, names: dict[str, str] | None) -> Label:
    name = "ship" if names is None else names.get(ship.text("Class_ID"))
    if name is None:
        raise InputError(f"{ship.all('Class_ID')[0].where}: unknown class {ship.text('Class_ID')}")
    corners = ship.rotated_box("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")
    return ship.facing_header(Label(corners, name, ship.is_difficult(), ship.where))


def _class_names(folder: Folder, level: int) -> dict[str, str]:
    """Each class id's name at a level. A ship that was labelled more coarsely keeps its coarser class."""
    trees = [file for file in folder.files if file.name.casefold() == _CLASS_TREE]
    if not trees:
        raise InputError(
            f"{folder.path}: --level {level} needs HRSC2016's class tree, {_CLASS_TREE}, which is not here"
        )
    classes = {entry.text("Class_ID"): entry for entry in Element.root_of(trees[0]).all(".//HRSC_Class")}
    names = {}
    for key, entry in classes.items():
        too_fine = entry.numbers("Class_Layer")[0] >= level
        names[key] = (classes.get(entry.text("HRS_Class_ID"), entry) if too_fine else entry).text("Class_ShortName")
    return names
