"""Reads data sets in any of the label formats, as they were downloaded or exported."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from data_tools.errors import InputError
from data_tools.formats import coco, cutouts, dota, hrsc, layers, voc, yolo
from data_tools.formats.folder import Folder, ReadOptions
from data_tools.names import unique_names
from data_tools.scenes import MISSING_IMAGES, Scene, Source, combine, some_of

# In the order in which they are tried: from the most distinctive to any text file at all.
FORMATS = {"hrsc": hrsc, "voc": voc, "coco": coco, "yolo": yolo, "layers": layers, "cutouts": cutouts, "dota": dota}


def read_sources(
    paths: Sequence[Path], options: ReadOptions | None = None, classes: Sequence[str] | None = None
) -> Source:
    """Reads and combines data sets, keeping only ``classes`` if any are given."""
    source = combine([_read_one(path, options or ReadOptions()) for path in paths])
    source = replace(source, scenes=_distinct(source.scenes))
    return source.restricted_to(classes) if classes else source


def _read_one(path: Path, options: ReadOptions) -> Source:
    folder = Folder(path, options)
    name = options.format or next((name for name, module in FORMATS.items() if module.recognise(folder)), None)
    if options.area and name != "layers":
        raise InputError(f"{path}: --area goes with labels in a map layer")
    source: Source | None = FORMATS[name].read(folder) if name else None
    if name and source and source.scenes:
        return replace(source, formats=(name,))
    if archives := folder.unextracted():
        raise InputError(f"{path}: no labels found; extract these archives first: {some_of(archives)}")
    if folder.notes[MISSING_IMAGES]:
        raise InputError(f"{path}: {folder.notes.missing_images()}")
    raise InputError(f"{path}: no labels found; looked for the formats {options.format or ', '.join(FORMATS)}")


def _distinct(scenes: list[Scene]) -> list[Scene]:
    """Gives scenes that share a name within a split longer ones, and refuses an image that is there twice."""
    seen: dict[Path, Scene] = {}
    for scene in scenes:
        if scene.image and (twin := seen.setdefault(scene.image.resolve(), scene)) is not scene:
            splits = f" ({twin.split} and {scene.split})" if twin.split != scene.split else ""
            raise InputError(f"{scene.image}: is labelled twice{splits}; keep one set of its labels")
    counts = Counter((scene.split, scene.name) for scene in scenes)
    clashing = [index for index, scene in enumerate(scenes) if counts[scene.split, scene.name] > 1]
    paths = [scenes[index].image or Path(scenes[index].name) for index in clashing]
    names = dict(zip(clashing, unique_names(paths, {scene.name for scene in scenes}), strict=True))
    return [replace(scene, name=names.get(index, scene.name)) for index, scene in enumerate(scenes)]
