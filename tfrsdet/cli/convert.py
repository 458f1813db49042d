"""Turn labelled images into TFRecords for training.

examples:
  tfrsdet convert my-data --out records
  tfrsdet convert ~/data/DOTA --exp dota --out records
  tfrsdet convert labels.gpkg --images scenes --class-field type --bands 3,2,1 --out records
"""

import argparse
from pathlib import Path

import tfrsdet
from tfrsdet.cli import arguments as shared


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
    shared.call(tfrsdet.convert, arguments)
