"""Find objects in images or whole satellite scenes.

examples:
  tfrsdet predict airport.jpg --out found
  tfrsdet predict harbour.tif --model ships --out found
  tfrsdet predict scenes/ --model run --bands 3,2,1 --format gpkg,csv --out found
  tfrsdet predict scenes/ --classes ship --area ports.gpkg --count-by ports.gpkg --out ships.gpkg
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import tfrsdet
from tfrsdet.cli import arguments as shared
from tfrsdet.cli.tables import print_table

FORMATS = ("json", "geojson", "gpkg", "csv", "yolo", "dota", "dota-task2", "picture", "png", "geotiff")
# Of the counts by zone. The file has them all.
MOST_ROWS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE_FOLDER_OR_URL")
    parser.add_argument("--model", default="aerial", help=f"{shared.MODEL_HELP} (default: aerial)")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FOLDER_OR_FILE",
        help="a folder, which gets files for each scene; or one .gpkg, .geojson or .csv file for them all",
    )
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
    group = parser.add_argument_group("what is wanted (POLYGONS is a GeoPackage, Shapefile or GeoJSON file in any CRS)")
    group.add_argument(
        "--classes", type=shared.listed(str), action="extend", metavar="A,B", help="keep only these classes"
    )
    group.add_argument("--area", type=Path, metavar="POLYGONS", help="search only this ground")
    group.add_argument("--count-by", type=Path, metavar="POLYGONS", help="count the objects by zone, scene and class")
    group.add_argument(
        "--mosaic", action="store_true", help="the scenes are one ground: give each object once and whole"
    )
    shared.add_search(parser)
    shared.add_workers(parser, "one a GPU, or else 1, which uses every core")


def run(arguments: argparse.Namespace) -> None:
    rows: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    totals = Counter[str]()
    for zone, scene, name, objects in shared.call(tfrsdet.predict, arguments).zone_counts:
        # A mosaic's scenes add up to one answer for each zone.
        rows[(zone,) if arguments.mosaic else (zone, scene)][name] += objects
        totals[name] += objects
    if rows:
        names = [name for name, total in totals.most_common() if total or arguments.classes]
        lines: list[list[str | int]] = [
            [*place, *(row[name] for name in names), row.total()] for place, row in rows.items()
        ]
        print_table(["zone", *["scene"] * (not arguments.mosaic), *names, "all"], lines[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        print(f"and {len(rows) - MOST_ROWS} more rows")


def _format(name: str) -> str:
    if name not in FORMATS:
        raise argparse.ArgumentTypeError(f"unknown format {name!r}; choose from {', '.join(FORMATS)}")
    return name
