"""Merges per-tile results from any detector, as DOTA's devkit does."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from data_tools.detections import Detections
from tfrsdet.geometry.nms import suppress

_TILE_NAME = re.compile(r"(?P<scene>.+)__(?P<scale>\d+(?:\.\d*)?)__(?P<x>\d+)___(?P<y>\d+)")


def locate_tile(name: str) -> tuple[str, float, int, int] | None:
    """The scene, scale, x and y in a devkit tile name such as ``P0003__0.5__450___900``, if it is one."""
    match = _TILE_NAME.fullmatch(name)
    if not match or not float(match["scale"]):
        return None
    return match["scene"], float(match["scale"]), int(match["x"]), int(match["y"])


def merge_results(tiles: Mapping[str, Detections], nms_iou: float) -> dict[str, Detections]:
    """Each scene's detections after plain NMS. A name that is not a tile's is a whole scene."""
    scenes = defaultdict(list)
    for name, found in tiles.items():
        scene, scale, x, y = locate_tile(name) or (name, 1.0, 0, 0)
        scenes[scene].append(found.moved(offset=np.array([x, y])).moved(1 / scale))
    return {
        scene: suppress(Detections.joined(parts, parts[0].classes), nms_iou) for scene, parts in sorted(scenes.items())
    }
