"""Merge anyone's per-tile Task 1 files into whole scenes.

example:
  tfrsdet merge tile-results --out results    (rows are named like P0003__1.0__450___900)
"""

import argparse
from pathlib import Path

import tfrsdet
from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tiles", type=Path, metavar="TILE_RESULTS", help="a folder of Task1_<class>.txt files")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="where to write the merged files")
    parser.add_argument(
        "--iou", type=shared.bounded(float, 0, 1), default=0.1, help="of NMS (default: the devkit's %(default)s)"
    )
    parser.add_argument("--plain", action="store_true", help="as the devkit: do not mend boxes that tiles cut")
    parser.add_argument("--task2", action="store_true", help="also write Task 2's upright boxes")


def run(arguments: argparse.Namespace) -> None:
    shared.call(tfrsdet.merge, arguments)
