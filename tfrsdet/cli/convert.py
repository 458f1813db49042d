"""Turn labelled images into TFRecords for training.

examples:
  tfrsdet convert my-data --out records
  tfrsdet convert ~/data/DOTA --exp dota --out records
  tfrsdet convert labels.gpkg --images scenes --class-field type --bands 3,2,1 --out records
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfrsdet.cli import arguments as shared

if TYPE_CHECKING:
    from data_tools.dataset import Dataset
    from tfrsdet.config.settings import DataSettings

# So few images are done before processes would have started.
THREADS_UP_TO_BYTES = 100_000_000

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RECORDS", help="the folder to write")
    parser.add_argument(
        "--exp", help="the experiment whose data settings to use (default: hrsc for HRSC2016, else auto)"
    )
    shared.add_overrides(parser)
    shared.add_tiling(parser)
    parser.add_argument(
        "--scales", type=shared.listed(shared.factor), metavar="F,G", help="tile at each of these scales"
    )
    parser.add_argument(
        "--turn",
        type=shared.bounded(float, 1, 360),
        metavar="DEGREES",
        help="turn training scenes in such steps, and cut random fragments with an object in each",
    )
    parser.add_argument(
        "--val-share",
        type=shared.bounded(float, 0, 0.5),
        default=0.2,
        metavar="S",
        help="how much to hold out of data that have no split (default: %(default)s)",
    )
    parser.add_argument(
        "--seed", type=shared.bounded(int, 0), metavar="N", help="of the split and the fragments (default: 0)"
    )
    shared.add_workers(parser, "one a core")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.inspection import UNREADABLE, inspect
    from data_tools.parallel import core_count
    from data_tools.raster.input_spec import BandSelection, InputSpec
    from data_tools.records.conversion import check_convertible, convert
    from data_tools.records.crops import Extras
    from data_tools.records.splitting import needs_split
    from tfrsdet.config.experiment_files import load_experiment

    overrides = _overrides(arguments)
    data = load_experiment(arguments.exp or "auto", overrides).data
    source = shared.read_source(arguments, data.classes)
    if not arguments.exp and source.formats == ("hrsc",):
        data = load_experiment("hrsc", overrides).data
    sizes = inspect(source).sizes
    source.notes.pop(UNREADABLE, None)  # Converting them fails, and says why.
    for line in source.notes.lines():
        logger.warning(line)
    check_convertible(source)
    if our_split := needs_split(source) and arguments.val_share > 0:
        source = _split(source, arguments.val_share, data.seed)
    _warn_of_untaught(source)
    data = _suited(data, source, sizes)

    colouring = BandSelection(bands=arguments.bands, stretch=data.stretch)
    framing = InputSpec(mode=data.mode, size=data.size, overlap=data.overlap, colouring=colouring)
    small = sum(scene.image.stat().st_size for scene in source.scenes if scene.image) < THREADS_UP_TO_BYTES
    workers = replace(shared.workers_of(arguments, core_count()), threads=small and not arguments.workers)
    extras = Extras(data.masks, data.turn, data.seed, data.reduced)
    manifest = convert(source, arguments.out, framing, data.scales, workers, extras, our_split, data.headings or ())
    for split in manifest.splits():
        kind = f"tiles of {data.size} px, overlap {data.overlap}" if data.mode == "tile" else "whole images"
        kind = f"turned fragments of {data.size} px" if data.turn and split == "train" else kind
        shards = manifest.shards_of(split)
        logger.info(f"{split}: {sum(s.samples for s in shards)} {kind}, with {sum(s.objects for s in shards)} objects")
    logger.info(f"The records are in {arguments.out}; classes: {', '.join(manifest.classes)}")


def _overrides(arguments: argparse.Namespace) -> list[str]:
    """The options as settings. A tiling option asks for tiles, and tiles overlap by a quarter unless told."""
    overlap = arguments.tile // 4 if arguments.tile and arguments.overlap is None else arguments.overlap
    values = {"size": arguments.tile, "overlap": overlap, "scales": arguments.scales and list(arguments.scales)}
    tiling = [f"data.{key}={value}" for key, value in (values | {"turn": arguments.turn}).items() if value is not None]
    given = [*arguments.set, *["data.mode=tile", "data.adapt=false"] * bool(tiling), *tiling]
    return given + [f"data.seed={arguments.seed}"] * (arguments.seed is not None)


def _split(source: "Dataset", share: float, seed: int) -> "Dataset":
    from data_tools.records.splitting import split

    parted = split(source, share, seed)
    train, val = ([scene for scene in parted.scenes if scene.split == name] for name in ("train", "val"))
    if val:
        cut = {scene.name for scene in train} & {scene.name for scene in val}
        held = f"a block of {len(val)}" if cut else len(val)
        objects = sum(len(scene.classes) for scene in val)
        logger.info(
            f"The data have no split, so {held} of the {len(source.scenes)} images, with {objects} objects, "
            f"will be val (seed {seed}); --val-share 0 trains on all"
        )
    else:
        logger.warning("the data have no split, and too little to hold some out; all of it is for training")
    return parted


def _warn_of_untaught(source: "Dataset") -> None:
    from data_tools.dataset import NO_SPLIT, some_of

    taught = {name for scene in source.scenes if scene.split in (NO_SPLIT, "train") for name in scene.classes}
    if taught and (untaught := [name for name, n in source.object_counts().items() if n and name not in taught]):
        logger.warning(f"these classes have no object in train, so they will not be learnt: {some_of(untaught)}")


def _suited(data: "DataSettings", source: "Dataset", sizes: dict[str, list[float]]) -> "DataSettings":
    """The settings, with what they leave to the data."""
    from data_tools.records.sizing import fitting_scale, suited_tiling

    if data.fit:
        scale = fitting_scale(source, data.fit)
        logger.info(f"Scaling every scene by {scale:g}, so that 99% of the objects fit {data.fit} px")
        return data.model_copy(update={"scales": (scale,)})
    if data.adapt and data.mode == "tile" and "image width" in sizes:
        longest = max(sizes["image width"] + sizes["image height"])
        scale, tile, width, length = suited_tiling(source, data.size, longest)
        logger.info(
            f"Most objects are from {width:.0f} px wide to {length:.0f} px long, and images up to {longest:.0f} px, "
            f"so the scale is {scale:g} and tiles have {tile} px; --scales and --tile choose others"
        )
        return data.model_copy(update={"scales": (scale,), "size": tile, "overlap": tile // 4})
    return data
