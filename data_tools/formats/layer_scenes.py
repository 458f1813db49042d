"""Which scenes a map layer labels. It is all that it lies on, unless its name says which, as with a file an image."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from data_tools.errors import InputError
from data_tools.formats.folder import Folder
from data_tools.formats.layouts import place_of, tokens


class Reach(NamedTuple):
    """A layer, and the indices of its polygons on each image that it touches."""

    file: Path
    name: str
    on: Mapping[Path, set[int]]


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
