"""What seams cost: a split's images as one mosaic, searched in one piece and in tiles.

python -m benchmarks.seams HRSC2016 --model ships
"""

import argparse
from pathlib import Path

import numpy as np

import tfrsdet
from data_tools.boxes import Pixels
from data_tools.dataset import Scene
from data_tools.detections import Detections
from data_tools.formats.sources import read_sources
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import Raster, fitted_size, resize
from data_tools.raster.tiles import Grid
from tfrsdet.evaluation.scores import score
from tfrsdet.geometry.nms import suppress
from tfrsdet.inference.seams import merge_tiles
from tfrsdet.model_file import LOWEST_SCORE

WIDTH = 6400


def mosaic(scenes: list[Scene], side: int) -> tuple[Pixels, Scene]:
    """The scenes in rows with no gap between them, each resized as the model would resize it."""
    canvas, polygons = np.full((side * len(scenes), WIDTH, 3), PAD_VALUE, np.uint8), []
    x = y = bottom = 0
    for scene in scenes:
        with Raster(scene.image or Path()) as raster:
            width, height = size = fitted_size(raster.size, side)
            x, y = (x, y) if x + width <= WIDTH else (0, bottom)
            canvas[y : y + height, x : x + width] = resize(raster.read(), size)
            polygons.append(scene.polygons * np.divide(size, raster.size) + (x, y))
        x, bottom = x + width, max(bottom, y + height)
    classes = tuple(name for scene in scenes for name in scene.classes)
    difficult = np.concatenate([scene.difficult for scene in scenes])
    return canvas[:bottom], Scene("mosaic", "", None, np.concatenate(polygons), classes, difficult)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", default="ships")
    parser.add_argument("--tile", type=int, default=600)
    parser.add_argument("--overlap", type=int, default=150)
    arguments = parser.parse_args()
    detector, source = tfrsdet.load(arguments.model), read_sources([arguments.source]).in_split("val")
    pixels, scene = mosaic(source.scenes, detector.info.framing.size)
    with Raster(pixels) as raster:
        grid = Grid.over(raster, 1, arguments.tile, arguments.overlap)
        tiles = list(detector.by_tile(raster, grid, False, LOWEST_SCORE))
    classes, nms_iou = detector.classes, detector.info.network.nms_iou
    results = {
        "one piece": detector.predict(pixels, LOWEST_SCORE, scale=1, tile=max(pixels.shape)),
        "tiles, plain NMS": suppress(Detections.joined([tile.found for tile in tiles], classes), nms_iou),
        "tiles, merged": merge_tiles(tiles, grid.size, classes, nms_iou),
    }
    print(f"{grid.size[0]} x {grid.size[1]} px, {len(grid)} tiles, {len(scene.classes)} objects")
    for name, found in results.items():
        scores = score([scene], {0: found}, classes)
        print(f"{name:17} VOC07 {scores.map_voc07:.2%}  VOC12 {scores.map_voc12:.2%}  AP50:95 {scores.map_50_95:.2%}")


if __name__ == "__main__":
    main()
