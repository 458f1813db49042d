"""Merges per-tile results from any detector. It keeps as many boxes as DOTA's devkit does, and mends the cut ones."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import shapely

from data_tools.boxes import Floats, Ints
from data_tools.detections import Detections
from tfrsdet.geometry.nms import survivors
from tfrsdet.geometry.overlap import nearby_pairs, to_shapes
from tfrsdet.inference.seams import MINOR_PIECE

# A box is a piece of another if that one covers this share of it, and is this many times as large.
COVERED, LARGER = 0.8, 1.15

_TILE_NAME = re.compile(r"(?P<scene>.+)__(?P<scale>\d+(?:\.\d*)?)__(?P<x>\d+)___(?P<y>\d+)")


def locate_tile(name: str) -> tuple[str, float, int, int] | None:
    """The scene, scale, x and y in a devkit tile name such as ``P0003__0.5__450___900``, if it is one."""
    match = _TILE_NAME.fullmatch(name)
    if not match or not float(match["scale"]):
        return None
    return match["scene"], float(match["scale"]), int(match["x"]), int(match["y"])


def merge_results(tiles: Mapping[str, Detections], nms_iou: float, mend: bool) -> dict[str, Detections]:
    """Each scene's detections after NMS. A name that is not a tile's is a whole scene."""
    # The names do not give the tiles' size, but no box is centred beyond it.
    size = max((found.polygons.mean(1).max() for name, found in tiles.items() if locate_tile(name)), default=0)
    scenes = defaultdict(list)
    for name, found in tiles.items():
        scene, scale, x, y = locate_tile(name) or (name, 1.0, 0, 0)
        window = np.array([x, y, x + size, y + size]) / scale
        scenes[scene].append((found.moved(1 / scale, window[:2]), window))
    merged = {}
    for scene, pairs in sorted(scenes.items()):
        parts, windows = zip(*pairs, strict=True)
        found = Detections.joined(parts, parts[0].classes)
        kept = survivors(found, nms_iou)
        outlines = _wholes(found, np.repeat(windows, [len(part) for part in parts], 0), kept) if mend else kept
        merged[scene] = replace(found[kept], polygons=found.polygons[outlines])
    return merged


def _wholes(found: Detections, windows: Floats, kept: Ints) -> Ints:
    """``kept``, but where NMS let a cut piece beat another tile's view of the whole, the index of that view."""
    shapes, dropped = to_shapes(found.polygons), np.setdiff1d(np.arange(len(found)), kept)
    rows, columns = nearby_pairs(
        shapes[kept], found.labels[kept], shapely.STRtree(shapes[dropped]), found.labels[dropped]
    )
    pieces, wholes, areas = kept[rows], dropped[columns], shapely.area(shapes)
    likely = (
        ((shapely.bounds(shapes[wholes]) - windows[pieces]) * [-1, -1, 1, 1] > 0).any(1)
        & (windows[pieces] != windows[wholes]).any(1)
        & (areas[wholes] > LARGER * areas[pieces])
        & (found.scores[wholes] >= MINOR_PIECE * found.scores[pieces])
    )
    rows, pieces, wholes = rows[likely], pieces[likely], wholes[likely]
    covered = shapely.area(shapely.intersection(shapes[pieces], shapes[wholes])) > COVERED * areas[pieces]
    rows, wholes = rows[covered], wholes[covered]
    # Each whole goes to its best piece, and a piece takes its best whole.
    wholes, first = np.unique(wholes, return_index=True)
    order = np.argsort(found.scores[wholes], kind="stable")
    outlines = kept.copy()
    outlines[rows[first][order]] = wholes[order]
    return outlines
