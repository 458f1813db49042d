"""``tfrsdet.predict``: from many images to files of detections."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.files.listing import find_images
from data_tools.formats.zones import Zones
from data_tools.gpus import usable_gpus
from data_tools.parallel import Workers
from data_tools.results.counts import ZoneCount
from data_tools.results.outputs import SCENE_FORMATS, TASK_FORMATS
from tfrsdet.api.arguments import (
    Count,
    Factor,
    Names,
    NonNegative,
    PathLike,
    Paths,
    Share,
    TileSize,
    checked,
    names_of,
    paths_of,
)
from tfrsdet.config.own_parts import Parts
from tfrsdet.inference.batch import Query, predict_scenes
from tfrsdet.inference.runtimes.selection import RuntimeName
from tfrsdet.inference.scaling import PredictOptions


@dataclass(frozen=True)
class Predictions:
    """What ``predict`` found. It can be used as a path.

    Attributes:
        path: The folder or the layer.
        scenes: Each searched scene's detections, by the name that it has there.
        zone_counts: The rows of the table that ``count_by`` asks for.
        overlaps: The pairs of scenes in a layer or a table that share ground, and each kept their objects there.
    """

    path: Path
    scenes: dict[str, Detections] = field(repr=False)
    zone_counts: list[ZoneCount] = field(repr=False)
    overlaps: list[tuple[str, str]] = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def counts(self) -> dict[str, int]:
        """The number of objects of each class that was found, the commonest first."""
        return dict(Counter(name for found in self.scenes.values() for name in found.names).most_common())


@checked
def predict(
    images: Paths,
    *,
    out: PathLike,
    model: PathLike = "aerial",
    parts: Parts | None = None,
    format: Names | None = None,
    min_score: Share | None = None,
    classes: Names | None = None,
    area: Any = None,
    count_by: Any = None,
    mosaic: bool = False,
    runtime: RuntimeName = "auto",
    tile: TileSize | None = None,
    overlap: NonNegative | None = None,
    scale: Factor | None = None,
    bands: tuple[Count, ...] | None = None,
    flips: bool = False,
    zooms: tuple[Factor, ...] | None = None,
    step: Literal[1, 2, 4] = 1,
    workers: Count | None = None,
    scheduler: str | None = None,
) -> Predictions:
    """Finds objects in images or whole scenes, and writes them to files. A second call skips the finished scenes.

    To get detections without writing files, use ``tfrsdet.load(model).predict(image)``.

    Args:
        images: Images, folders of images, or URLs.
        out: A folder, which gets files for each scene; or one ``.gpkg``, ``.geojson`` or ``.csv`` file for them all.
        model: A shipped model's name, a run, a model file or a SavedModel.
        parts: The classes of your own backbone, fusion or attention, if the model was trained with any.
        format: A folder's formats, such as ``["gpkg", "csv"]``. The default is ``json`` and ``picture``, and
            ``geojson`` for a georeferenced scene.
        min_score: The lowest score to keep. The default is the model's threshold for each class, but 0.01 in DOTA's
            result files.
        classes: The names of the classes to keep.
        area: Polygons in any CRS, as a file, a GeoDataFrame or a GeoSeries. Only the tiles that they touch are
            searched, and only the objects that are centred in them are kept.
        count_by: Polygons, given likewise, in which to count the objects by zone, scene and class.
        mosaic: The scenes are one ground, on which each object is to come out once and whole. It needs one file.
        runtime: What runs the network, as in ``tfrsdet.load``.
        tile: Cut scenes into tiles of this many pixels a side. By default a scene is searched as the model was trained.
        overlap: The pixels that neighbouring tiles share.
        scale: Scale scenes by this factor, and then tile them.
        bands: Red, green and blue, or one band for grey, counted from 1.
        flips: Also search the three mirror images.
        zooms: Search at each of these multiples of the scale.
        step: The scanning network's step in pixels.
        workers: The number of local processes. The default is one for each GPU, or else 1, which uses every core.
        scheduler: The address of a Dask scheduler whose workers see the same files.

    Raises:
        InputError: An option is wrong, or some images cannot be read. The results of the others are written first.
    """
    formats, known = tuple(sorted(set(names_of(format)))), [*SCENE_FORMATS, *TASK_FORMATS]
    if unknown := [name for name in formats if name not in known]:
        raise InputError(f"unknown format {unknown[0]!r}; choose from {', '.join(known)}")
    options = PredictOptions.of(
        tile=tile, overlap=overlap, scale=scale, bands=bands, flips=flips, zooms=zooms, step=step
    )
    gpus = usable_gpus() if runtime in ("auto", "tensorflow") and not scheduler else []
    pool = Workers(workers or (1 if parts else len(gpus) or 1), scheduler, tuple(gpus))
    area, count_by = (None if polygons is None else Zones.read(polygons) for polygons in (area, count_by))
    query = Query(min_score, formats or None, classes, area, count_by, mosaic)
    outcome = predict_scenes(find_images(paths_of(images)), model, runtime, Path(out), options, pool, query, parts)
    return Predictions(Path(out).absolute(), *outcome)
