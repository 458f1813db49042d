"""Find objects in images or whole satellite scenes.

examples:
  tfrsdet predict airport.jpg --out found
  tfrsdet predict harbour.tif --model ships --out found
  tfrsdet predict scenes/ --model run --bands 3,2,1 --format gpkg,csv --out found
"""

import argparse
from pathlib import Path

import tfrsdet
from tfrsdet.cli import arguments as shared

FORMATS = ("json", "geojson", "gpkg", "csv", "yolo", "dota", "dota-task2", "picture", "png", "geotiff")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE_FOLDER_OR_URL")
    parser.add_argument("--model", default="aerial", help=f"{shared.MODEL_HELP} (default: aerial)")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="where to write the results")
    parser.add_argument(
        "--format",
        type=shared.listed(_format),
        action="extend",
        metavar="A,B",
        help=f"from {', '.join(FORMATS)} (default: json, picture, and geojson for a georeferenced scene)",
    )
    parser.add_argument(
        "--min-score",
        type=shared.bounded(float, 0, 1),
        metavar="S",
        help="the lowest score to keep (default: the model's threshold, but 0.01 for dota)",
    )
    shared.add_search(parser)
    shared.add_workers(parser, "one a GPU, or else 1, which uses every core")


def run(arguments: argparse.Namespace) -> None:
    shared.call(tfrsdet.predict, arguments)


def _format(name: str) -> str:
    if name not in FORMATS:
        raise argparse.ArgumentTypeError(f"unknown format {name!r}; choose from {', '.join(FORMATS)}")
    return name
