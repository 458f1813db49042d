"""Looks at the scenes' headers before any is searched: where each lies, what of it is wanted, and what is beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.errors import InputError
from data_tools.files.urls import Url
from data_tools.files.writing import fingerprint
from data_tools.formats.zones import Zones
from data_tools.parallel import Workers
from data_tools.raster.ground import Ground, unplaced, within_reach
from data_tools.raster.identity import identity, stamp
from data_tools.raster.reading import Raster
from tfrsdet.inference.scaling import PredictOptions, plan_grids
from tfrsdet.model_file import ModelInfo

# Headers are mostly waited for, from a disk or a server.
_AT_ONCE = 8


@dataclass(frozen=True)
class Site:
    """One scene, and what is known of it before it is searched.

    Attributes:
        ground: None if it has no georeference, or if nothing needed it.
        area: The part to search, in its pixels; None for all of it.
        margin: In a mosaic, how many pixels of its neighbours it is seen with.
        context: Changes with what its detections depend on, other than the options and what its identity covers.
    """

    image: Path | Url
    ground: Ground | None = None
    area: shapely.Geometry | None = None
    margin: int = 0
    neighbours: tuple[tuple[Path | Url, Ground], ...] = ()
    context: str = ""

    @property
    def is_outside(self) -> bool:
        """Whether the area to search misses it."""
        return self.area is not None and self.area.is_empty

    @property
    def read_in_part(self) -> bool:
        """Whether it is a file of which only an area is wanted, so that its identity must not cost reading it all."""
        return self.area is not None and isinstance(self.image, Path)


class Survey(NamedTuple):
    """The scenes that can be searched, in the order given, and what is wrong with each of the others."""

    sites: list[Site]
    failures: list[InputError]


def survey(
    images: Sequence[Path | Url],
    info: ModelInfo,
    search: PredictOptions,
    area: Zones | None,
    mosaic: bool,
    needs_ground: str | None,
) -> Survey:
    """``needs_ground`` says what cannot be done with a scene that has no georeference, if there is such a thing."""
    look = partial(_look, info=info, search=search, mosaic=mosaic, needs_ground=needs_ground)
    answers = dict(Workers(_AT_ONCE, threads=True).run(look, images))
    sites = [site for image in images if isinstance(site := answers[image], Site)]
    if mosaic:
        sites = _with_neighbours(sites)
    if area:
        sites = [_with_area(site, area) for site in sites]
    return Survey(sites, [error for error in answers.values() if isinstance(error, InputError)])


def _look(image: Path | Url, info: ModelInfo, search: PredictOptions, mosaic: bool, needs_ground: str | None) -> Site:
    with Raster(image) as raster:
        ground = Ground.under(raster)
        if ground is None and needs_ground:
            raise unplaced(raster.name, needs_ground)
        if not mosaic:
            return Site(image, ground)
        grids = plan_grids(raster, info, search, quiet=True)
        margin = grids[0].tile * np.divide(raster.size, grids[0].size).max() if grids else max(raster.size)
    version = identity(image) if isinstance(image, Url) else stamp(image)
    return Site(image, ground, margin=math.ceil(margin), context=fingerprint(version))


def _with_neighbours(sites: list[Site]) -> list[Site]:
    """A scene's detections depend on its neighbours' pixels too. Their order is that of their names."""
    grounds = [site.ground for site in sites if site.ground]
    result = []
    for site, others in zip(sites, within_reach(grounds, [site.margin for site in sites]), strict=True):
        others.sort(key=lambda index: str(sites[index].image))
        neighbours = tuple((sites[index].image, grounds[index]) for index in others)
        result.append(replace(site, neighbours=neighbours, context=fingerprint([sites[i].context for i in others])))
    return result


def _with_area(site: Site, area: Zones) -> Site:
    site = replace(site, area=area.area_on(site.ground) if site.ground else None)
    if site.is_outside or not site.read_in_part:
        return site
    return replace(site, context=fingerprint(site.context, stamp(site.image)))
