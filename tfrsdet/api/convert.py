"""``tfrsdet.convert``: chooses a data set's split, scale and tiles, and writes its TFRecords."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Interval

from data_tools.dataset import NO_SPLIT, Dataset, some_of
from data_tools.inspection import UNREADABLE, inspect
from data_tools.parallel import Workers, core_count
from data_tools.raster.input_spec import BandSelection, InputSpec
from data_tools.records import conversion
from data_tools.records.crops import Extras
from data_tools.records.samples import Manifest
from data_tools.records.sizing import fitting_scale, suited_tiling
from data_tools.records.splitting import needs_split, split
from tfrsdet.api.arguments import (
    Count,
    Factor,
    Names,
    NonNegative,
    PathLike,
    Paths,
    Renames,
    TileSize,
    checked,
    names_of,
)
from tfrsdet.api.datasets import read_dataset, read_options
from tfrsdet.config.experiment_files import load_experiment
from tfrsdet.config.settings import DataSettings

# So few images are done before processes would have started.
THREADS_UP_TO_BYTES = 100_000_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Records:
    """A folder of TFRecords, with the number of samples and of objects in each split. It can be used as a path."""

    path: Path
    classes: tuple[str, ...]
    samples: dict[str, int]
    objects: dict[str, int]

    def __fspath__(self) -> str:
        return str(self.path)


@checked
def convert(
    sources: Paths,
    *,
    out: PathLike,
    exp: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    tile: TileSize | None = None,
    overlap: NonNegative | None = None,
    scales: tuple[Factor, ...] | None = None,
    bands: tuple[Count, ...] | None = None,
    turn: Annotated[float, Interval(ge=1, le=360)] | None = None,
    val_share: Annotated[float, Interval(ge=0, le=0.5)] = 0.2,
    seed: NonNegative | None = None,
    workers: Count | None = None,
    scheduler: str | None = None,
    format: str | None = None,
    classes: Names | None = None,
    rename: Renames = (),
    ignore: Names = (),
    images: PathLike | None = None,
    labels: str | None = None,
    level: Literal[1, 2, 3] = 1,
    class_field: str | None = None,
    area: PathLike | None = None,
) -> Records:
    """Turns labelled images into TFRecords for training. A second call converts only the scenes that changed.

    The keywords from ``format`` on say how to read the labels, as in ``tfrsdet.inspect``.

    Args:
        sources: One data set or several, as they were downloaded or exported.
        out: The folder to write.
        exp: The name or YAML file of the experiment whose ``data`` settings to use. The default is ``hrsc`` for
            HRSC2016, and otherwise ``auto``, which suits the scale and the tiles to the objects.
        settings: Changes to the experiment, such as ``{"data.headings": ["ship"]}``.
        tile: Cut scenes into tiles of this many pixels a side.
        overlap: The pixels that neighbouring tiles share. With ``tile``, the default is a quarter of it.
        scales: Tile the scenes at each of these scales.
        bands: Red, green and blue, or one band for grey, counted from 1.
        turn: Rotate the training scenes in steps of this many degrees, and cut random fragments that hold objects.
        val_share: How much to hold out of data that have no split.
        seed: The seed of the split and of the fragments.
        workers: The number of local processes. The default is one for each core.
        scheduler: The address of a Dask scheduler whose workers see the same files.

    Raises:
        InputError: The labels or images cannot be read, or an option is wrong. Earlier records are then unchanged.
    """
    changes = {**(settings or {}), **_as_settings(tile, overlap, scales, turn, seed)}
    data = load_experiment(os.fspath(exp or "auto"), changes).data
    options = read_options(format, images, labels, level, class_field, area, rename, ignore)
    dataset = read_dataset(sources, replace(options, incomplete=data.incomplete), names_of(classes) or data.classes)
    if not exp and dataset.formats == ("hrsc",):
        data = load_experiment("hrsc", changes).data
    sizes = inspect(dataset).sizes
    dataset.notes.pop(UNREADABLE, None)  # Converting them fails, and says why.
    for line in dataset.notes.lines():
        logger.warning(line)
    conversion.check_convertible(dataset)
    if our_split := needs_split(dataset) and val_share > 0:
        dataset = _split(dataset, val_share, data.seed)
    _warn_of_untaught(dataset)
    data = _suited(data, dataset, sizes)

    selection = BandSelection(bands=bands, stretch=data.stretch)
    spec = InputSpec(mode=data.mode, size=data.size, overlap=data.overlap, colouring=selection)
    small = sum(scene.image.stat().st_size for scene in dataset.scenes if scene.image) < THREADS_UP_TO_BYTES
    pool = Workers(workers or core_count(), scheduler, threads=small and not workers)
    extras = Extras(data.masks, data.turn, data.seed, data.reduced)
    manifest = conversion.convert(dataset, Path(out), spec, data.scales, pool, extras, our_split, data.headings or ())
    return _reported(manifest, Path(out), data)


def _as_settings(
    tile: int | None, overlap: int | None, scales: tuple[float, ...] | None, turn: float | None, seed: int | None
) -> dict[str, Any]:
    """The options as settings. A tiling option asks for tiles, and tiles overlap by a quarter unless told."""
    if tile and overlap is None:
        overlap = tile // 4
    tiling = {"data.size": tile, "data.overlap": overlap, "data.scales": scales, "data.turn": turn}
    settings: dict[str, Any] = {name: value for name, value in tiling.items() if value is not None}
    if settings:
        settings = {"data.mode": "tile", "data.adapt": False, **settings}
    return settings if seed is None else {**settings, "data.seed": seed}


def _reported(manifest: Manifest, out: Path, data: DataSettings) -> Records:
    samples, objects = {}, {}
    for name in manifest.splits():
        samples[name] = sum(shard.samples for shard in manifest.shards_of(name))
        objects[name] = sum(shard.objects for shard in manifest.shards_of(name))
        kind = f"tiles of {data.size} px, overlap {data.overlap}" if data.mode == "tile" else "whole images"
        kind = f"turned fragments of {data.size} px" if data.turn and name == "train" else kind
        logger.info(f"{name}: {samples[name]} {kind}, with {objects[name]} objects")
    logger.info(f"The records are in {out}; classes: {', '.join(manifest.classes)}")
    return Records(out.absolute(), manifest.classes, samples, objects)


def _split(dataset: Dataset, share: float, seed: int) -> Dataset:

    parted = split(dataset, share, seed)
    train, val = ([scene for scene in parted.scenes if scene.split == name] for name in ("train", "val"))
    if val:
        cut = {scene.name for scene in train} & {scene.name for scene in val}
        held = f"a block of {len(val)}" if cut else len(val)
        objects = sum(len(scene.classes) for scene in val)
        logger.info(
            f"The data have no split, so {held} of the {len(dataset.scenes)} images, with {objects} objects, "
            f"will be val (seed {seed}); --val-share 0 trains on all"
        )
    else:
        logger.warning("the data have no split, and too little to hold some out; all of it is for training")
    return parted


def _warn_of_untaught(dataset: Dataset) -> None:

    taught = {name for scene in dataset.scenes if scene.split in (NO_SPLIT, "train") for name in scene.classes}
    if taught and (untaught := [name for name, n in dataset.object_counts().items() if n and name not in taught]):
        logger.warning(f"these classes have no object in train, so they will not be learnt: {some_of(untaught)}")


def _suited(data: DataSettings, dataset: Dataset, sizes: dict[str, list[float]]) -> DataSettings:
    """The settings, with what they leave to the data."""

    if data.fit:
        scale = fitting_scale(dataset, data.fit)
        logger.info(f"Scaling every scene by {scale:g}, so that 99% of the objects fit {data.fit} px")
        return data.model_copy(update={"scales": (scale,)})
    if data.adapt and data.mode == "tile" and "image width" in sizes:
        longest = max(sizes["image width"] + sizes["image height"])
        scale, tile, width, length = suited_tiling(dataset, data.size, longest)
        logger.info(
            f"Most objects are from {width:.0f} px wide to {length:.0f} px long, and images up to {longest:.0f} px, "
            f"so the scale is {scale:g} and tiles have {tile} px; --scales and --tile choose others"
        )
        return data.model_copy(update={"scales": (scale,), "size": tile, "overlap": tile // 4})
    return data
