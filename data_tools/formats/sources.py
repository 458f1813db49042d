"""Reads data sets in any of the label formats, as they were downloaded or exported."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from data_tools.dataset import MISSING_IMAGES, Dataset, Scene, class_key, combine, some_of
from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.files.names import unique_names
from data_tools.files.texts import read_json
from data_tools.formats import LABEL_FORMATS, yolo_sets
from data_tools.formats.elements import Element
from data_tools.formats.folder import Folder, ReadOptions
from data_tools.formats.layouts import copies_among

ONLY_PREDICTIONS = "sources whose only labels are predictions that nobody has edited"
FORMATS = {name: import_module(f"data_tools.formats.{name.replace('-', '_')}") for name in LABEL_FORMATS}


def read_sources(
    paths: Sequence[Path], options: ReadOptions | None = None, classes: Sequence[str] | None = None
) -> Dataset:
    """Reads and combines data sets. Then it renames classes, ignores some, and keeps only ``classes`` if given."""
    options = options or ReadOptions()
    incomplete = {class_key(name): classes for name, classes in options.incomplete.items()}
    source = combine([_read_one(path, options).incomplete_in(incomplete.get(_key_of(path), ())) for path in paths])
    absent = incomplete.keys() - map(_key_of, paths)
    source.notes["data.incomplete names sources that were not given"] += sorted(absent)
    return relabelled(replace(source, scenes=_distinct(source.scenes)), options, classes)


def relabelled(
    source: Dataset, options: ReadOptions, classes: Sequence[str] | None, detected: Collection[str] = ()
) -> Dataset:
    """Renames, ignores and chooses classes. The options may also name those that a detector has ``detected``."""
    if options.rename:
        pairs = options.rename.items() if isinstance(options.rename, Mapping) else options.rename
        source = source.renamed(pairs, detected)
    if options.ignore:
        source = source.ignoring(options.ignore, [source.renaming.of_detected(name) for name in detected])
    ignored = set(map(class_key, options.ignore))
    return source.restricted_to([name for name in classes if class_key(name) not in ignored]) if classes else source


def _key_of(path: Path) -> str:
    return class_key(path.absolute().name)


def _read_one(path: Path, options: ReadOptions) -> Dataset:
    folder = Folder(path, options)
    name, files = _format_of(folder)
    if not files:
        folder = Folder(path, options, trust_predictions=True)
        name, files = _format_of(folder)
    if untouched := [str(file) for file in files if ledger.is_untouched(file)]:
        if len(untouched) == len(files):
            folder.notes[ONLY_PREDICTIONS].append(str(path))
        else:
            folder.notes["predictions beside corrected ones, taken to need no correction"] += untouched
    if options.area and name != "layers":
        raise InputError(f"{path}: --area goes with labels in a map layer")
    folder.claim(files)
    files = sorted([*files, *_damaged(folder, files)], key=lambda file: file.parts)
    folder.claim(files)
    source: Dataset = FORMATS[name].read(folder, files)
    if not source.scenes:
        raise _why_empty(folder)
    source.notes[f"files that were not read, for holding no {name} labels"] += map(str, folder.unaccounted())
    return replace(source, formats=(name,))


def _format_of(folder: Folder) -> tuple[str, list[Path]]:
    """The one format of a source's label files, and those files."""
    stated = folder.options.format or ("yolo" if folder.is_yaml else None)
    if stated and stated not in FORMATS:
        raise InputError(f"unknown label format {stated!r}; choose from {', '.join(FORMATS)}")
    names = [stated] if stated else [name for name in FORMATS if name != "cutouts"]
    found: dict[str, list[Path]] = {name: FORMATS[name].recognise(folder) for name in names}
    copies = copies_among([file for files in found.values() for file in files])
    for file, copy in copies.items():
        folder.pass_over([file], "folders that repeat other labels, skipped", copy)
    found = {name: kept for name, files in found.items() if (kept := [file for file in files if file not in copies])}
    if len(found) > 1:
        each = "; ".join(f"{name} in {some_of(files, 1)}" for name, files in found.items())
        raise InputError(f"{folder.path}: has labels that read as several formats ({each}); choose one with --format")
    if found:
        return found.popitem()
    if stated or yolo_sets.yaml_files(folder):
        return stated or "yolo", []
    if cutouts := FORMATS["cutouts"].recognise(folder):
        return "cutouts", cutouts
    return "dota", []  # Its reader takes empty text files, and names the line that is wrong in others.


def _damaged(folder: Folder, files: Sequence[Path]) -> list[Path]:
    """XML and JSON files that were not recognised, although they stand where an image's label file would."""
    kinds = {
        (file.parent, file.suffix) for file in files if file.suffix.lower() != ".txt" and folder.has_image(file.stem)
    }
    return [
        file for file in folder.unaccounted() if (file.parent, file.suffix) in kinds and folder.has_image(file.stem)
    ]


def _why_empty(folder: Folder) -> InputError:
    path, unknown = folder.path, folder.unaccounted()
    if archives := folder.unextracted():
        return InputError(f"{path}: no labels found; extract these archives first: {some_of(archives)}")
    if folder.notes[MISSING_IMAGES]:
        return InputError(f"{path}: {folder.notes.missing_images()}")
    for file in unknown:  # A fault of syntax is the better message.
        if file.suffix.lower() == ".json":
            read_json(file)
        elif file.suffix.lower() == ".xml":
            Element.root_of(file)
    tried = "yolo" if folder.is_yaml else folder.options.format or ", ".join(FORMATS)
    folder.notes["files in none of these formats"] += map(str, unknown)
    return InputError("; ".join([f"{path}: no labels found; looked for the formats {tried}", *folder.notes.lines()]))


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
