"""Cluster the training boxes into anchors, and write an experiment that uses them, with a plot.

examples:
  tfrsdet anchors ~/data/NWPU --out nwpu.yaml
  tfrsdet anchors records --exp dota_paper --count 9 --out mine.yaml
"""

import argparse
import json
from pathlib import Path

import tfrsdet
from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    parser.add_argument("--exp", default="yolov2", help="the experiment to find anchors for (default: yolov2)")
    parser.add_argument("--count", type=shared.bounded(int, 1, 100), default=5, metavar="K", help="default: 5")
    parser.add_argument("--seed", type=shared.bounded(int, 0), default=0, metavar="N", help="default: 0")
    parser.add_argument("--out", type=Path, metavar="FILE", help="the YAML file to write; the plot goes beside it")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    result = shared.call(tfrsdet.anchors, arguments)
    print(json.dumps(result._asdict()) if arguments.json else f"anchors: {result.anchors}  # {result.summary()}")
