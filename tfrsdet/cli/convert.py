"""Turn labelled images into TFRecords for training.

examples:
  tfrsdet convert ~/data/DOTA --exp dota --out records
  tfrsdet convert labels.gpkg --images scenes --class-field type --bands 3,2,1 --out records
"""

import argparse
import logging
from pathlib import Path

from tfrsdet.cli import arguments as shared

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RECORDS", help="the folder to write")
    parser.add_argument(
        "--exp", help="the experiment whose data settings to use (default: hrsc for HRSC2016, else dota)"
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
    parser.add_argument("--seed", type=shared.bounded(int, 0), metavar="N", help="of those fragments")
    shared.add_workers(parser, "one a core")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.convert import convert, fitting_scale
    from data_tools.framing import Colouring, Framing
    from data_tools.inspection import UNREADABLE, inspect
    from data_tools.sampling import Extras
    from data_tools.workers import core_count
    from tfrsdet.experiment_files import load_experiment

    overrides = [*arguments.set, *_tiling_overrides(arguments)]
    data = load_experiment(arguments.exp or "dota", overrides).data
    source = shared.read_source(arguments, data.classes)
    if not arguments.exp and source.formats == ("hrsc",):
        data = load_experiment("hrsc", overrides).data
    inspect(source)
    source.notes.pop(UNREADABLE, None)  # Converting them fails, and says why.
    for line in source.notes.lines():
        logger.warning(line)
    colouring = Colouring(bands=arguments.bands, stretch=data.stretch)
    framing = Framing(mode=data.mode, size=data.size, overlap=data.overlap, colouring=colouring)
    scales = data.scales
    if data.fit and not arguments.scales:
        scales = (fitting_scale(source, data.fit),)
        logger.info(f"Scaling every scene by {scales[0]:g}, so that 99% of the objects fit {data.fit} px")
    extras, workers = Extras(data.masks, data.turn, data.seed), shared.workers_of(arguments, core_count())
    manifest = convert(source, arguments.out, framing, scales, workers, extras)
    for split in manifest.splits():
        kind = f"tiles of {data.size} px, overlap {data.overlap}" if data.mode == "tile" else "whole images"
        kind = f"turned fragments of {data.size} px" if data.turn and split == "train" else kind
        shards = manifest.shards_of(split)
        logger.info(f"{split}: {sum(s.samples for s in shards)} {kind}, with {sum(s.objects for s in shards)} objects")
    logger.info(f"The records are in {arguments.out}; classes: {', '.join(manifest.classes)}")


def _tiling_overrides(arguments: argparse.Namespace) -> list[str]:
    """The tiling options as settings. Any of them asks for tiles, and tiles overlap by a quarter unless told."""
    overlap = arguments.tile // 4 if arguments.tile and arguments.overlap is None else arguments.overlap
    values = {"size": arguments.tile, "overlap": overlap, "scales": arguments.scales and list(arguments.scales)}
    values |= {"turn": arguments.turn, "seed": arguments.seed}
    given = [f"data.{key}={value}" for key, value in values.items() if value is not None]
    return ["data.mode=tile", *given] if given else []
