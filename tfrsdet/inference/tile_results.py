"""Merges per-tile results from any detector. It keeps as many boxes as DOTA's devkit does, and mends the cut ones."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from data_tools.boxes import Floats, Ints
from data_tools.files.names import locate_tile
from data_tools.parallel import core_count
from data_tools.results.tasks import Rows
from tfrsdet.geometry.nms import leaders_of, survivors
from tfrsdet.geometry.overlap import Outlines
from tfrsdet.inference.seams import MINOR_PIECE

# A box is a piece of another if that one covers this share of it, and is this many times as large.
COVERED, LARGER = 0.8, 1.15
# Each thread merges whole scenes with about this many boxes at a time.
PART = 12_000


def merge_results(tiles: Rows, nms_iou: float, mend: bool) -> Rows:
    """Each scene's detections after NMS. A name that is not a tile's is a whole scene."""
    located = [locate_tile(name) for name in tiles.scenes]
    places = [place or (name, 1.0, 0, 0) for name, place in zip(tiles.scenes, located, strict=True)]
    scenes, scene_of_tile = np.unique(np.array([place[0] for place in places], object), return_inverse=True)
    owners = scene_of_tile[tiles.owners]
    scales, corners = np.hsplit(np.reshape([place[1:] for place in places], (-1, 3))[tiles.owners], [1])
    found = replace(tiles.found, polygons=(tiles.found.polygons + corners[:, None]) / scales[:, None])
    # The names do not give the tiles' size, but no box is centred beyond it.
    in_tiles = np.array([place is not None for place in located], bool)[tiles.owners]
    size = np.einsum("nca->na", tiles.found.polygons)[in_tiles].max(initial=0) / 4
    windows = np.hstack([corners, corners + size]) / scales

    def merged(part: Ints) -> tuple[Ints, Ints]:
        """The boxes that stay, and those whose outlines they take."""
        outlines = Outlines(found.polygons[part], owners[part] * len(found.classes) + found.labels[part])
        scores = found.scores[part]
        leaders = leaders_of(outlines, scores, nms_iou)
        kept = survivors(leaders, scores)
        kept = kept[np.argsort(owners[part[kept]], kind="stable")]
        return part[kept], part[_wholes(outlines, scores, windows[part], leaders)[kept] if mend else kept]

    order = np.argsort(owners, kind="stable")
    parts = np.split(order, np.searchsorted(owners[order], owners[order][PART::PART]))
    with ThreadPoolExecutor(core_count()) as threads:
        kept, sources = np.hstack(list(threads.map(merged, parts)))
    return Rows(scenes.tolist(), owners[kept], replace(found[kept], polygons=found.polygons[sources]))


def _wholes(outlines: Outlines, scores: Floats, windows: Floats, leaders: Ints) -> Ints:
    """Each box's own index or, where NMS let a cut piece beat another tile's view of the whole, that view's."""
    sources = np.arange(len(scores))
    wholes = np.flatnonzero(leaders != sources)
    pieces, areas = leaders[wholes], outlines.areas
    likely = (
        ((outlines.bounds.T[wholes] - windows[pieces]) * [-1, -1, 1, 1] > 0).any(1)
        & (windows[pieces] != windows[wholes]).any(1)
        & (areas[wholes] > LARGER * areas[pieces])
        & (scores[wholes] >= MINOR_PIECE * scores[pieces])
    )
    pieces, wholes = pieces[likely], wholes[likely]
    wholes = wholes[outlines.shared(pieces, outlines, wholes) > COVERED * areas[pieces]]
    wholes = wholes[np.argsort(scores[wholes], kind="stable")]  # A piece takes the last, and so the best.
    sources[leaders[wholes]] = wholes
    return sources
