"""Merges overlapping tiles' detections, so that an object cut by tile edges comes out once and whole.

1. Two pieces of one object may overlap little, but they agree on the ground that both of their tiles show. Detections
   that agree there form a group.
2. If any tile saw the group's object whole, its box is the answer. If none did, the pieces are joined.
3. Every tile that shows the box votes on its score, by how well it sees it. A tile that found nothing there votes 0,
   which is what sinks the end of a pier that looked like a ship's bow.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.boxes import Bools, Floats, Ints, Shapes, enclose, front_first, to_polygons
from data_tools.detections import Detections
from tfrsdet.geometry.nms import suppress
from tfrsdet.geometry.overlap import Outlines

AGREEMENT = 0.4
# A box may be cut if it comes this near to a seam, in pixels plus a share of its length: pieces often stop short.
EDGE_PIXELS, EDGE_SHARE = 4.0, 0.2
# A piece that scores below this share of its group's best has no say in the group's box.
MINOR_PIECE = 0.4
# A tile's vote is the share of the box that it shows to this power, and this much less if it cuts the box.
VOTE_POWER, CUT_VOTE = 4.0, 0.2
# Tiles that only abut are compared on a strip this wide on either side of their seam.
_ABUTTING_STRIP = 8.0


class TileDetections(NamedTuple):
    """A tile's (left, top, right, bottom) and its detections after NMS, both in the scene's pixels."""

    window: Floats
    found: Detections


class _Views(NamedTuple):
    """All tiles' detections, and for each: its tile, that tile's window, whether it is cut, and its part in sight."""

    found: Detections
    tiles: Ints
    windows: Floats
    cut: Bools
    shapes: Shapes


def merge_tiles(
    tiles: Sequence[TileDetections], scene_size: tuple[int, int], classes: tuple[str, ...], nms_iou: float
) -> Detections:
    """One detection an object, best first. ``tiles`` includes those that were searched and found nothing."""
    found = Detections.joined([tile.found for tile in tiles], classes)
    if not len(found) or (len(tiles) == 1 and (tiles[0].window == (0, 0, *scene_size)).all()):
        return found
    windows = _open_at_scene_edges(np.array([tile.window for tile in tiles]), scene_size)
    owners = np.repeat(np.arange(len(tiles)), [len(tile.found) for tile in tiles])
    shapes = shapely.polygons(found.polygons)
    cut = _is_cut(found.polygons, windows[owners])
    outside = _reaches_out(found.polygons, windows[owners])
    shapes[outside] = _clipped(shapes[outside], windows[owners[outside]])
    views = _Views(found, owners, windows[owners], cut, shapes)

    polygons, leaders = found.polygons.copy(), np.arange(len(found))
    for group in _groups(_agreeing_pairs(views), owners):
        leader, corners = _combine(views, group)
        polygons[leader] = corners
        leaders[group] = leader
    kept, objects = np.unique(leaders, return_inverse=True)
    scores = _vote(polygons[kept], windows, views, objects)
    return suppress(replace(found[kept], polygons=polygons[kept], scores=scores), nms_iou)


def _open_at_scene_edges(windows: Floats, scene_size: tuple[int, int]) -> Floats:
    """The scene's own edges are no seams, so there each window is moved far out."""
    far = 10.0 * max(scene_size) + 100_000
    low, high = windows[:, :2], windows[:, 2:]
    return np.hstack([np.where(low <= 0, -far, low), np.where(high >= scene_size, far, high)])


def _clearance(points: Floats, windows: Floats) -> Floats:
    """How far [n, k, 2] points stay inside their [n, 4] windows; negative if they reach out."""
    clearance: Floats = np.minimum(points.min(1) - windows[:, :2], windows[:, 2:] - points.max(1)).min(1)
    return clearance


def _reaches_out(polygons: Floats, windows: Floats) -> Bools:
    return _clearance(polygons, windows) < 0


def _clipped(shapes: Shapes, windows: Floats) -> Shapes:
    return np.asarray(shapely.intersection(shapes, shapely.box(*windows.T)))


def _is_cut(polygons: Floats, windows: Floats) -> Bools:
    margins: Floats = EDGE_PIXELS + EDGE_SHARE * np.ptp(polygons, axis=1).max(1)
    return _clearance(polygons, windows) < margins


def _agreeing_pairs(views: _Views) -> Ints:
    """[n, 2] detections of different tiles that look like one object on their common ground, most convincing first."""
    found, tiles, windows, cut, shapes = views
    reaching = shapes.copy()
    reaching[cut] = shapely.buffer(shapely.envelope(shapes[cut]), _ABUTTING_STRIP, quad_segs=1)
    first, second = pairs = shapely.STRtree(reaching).query(reaching)
    first, second = pairs[:, (tiles[first] < tiles[second]) & (found.labels[first] == found.labels[second])]
    low = np.maximum(windows[first, :2], windows[second, :2])
    high = np.minimum(windows[first, 2:], windows[second, 2:])
    abutting = high - low < _ABUTTING_STRIP
    common = np.hstack([low - _ABUTTING_STRIP * abutting, high + _ABUTTING_STRIP * abutting])
    grown, clipped = abutting.any(1), cut[first] | cut[second]

    def on_common_ground(indices: Ints) -> tuple[Shapes, Bools]:
        pieces, changed = shapes[indices], grown | (clipped & _reaches_out(found.polygons[indices], common))
        pieces[grown] = shapely.buffer(pieces[grown], 2 * _ABUTTING_STRIP, quad_segs=2)
        pieces[clipped & changed] = _clipped(pieces[clipped & changed], common[clipped & changed])
        return pieces, changed

    pieces, changed = zip(on_common_ground(first), on_common_ground(second), strict=True)
    # If either box lies wholly on that ground, so does all that they share, and the quicker routine serves.
    outlines, both = Outlines(found.polygons), changed[0] & changed[1]
    shared = outlines.shared(first, outlines, second)
    both &= grown | (shared > 0)
    shared[both] = shapely.area(shapely.intersection(pieces[0][both], pieces[1][both]))
    agreement = shared / np.maximum(shapely.area(pieces[0]) + shapely.area(pieces[1]) - shared, 1e-9)
    order = np.argsort(-agreement * np.minimum(found.scores[first], found.scores[second]), kind="stable")
    return np.asarray(np.column_stack([first, second])[order[agreement[order] > AGREEMENT]])


def _groups(pairs: Ints, tiles: Ints) -> list[Ints]:
    """Links the pairs in order, but never two detections of one tile: that tile saw two objects."""
    groups: dict[int, dict[int, int]] = {}
    for pair in pairs.tolist():
        first, second = (groups.get(index) or {int(tiles[index]): index} for index in pair)
        if first.keys().isdisjoint(second):
            first.update(second)
            groups.update(dict.fromkeys(first.values(), first))
    return [np.array(list(group.values())) for group in {id(group): group for group in groups.values()}.values()]


def _combine(views: _Views, group: Ints) -> tuple[int, Floats]:
    """The member that stands for a group, and the corners of the group's object."""
    scores = views.found.scores
    members = group[np.argsort(-scores[group], kind="stable")]
    members = members[scores[members] >= MINOR_PIECE * scores[members[0]]]
    whole = members[~views.cut[members]]
    if not len(whole) and len(members) > 1:
        points = shapely.get_coordinates(views.shapes[members])[None]
        whole = members[_clearance(points, views.windows[members]) > 0]
        if not len(whole):
            # A short piece's long side may run across the object, so directions are averaged over a quarter turn.
            weights = scores[members] * shapely.area(views.shapes[members]) ** 2
            turns = np.exp(4j * np.radians(views.found[members].boxes[:, 4]))
            joined = to_polygons(enclose(points, np.angle([weights @ turns], deg=True) / 4))
            heading = np.angle([weights @ np.exp(1j * np.radians(views.found[members].headings))], deg=True)
            return members[0], front_first(joined, heading)[0]
    leader = (whole if len(whole) else members)[0]
    return leader, views.found.polygons[leader]


def _vote(polygons: Floats, windows: Floats, views: _Views, objects: Ints) -> Floats:
    """The score of each merged box. ``objects`` says which of them each view belongs to."""
    shapes, frames = shapely.polygons(polygons), shapely.box(*windows.T)

    def weights(boxes: Ints, tiles: Ints) -> Floats:
        result, cut = np.ones(len(boxes)), _is_cut(polygons[boxes], windows[tiles])
        out = _reaches_out(polygons[boxes], windows[tiles])
        seen = shapely.area(_clipped(shapes[boxes[out]], windows[tiles[out]]))
        result[out] = (seen / np.maximum(shapely.area(shapes[boxes[out]]), 1e-9)) ** VOTE_POWER
        return np.where(cut, CUT_VOTE * result, result)

    boxes, tiles = shapely.STRtree(frames).query(shapes)
    votes = np.bincount(objects, weights(objects, views.tiles) * views.found.scores, len(polygons))
    return votes / np.maximum(np.bincount(boxes, weights(boxes, tiles), len(polygons)), 1e-30)
