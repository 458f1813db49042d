"""The split that ``convert`` made of a data set without one, as records and models store it: by the scenes' names."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pydantic
import shapely

from data_tools.dataset import Dataset, Scene
from data_tools.errors import InputError
from data_tools.raster.input_spec import BandSelection
from data_tools.raster.reading import Raster
from data_tools.raster.similarity import KnownImages, PerceptualHash, is_blank, perceptual_hash
from data_tools.records.splitting import needs_split

# So many images are looked at to tell a data set from another that uses the same names.
_SPOT_CHECKS = 15


class SplitScene(pydantic.BaseModel, frozen=True):
    """A scene's place in the split.

    Attributes:
        name: Empty if release 0.3.0 made the split, as it stored none.
        likeness: The perceptual hash of its image.
        block: The held-out part as WKT, in pixels; empty for all of the scene.
    """

    name: str = ""
    likeness: PerceptualHash
    held_out: bool
    block: str = ""


def held_out_part(dataset: Dataset, split: Sequence[SplitScene], colouring: BandSelection) -> Dataset | None:
    """The held-out scenes and blocks, and any new scenes; None unless this is the data set that was split."""
    if not needs_split(dataset):
        return None
    by_name = {each.name: each for each in split}
    if "" in by_name:
        by_name = _named_by_hash(dataset.scenes, split, colouring)
    elif _are_other_images(dataset.scenes, by_name, colouring):
        return None
    places = [(scene, by_name.get(scene.name)) for scene in dataset.scenes]
    if not any(place and place.held_out for _, place in places):
        return None
    scenes = [_within(scene, place.block if place else "") for scene, place in places if not place or place.held_out]
    return replace(dataset, scenes=[replace(scene, split="val") for scene in scenes])


def after_fine_tuning(
    split: Sequence[SplitScene], start_trained_on: Iterable[str], start_split: Sequence[SplitScene]
) -> tuple[SplitScene, ...]:
    """The split, in which nothing is held out that the starting model was trained on."""
    seen = {text for text in start_trained_on if not is_blank(text)}
    unseen = {(each.likeness, each.block) for each in start_split if each.held_out}
    return tuple(
        SplitScene(name=each.name, likeness=each.likeness, held_out=False)
        if each.likeness in seen and (each.likeness, each.block) not in unseen
        else each
        for each in split
    )


def split_of_0_3(held_out: Mapping[str, str], trained_on: Iterable[str]) -> tuple[SplitScene, ...]:
    """From release 0.3.0's form: the block of each held-out hash, and the hashes that were trained on."""
    trained = set(trained_on)
    held = {text: block for text, block in dict(held_out).items() if block or text not in trained}
    return tuple(
        SplitScene(likeness=text, held_out=text in held, block=held.get(text, "")) for text in sorted({*trained, *held})
    )


def _are_other_images(scenes: Sequence[Scene], by_name: Mapping[str, SplitScene], colouring: BandSelection) -> bool:
    """Whether most scenes look unlike their namesakes. Many data sets count their images from ``0001``."""
    namesakes = [scene for scene in scenes if scene.name in by_name and not is_blank(by_name[scene.name].likeness)]
    alike = []
    for scene in namesakes[:_SPOT_CHECKS]:
        with suppress(InputError), Raster(scene.image or Path(), colouring) as raster:  # Scoring reports a bad image.
            alike.append(KnownImages([by_name[scene.name].likeness]).nearest(raster) is not None)
    return alike.count(False) > alike.count(True)


def _named_by_hash(
    scenes: Sequence[Scene], split: Sequence[SplitScene], colouring: BandSelection
) -> dict[str, SplitScene]:
    """The names that release 0.3.0 did not store, as far as the images tell."""
    by_hash = {each.likeness: each for each in split}
    known, by_name = KnownImages(by_hash), {}
    for scene in scenes:
        with suppress(InputError), Raster(scene.image or Path(), colouring) as raster:
            if place := by_hash.get(known.nearest(raster) or perceptual_hash(raster)):
                by_name[scene.name] = place
    return by_name


def _within(scene: Scene, block: str) -> Scene:
    if not block:
        return scene
    area = shapely.from_wkt(block)
    shapes = shapely.convex_hull(shapely.polygons(scene.polygons))
    return replace(scene.keeping(shapely.intersects(area.buffer(-0.1), shapes)), area=area, held_out=True)
