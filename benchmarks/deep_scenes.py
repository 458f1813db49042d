"""What the scaling of deep pixels costs: AP on the clear ground of val images, as they are and as 16-bit scenes.

python -m benchmarks.deep_scenes NWPU --model aerial

Each row is scored on the ground that its cloud, glint or fill leaves clear. "8-bit" is the untouched image. "Known
scaling" is the 16-bit scene, taken back to 8 bits by the inverse of what made it, so it shows what the cloud costs.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio.features
import shapely
from numpy.typing import NDArray
from rasterio.io import MemoryFile

import tfrsdet
from data_tools.boxes import Bools, Floats, Pixels
from data_tools.dataset import Scene, class_key
from data_tools.formats.sources import read_sources
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import Raster
from tfrsdet.cli.tables import print_table
from tfrsdet.evaluation.scores import score
from tfrsdet.model_file import LOWEST_SCORE

NODATA = 1

# From an image's (height, width) to how opaque the cover is, from 0 to 1, and its [height, width] 16-bit values.
Cover = Callable[[tuple[int, int], np.random.Generator], tuple[Floats, Floats | float]]


@dataclass(frozen=True)
class Sensor:
    """Records an 8-bit value as ``offset + span * (value / 255) ** gamma``, band by band, up to ``most``."""

    offset: tuple[float, ...] = (200,)
    span: tuple[float, ...] = (1530,)
    gamma: float = 1
    most: int = 65535

    def record(self, pixels: Pixels | Floats) -> Floats:
        return self.offset + self.span * (pixels / np.float32(255)) ** self.gamma

    def invert(self, values: NDArray[np.uint16]) -> Pixels:
        shares = np.clip((values - np.float32(self.offset)) / np.float32(self.span), 0, 1)
        return np.rint(255 * shares ** (1 / self.gamma)).astype(np.uint8)


def fractal(shape: tuple[int, int], rng: np.random.Generator, largest: int = 256) -> Floats:
    """Noise of unit variance, with features from ``largest`` pixels down to a sixteenth of that."""
    field = np.zeros(shape, np.float32)
    for octave in range(5):
        coarse = rng.standard_normal([side * 2**octave // largest + 2 for side in shape], np.float32)
        field += 0.55**octave * cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (field - field.mean()) / field.std()


def cloud(shape, rng, share: float, level: float, soft: bool = False, largest: int = 256):
    """It touches ``share`` of the pixels. A soft one thickens slowly from its edge."""
    field = fractal(shape, rng, largest)
    depth = field - np.quantile(field, 1 - share)
    opacity = np.clip(depth / 0.8, 0, 1) if soft else (depth > 0).astype(np.float32)
    return opacity, level * (1 + 0.1 * fractal(shape, rng, 64))


def border(shape, rng, share: float, level: float):
    """The corner that a swath leaves empty."""
    y, x = np.mgrid[: shape[0], : shape[1]]
    distance = x * rng.uniform(-1, 1) + y * rng.uniform(-1, 1)
    return (distance > np.quantile(distance, 1 - share)).astype(np.float32), level


def glint(shape, rng, share: float, level: float):
    """A sheen with sparkles of a few pixels each, on one side of the image."""
    sparkles = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), 1)
    strength = np.clip(sparkles / sparkles.std() - 1.3, 0.03, 1)
    return border(shape, rng, share, level)[0] * strength, level * rng.uniform(0.7, 1, shape)


@dataclass(frozen=True)
class Rendering:
    """A 16-bit copy of an image. With ``sea``, the image is the top of a scene that is so many times its size."""

    sensor: Sensor = Sensor()
    covers: tuple[Cover, ...] = ()
    sea: int = 1

    def of(self, pixels: Pixels, rng: np.random.Generator) -> tuple[NDArray[np.uint16], Bools]:
        """The [height * sea, width, 3] scene, and the [height, width] clear ground of its top."""
        height, width = pixels.shape[:2]
        values = self.sensor.record(np.concatenate([pixels, open_sea(pixels, height * (self.sea - 1), rng)]))
        clear = np.ones((height, width), bool)
        for cover in self.covers:
            opacity, level = cover(values.shape[:2], rng)
            values += opacity[..., None] * (np.atleast_3d(level) - values)
            clear &= opacity[:height] == 0
        values = np.rint(values.clip(0, self.sensor.most)).astype(np.uint16)
        values[:height][gaps(pixels)] = NODATA
        return values, clear


def open_sea(pixels: Pixels, rows: int, rng: np.random.Generator) -> Floats:
    """[rows, width, 3] of swell and noise, in the colour of the image's darker ground."""
    shape = max(rows, 1), pixels.shape[1]
    waves = 2 * fractal(shape, rng, 64) + rng.standard_normal(shape, np.float32)
    return (np.float32(np.percentile(pixels[::8, ::8], 10, (0, 1))) + waves[:rows, :, None]).clip(0, 255)


def gaps(pixels: Pixels) -> Bools:
    """Where a mosaic has no tile."""
    grey = cv2.inRange(pixels, (PAD_VALUE - 1,) * 3, (PAD_VALUE + 1,) * 3)
    return cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((129, 129), np.uint8)) > 0


ELEVEN_BITS = Sensor((110, 230, 310), (900, 1250, 800), most=2047)
TWELVE_BITS = Sensor((0,), (2040,), most=4095)
REFLECTANCE = Sensor((1300, 1500, 1800), (6000,), gamma=2.2)
SOFT_CLOUD = partial(cloud, share=0.3, level=8000, soft=True)
RENDERINGS = {
    "clear": Rendering(),
    "clear, 11 bits with haze": Rendering(ELEVEN_BITS),
    "clear, linear reflectance": Rendering(REFLECTANCE),
    "0.5% opaque cloud": Rendering(covers=(partial(cloud, share=0.005, level=8000),)),
    "30% opaque cloud": Rendering(covers=(partial(cloud, share=0.3, level=8000),)),
    "30% soft cloud": Rendering(covers=(SOFT_CLOUD,)),
    "10% small clouds": Rendering(covers=(partial(cloud, share=0.1, level=8000, soft=True, largest=64),)),
    "30% saturated cloud, 12 bits": Rendering(TWELVE_BITS, (SOFT_CLOUD,)),
    "30% soft cloud, reflectance": Rendering(REFLECTANCE, (partial(SOFT_CLOUD, level=9000),)),
    "30% fill of 0": Rendering(ELEVEN_BITS, (partial(border, share=0.3, level=0),)),
    "30% fill of 65535": Rendering(covers=(partial(border, share=0.3, level=65535),)),
    "20% sun glint": Rendering(covers=(partial(glint, share=0.2, level=8000),)),
    "90% water": Rendering(sea=10),
    "75% water, 30% soft cloud": Rendering(covers=(SOFT_CLOUD,), sea=4),
}


def as_read(values: NDArray[np.uint16]) -> Pixels:
    """The 8 bits that ``predict`` and ``convert`` make of a GeoTIFF."""
    height, width, count = values.shape
    with MemoryFile() as memory:
        with memory.open("GTiff", width, height, count, dtype=values.dtype, nodata=NODATA) as file:
            file.write(values.transpose(2, 0, 1))
        with memory.open() as file, Raster(file) as raster:
            return raster.read()


def on_clear_ground(scene: Scene, clear: Bools) -> Scene:
    """Objects that are not wholly clear become difficult. Detections on those, or off clear ground, are not scored."""
    outlines = rasterio.features.shapes(clear.view(np.uint8), clear)
    area = shapely.MultiPolygon([shapely.geometry.shape(outline) for outline, _ in outlines])
    shapely.prepare(area)
    inside = shapely.clip_by_rect(shapely.convex_hull(shapely.polygons(scene.polygons)), 0, 0, *clear.shape[::-1])
    hidden = ~shapely.covers(area, inside)
    # Half of a ship that is half under cloud is neither a find nor a false alarm.
    partly_hidden = shapely.union_all(inside[hidden]).difference(shapely.union_all(inside[~hidden]))
    return replace(scene, area=area.difference(partly_hidden), difficult=scene.difficult | hidden)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--model", default="aerial")
    parser.add_argument("--only", default="", help="the renderings whose names have this text")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth image")
    parser.add_argument("--least", type=int, default=1, metavar="N", help="score the classes with N objects or more")
    arguments = parser.parse_args()
    detector, source = tfrsdet.load(arguments.model), read_sources(arguments.sources).in_split("val")
    counts = Counter(
        name for scene in source.scenes[:: arguments.every] for name in np.array(scene.classes)[~scene.difficult]
    )
    known_classes = set(map(class_key, detector.classes))
    classes = [name for name in source.classes if class_key(name) in known_classes and counts[name] >= arguments.least]
    detect = partial(detector.predict, min_score=LOWEST_SCORE)
    renderings = {name: each for name, each in RENDERINGS.items() if arguments.only in name}
    scenes, found = {name: [] for name in renderings}, {name: [] for name in renderings}
    for index, scene in enumerate(source.scenes[:: arguments.every]):
        with Raster(scene.image) as raster:
            pixels = raster.read()
        original = detect(pixels)
        for name, rendering in renderings.items():
            values, clear = rendering.of(pixels, np.random.default_rng(index))
            known = rendering.sensor.invert(values[: len(pixels)])
            known[values[: len(pixels)] == NODATA] = PAD_VALUE
            scenes[name].append(on_clear_ground(scene, clear))
            found[name].append((original, detect(known), detect(as_read(values)[: len(pixels)])))
    rows = []
    for name in renderings:
        columns = zip(*found[name], strict=True)
        aps = [100 * score(scenes[name], dict(enumerate(column)), classes).map_voc12 for column in columns]
        objects = sum((np.isin(scene.classes, classes) & ~scene.difficult).sum() for scene in scenes[name])
        rows.append([name, objects, *(f"{ap:.1f}" for ap in aps), f"{aps[2] - aps[0]:+.1f}"])
    print_table(["mAP50 (VOC12)", "objects", "8-bit", "known scaling", "16-bit", "change"], rows)


if __name__ == "__main__":
    main()
