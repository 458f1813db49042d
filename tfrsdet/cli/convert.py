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
    shared.add_workers(parser, "one a core")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.convert import convert
    from data_tools.framing import Colouring, Framing
    from data_tools.inspection import UNREADABLE, inspect
    from data_tools.workers import core_count
    from tfrsdet.settings import load_experiment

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
    manifest = convert(source, arguments.out, framing, data.scales, shared.workers_of(arguments, core_count()))
    kind = f"tiles of {data.size} px, overlap {data.overlap}" if data.mode == "tile" else "whole images"
    for split in manifest.splits():
        shards = manifest.shards_of(split)
        logger.info(f"{split}: {sum(s.samples for s in shards)} {kind}, with {sum(s.objects for s in shards)} objects")
    logger.info(f"The records are in {arguments.out}; classes: {', '.join(manifest.classes)}")


def _tiling_overrides(arguments: argparse.Namespace) -> list[str]:
    """The tiling options as settings. Any of them asks for tiles, and tiles overlap by a quarter unless told."""
    overlap = arguments.tile // 4 if arguments.tile and arguments.overlap is None else arguments.overlap
    values = {"size": arguments.tile, "overlap": overlap, "scales": arguments.scales and list(arguments.scales)}
    given = [f"data.{key}={value}" for key, value in values.items() if value is not None]
    return ["data.mode=tile", *given] if given else []
