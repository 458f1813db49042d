"""Merges overlapping tiles' detections, so that an object cut by tile edges comes out once and whole.

Two pieces of one object may overlap little, but they agree on the ground that both of their tiles show. Pieces that
agree there form a group. If one tile saw the group's object whole, its box is the answer; if not, they are joined.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.boxes import Bools, Floats, Ints, enclose, to_polygons
from data_tools.detections import Detections
from tfrsdet.geometry.nms import suppress
from tfrsdet.geometry.overlap import Shapes, nearby_pairs, paired_iou, to_shapes

AGREEMENT = 0.4
# A box is cut if it comes this near to a seam: pixels, plus a share of its length.
EDGE_PIXELS, EDGE_SHARE = 2.0, 0.03
# A piece that scores below this share of its group's best has no say in the group's box.
MINOR_PIECE = 0.3
# A cut piece is a leftover if a larger box covers this share of it.
COVERED = 0.6
# Tiles that only abut are compared on a strip this wide on either side of their seam.
_ABUTTING_STRIP = 8.0


class TileDetections(NamedTuple):
    """A tile's (left, top, right, bottom) and its detections after NMS, both in the scene's pixels."""

    window: Floats
    found: Detections


def merge_tiles(
    tiles: Sequence[TileDetections], scene_size: tuple[int, int], classes: tuple[str, ...], nms_iou: float
) -> Detections:
    """One detection an object, best first."""
    found = Detections.joined([tile.found for tile in tiles], classes)
    if not len(found):
        return found
    owners = np.repeat(np.arange(len(tiles)), [len(tile.found) for tile in tiles])
    windows = _open_at_scene_edges(np.array([tile.window for tile in tiles]), scene_size)[owners]
    shapes = to_shapes(found.polygons)
    cut = _clearance(shapely.bounds(shapes), windows) < EDGE_PIXELS + EDGE_SHARE * found.boxes[:, 2]
    shapes[cut] = shapely.intersection(shapes[cut], shapely.box(*windows[cut].T))

    polygons, scores, kept = found.polygons.copy(), found.scores.copy(), ~shapely.is_empty(shapes)
    for group in _groups(_agreeing_pairs(shapes, found, windows, owners, cut), owners):
        members = group[np.argsort(-found.scores[group], kind="stable")]
        members = members[found.scores[members] >= MINOR_PIECE * found.scores[members[0]]]
        answer = members[np.argmin(cut[members])]
        if cut[answer] and len(members) > 1:
            polygons[answer] = _join(found[members], shapes[members], windows[members])
        kept[group], kept[answer], scores[answer] = False, True, found.scores[members[0]]
    merged = Detections(polygons, scores, found.labels, classes)[kept]
    return suppress(merged[~_leftovers(merged, cut[kept], owners[kept])], nms_iou)


def _open_at_scene_edges(windows: Floats, scene_size: tuple[int, int]) -> Floats:
    """The scene's own edges are no seams, so there each window is moved far out."""
    far = 10.0 * max(scene_size) + 1000
    low, high = windows[:, :2], windows[:, 2:]
    return np.hstack([np.where(low <= 0, -far, low), np.where(high >= scene_size, far, high)])


def _clearance(bounds: Floats, windows: Floats) -> Floats:
    """How far upright bounds stay inside their windows; negative if they reach out."""
    clearance: Floats = ((bounds - windows) * [1, 1, -1, -1]).min(-1)
    return clearance


def _agreeing_pairs(shapes: Shapes, found: Detections, windows: Floats, owners: Ints, cut: Bools) -> Ints:
    """[n, 2] detections of different tiles that look like one object on their common ground, most convincing first."""
    reaching = shapes.copy()
    reaching[cut] = shapely.envelope(shapely.buffer(shapes[cut], _ABUTTING_STRIP, quad_segs=1))
    first, second = nearby_pairs(reaching, found.labels, shapely.STRtree(reaching), found.labels)
    wanted = (owners[first] < owners[second]) & (cut[first] | cut[second])
    first, second = first[wanted], second[wanted]
    low = np.maximum(windows[first, :2], windows[second, :2])
    high = np.minimum(windows[first, 2:], windows[second, 2:])
    abutting = high - low < _ABUTTING_STRIP
    common = shapely.box(*(low - _ABUTTING_STRIP * abutting).T, *(high + _ABUTTING_STRIP * abutting).T)

    def on_common_ground(indices: Ints) -> Shapes:
        pieces, grown = shapes[indices], abutting.any(1)
        pieces[grown] = shapely.buffer(pieces[grown], 2 * _ABUTTING_STRIP, quad_segs=2)
        return np.asarray(shapely.intersection(pieces, common))

    agreement = paired_iou(on_common_ground(first), on_common_ground(second), AGREEMENT)
    order = np.argsort(-agreement * np.minimum(found.scores[first], found.scores[second]), kind="stable")
    return np.column_stack([first, second])[order[agreement[order] > AGREEMENT]]


def _groups(pairs: Ints, owners: Ints) -> list[Ints]:
    """Links the pairs in order, but never two detections of one tile: that tile saw two objects."""
    groups: dict[int, dict[int, int]] = {}
    for pair in pairs.tolist():
        first, second = (groups.get(index) or {int(owners[index]): index} for index in pair)
        if first.keys().isdisjoint(second):
            first.update(second)
            groups.update(dict.fromkeys(first.values(), first))
    return [np.array(list(group.values())) for group in {id(group): group for group in groups.values()}.values()]


def _join(pieces: Detections, shapes: Shapes, windows: Floats) -> Floats:
    """The corners of the object that all these cut pieces are parts of."""
    points = shapely.get_coordinates(shapes)[None]
    saw_all = _clearance(np.concatenate([points[0].min(0), points[0].max(0)]), windows) > 0
    if saw_all.any():
        return np.asarray(pieces.polygons[np.argmax(saw_all)])
    # A short piece's long side may run across the object, so directions are averaged over a quarter turn.
    weights = pieces.scores * shapely.area(shapes) ** 2
    angle = np.angle(np.sum(weights * np.exp(4j * np.radians(pieces.boxes[:, 4]))), deg=True) / 4
    return np.asarray(to_polygons(enclose(points, np.array([angle])))[0])


def _leftovers(found: Detections, cut: Bools, owners: Ints) -> Bools:
    """Cut pieces that found no group, but lie on a larger object from another tile."""
    shapes, pieces = to_shapes(found.polygons), np.flatnonzero(cut)
    rows, others = nearby_pairs(shapes[pieces], found.labels[pieces], shapely.STRtree(shapes), found.labels)
    pieces, areas = pieces[rows], shapely.area(shapes)
    rivals = (owners[pieces] != owners[others]) & (areas[others] > areas[pieces])
    rivals &= found.scores[others] >= MINOR_PIECE * found.scores[pieces]
    pieces, others = pieces[rivals], others[rivals]
    covered = shapely.area(shapely.intersection(shapes[pieces], shapes[others])) > COVERED * areas[pieces]
    return np.isin(np.arange(len(found)), pieces[covered])
