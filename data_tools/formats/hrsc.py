"""HRSC2016 as it unpacks: XML labels, ``ImageSets`` lists, and a three-level class tree in ``sysdata.xml``."""

from dataclasses import replace

from data_tools.errors import InputError
from data_tools.formats.elements import Element, has_root, labelled_roots, xml_files
from data_tools.formats.folder import Folder, Label
from data_tools.scenes import Source

# The files state 1.07 m, which would make their aircraft carriers over 800 m long.
RESOLUTION = 0.4

_CLASS_TREE = "sysdata.xml"


def recognise(folder: Folder) -> bool:
    """Whether there are HRSC2016 label files."""
    return has_root(folder, "HRSC_Image")


def read(folder: Folder) -> Source:
    """Reads each listed image once, although ``Train`` and ``Test`` repeat those of ``FullDataSet``."""
    level = folder.options.level
    names = _class_names(folder, level) if level > 1 else None
    folder.ignore_images(["landmask", "segmentations"])
    # Without lists, a copy under Train or Test is the one that tells the split.
    files = sorted(xml_files(folder), key=lambda file: bool(folder.split_of(file)))
    unique = {file.stem: file for file in files if file.name.casefold() != _CLASS_TREE}
    scenes = []
    for root, split in labelled_roots(folder, list(unique.values()), "HRSC_Image"):
        labels = [_label(ship, names) for ship in root.all("HRSC_Objects/HRSC_Object")]
        scene = folder.scene(root.file.stem, split, folder.image_for(root.file), labels)
        scenes.append(replace(scene, resolution=RESOLUTION, stated_size=root.size("Img_SizeWidth", "Img_SizeHeight")))
    return folder.source(f"HRSC2016 labels, class level {level}", scenes, names.values() if names else ())


def _label(ship: Element, names: dict[str, str] | None) -> Label:
    name = "ship" if names is None else names.get(ship.text("Class_ID"))
    if name is None:
        raise InputError(f"{ship.all('Class_ID')[0].where}: unknown class {ship.text('Class_ID')}")
    corners = ship.rotated_box("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")
    return Label(corners, name, ship.is_difficult(), ship.where)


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
