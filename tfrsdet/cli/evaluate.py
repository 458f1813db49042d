"""Score a model, or anyone's detections, as DOTA's devkit does.

examples:
  tfrsdet evaluate ~/data/HRSC2016 --split test --model ships --report report.html
  tfrsdet evaluate ~/data/DOTA --detections results --json
  tfrsdet evaluate my-data --detections all.gpkg --rename small-vehicle=vehicle,large-vehicle=vehicle
"""

import argparse
import json
from pathlib import Path
from typing import Any

import tfrsdet
from tfrsdet.cli import arguments as shared
from tfrsdet.cli.tables import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    shared.add_split(parser)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--model", help=shared.MODEL_HELP)
    subject.add_argument(
        "--detections",
        type=Path,
        metavar="PATH",
        help="results: Task 1 files, our JSON, map layers, or YOLO's or COCO's",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML page with curves and mistakes")
    parser.add_argument("--upright", action="store_true", help="score the upright boxes around labels and detections")
    shared.add_search(parser)


def run(arguments: argparse.Namespace) -> None:
    figures = shared.call(tfrsdet.evaluate, arguments).to_dict()
    if arguments.json:
        print(json.dumps(figures))
    else:
        _print(figures)


def _print(figures: dict[str, Any]) -> None:
    columns = ("ap_voc07", "ap_voc12", "ap_50_95")
    rows = [[name, each["objects"], *map(each.get, columns)] for name, each in figures["per_class"].items()]
    mean = f"mean, {figures['images']} images" + ", upright boxes" * figures["upright"]
    rows.append([mean, sum(row[1] for row in rows), *(figures[f"m{column}"] for column in columns)])
    header = ["class", "objects", "AP50 VOC07", "AP50 VOC12", "AP50:95"]
    headings = [each.get("right_headings") for each in figures["per_class"].values()]
    if any(share is not None for share in headings):
        header.append("right heading")
        rows = [[*row, share] for row, share in zip(rows, [*headings, None], strict=True)]
    print_table(header, rows, 2)
    if "pixels" in figures:
        print()
        rows = [[name, *rates.values()] for name, rates in figures["pixels"].items()]
        print_table(["pixels", "completeness", "balanced accuracy"], rows, 2)
