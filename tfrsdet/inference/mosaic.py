"""Treats scenes as one ground, on which each object comes out once and whole.

1. Each scene is searched amid its neighbours' pixels, so it sees the whole of any object that is centred on it.
2. Where two scenes report one object, the one that it is centred on keeps it, or else the one that scores it higher.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import shapely

from data_tools.boxes import Bools, Floats
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.raster.ground import Ground
from data_tools.raster.reading import Raster
from data_tools.raster.surroundings import Neighbour, Surrounded
from tfrsdet.geometry.overlap import Outlines
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.scaling import PredictOptions
from tfrsdet.inference.survey import Site

# Two scenes may each see an object's centre just inside the other, so both keep it up to this share of its length out.
TOLERANCE = 0.25
# Above this IoU, two scenes' boxes are one object even if they disagree on its class.
SAME_OUTLINE = 0.7


def search_amid_neighbours(
    detector: Detector, raster: Raster, site: Site, search: PredictOptions, min_score: float | Mapping[str, float]
) -> Detections:
    """The objects on a scene, or on its area, in its own pixels. They may reach into its neighbours."""
    assert site.ground
    neighbours = [Neighbour(ground, partial(detector.open, image, search)) for image, ground in site.neighbours]
    wanted = site.ground.frame if site.area is None else site.area
    try:
        with Surrounded(raster, site.ground, neighbours, site.margin) as view:
            moved = shapely.transform(wanted, lambda points: points + view.offset)
            found = detector.search(view, search, min_score, show_progress=True, area=moved).moved(offset=-view.offset)
    except InputError as error:
        raise error if str(error).startswith(raster.name) else InputError(f"{raster.name}: needs {error}") from None
    centres = found.polygons.mean(1)
    is_wanted = shapely.intersects_xy(wanted, np.clip(centres, 0, site.ground.size))
    return found[is_wanted & (_beyond(centres, site.ground) <= TOLERANCE * found.boxes[:, 2])]


def once_each(sites: Sequence[Site], results: Sequence[Detections], nms_iou: float) -> list[Detections]:
    """Each scene's objects, without those that a neighbour has the better claim to."""
    grounds = [site.ground for site in sites if site.ground]
    numbers = {site.image: number for number, site in enumerate(sites)}
    claims = [
        found.scores + (_beyond(found.polygons.mean(1), ground) == 0)
        for found, ground in zip(results, grounds, strict=True)
    ]
    kept = [np.ones(len(found), bool) for found in results]
    for one, site in enumerate(sites):
        for other in (numbers[image] for image, _ in site.neighbours if numbers.get(image, -1) > one):
            ours = np.flatnonzero(_near(results[one], grounds[one], grounds[other]))
            theirs = np.flatnonzero(_near(results[other], grounds[other], grounds[one]))
            if not (len(ours) and len(theirs)):
                continue
            first = Outlines(results[one].polygons[ours])
            second = Outlines(grounds[one].pixels_from(grounds[other], results[other].polygons[theirs]))
            rows, columns = first.near(second)
            ours, theirs = ours[rows], theirs[columns]
            alike = results[one].labels[ours] == results[other].labels[theirs]
            same = first.iou(rows, second, columns) > np.where(alike, nms_iou, SAME_OUTLINE)
            we_win = claims[one][ours] >= claims[other][theirs]
            kept[one][ours[same & ~we_win]] = kept[other][theirs[same & we_win]] = False
    return [found[mask] for found, mask in zip(results, kept, strict=True)]


def _beyond(points: Floats, ground: Ground) -> Floats:
    """How many pixels each of [n, 2] points lies outside its scene."""
    return np.asarray(np.linalg.norm(points - np.clip(points, 0, ground.size), axis=1))


def _near(found: Detections, ground: Ground, other: Ground) -> Bools:
    """Which of a scene's objects are within their own extent of the other scene's bounds."""
    start, end = np.reshape(ground.outline_of(other).bounds, (2, 2))
    centres, extents = found.polygons.mean(1), np.ptp(found.polygons, axis=1).max(1, initial=0)
    return np.asarray(np.abs(centres - np.clip(centres, start, end)).max(1, initial=0) <= extents)
