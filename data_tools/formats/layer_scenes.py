"""Which scenes a map layer labels. It is all that it lies on, unless its name or its field ``scene`` says which."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from data_tools.dataset import some_of
from data_tools.errors import InputError
from data_tools.files.names import folded, possible_names
from data_tools.formats.folder import Folder
from data_tools.formats.layer_files import Layer
from data_tools.formats.layouts import place_of, tokens


class Reach(NamedTuple):
    """A layer, and the indices of its polygons on each image that it touches, and of those wholly inside each."""

    file: Path
    name: str
    on: Mapping[Path, set[int]]
    inside: Mapping[Path, set[int]]


class Pairing(NamedTuple):
    """The images that a layer labels, whether it has the name of one, and whether other layers have such names too."""

    images: list[Path]
    named_after_image: bool
    per_image: bool


def pair(folder: Folder, layers: Sequence[Reach]) -> list[Pairing]:
    """Each layer labels the images whose names and folders are most like its own, if they hold all of its polygons."""
    by_name: dict[tuple[str, ...], list[Path]] = {}
    for image in folder.images:
        by_name.setdefault(_name(image.stem), []).append(image)
    namesakes = [by_name.get(_name(layer.name)) or by_name.get(_name(layer.file.stem), []) for layer in layers]
    is_series = len({(layer.file, *images) for layer, images in zip(layers, namesakes, strict=True) if images}) > 1
    pairings = []
    for layer, own in zip(layers, namesakes, strict=True):
        images = _most_alike(folder, layer, own or list(layer.on))
        covered = set[int]().union(*(layer.on.get(image, ()) for image in images))
        is_whole = (own and is_series) or covered == set[int]().union(*layer.on.values())
        is_named = bool(own and is_whole)
        pairings.append(Pairing(images if is_whole else list(layer.on), is_named, is_named and is_series))
    return pairings


def rows_by_image(folder: Folder, layer: Layer, reach: Reach) -> dict[Path, set[int]]:
    """The polygons of each image that the field ``scene`` names, as in one layer of many scenes' predictions.

    A polygon that was added without a scene belongs to those of the labelled images that it touches. An image in
    which nothing was found is among them if it holds such a polygon. The result is empty if the field names no image.
    """
    names = [folded(name) for name in layer.scene_names()]
    if not any(names):
        return {}
    namesakes: dict[str, list[Path]] = defaultdict(list)
    for image in folder.images:
        for name in possible_names(image):
            namesakes[name].append(image)
    rows: dict[Path, set[int]] = defaultdict(set)
    for row, name in enumerate(names):
        if len(images := [image for image in namesakes.get(name, ()) if row in reach.on.get(image, ())]) > 1:
            raise InputError(f"{layer.where(row)}: its scene could be any of {some_of(images)}; keep one of them")
        for image in images:
            rows[image].add(row)
    if not rows:
        return {}
    added = {row for row, name in enumerate(names) if not name}
    elsewhere = added.difference(*(reach.on[image] for image in rows))
    labelled = [*rows, *(image for image, own in reach.inside.items() if own & elsewhere)]
    for row in sorted(added):
        images = [image for image in labelled if row in reach.on[image]]
        if len(holders := [image.stem for image in images if row in reach.inside.get(image, ())]) > 1:
            raise InputError(f"{layer.where(row)}: lies on {some_of(holders)}; name its scene in the field 'scene'")
        for image in images:
            rows[image].add(row)
    return rows


def check_no_twins(files: Sequence[Path]) -> None:
    """Refuses a layer that was saved in two formats, whose objects would all count twice."""
    first: dict[Path, Path] = {}
    for file in files:
        if (twin := first.setdefault(file.with_suffix(""), file)) != file:
            raise InputError(
                f"{file}: seems to be another copy of {twin}; remove one, or give the right one as the source"
            )


def _name(text: str) -> tuple[str, ...]:
    """Without words such as ``labels``, so that ``port_labels`` is named after ``port``."""
    return place_of([text]) or (text,)


def _most_alike(folder: Folder, layer: Reach, images: Sequence[Path]) -> list[Path]:
    def words(file: Path, *names: str) -> set[str]:
        return set(tokens(" ".join([*folder.place_of(file), *place_of([file.stem, *names])])))

    own = words(layer.file, layer.name)
    shared = {image: len(own & words(image)) for image in images}
    most = max(shared.values(), default=0)
    return [image for image in images if shared[image] == most]
