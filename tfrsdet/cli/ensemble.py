"""Train a network for each class and batch size, and save the best for each class as one mixed model.

example:
  tfrsdet ensemble yolov2_light ~/data/NWPU --data records --out mixed
"""

import argparse
import json
from statistics import mean

import tfrsdet
from tfrsdet.cli import arguments as shared
from tfrsdet.cli.tables import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_study(parser)
    sizes = shared.listed(shared.bounded(int, 1))
    parser.add_argument("--batches", type=sizes, default=(28, 56, 112), metavar="A,B", help="default: 28,56,112")
    parser.add_argument("--beside", nargs="+", default=[], metavar="MODEL", help="other models to put in the table")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.startup import ask_for_onednn

    ask_for_onednn()
    outcome = shared.call(tfrsdet.ensemble, arguments)
    if arguments.json:
        lines = [
            line._asdict() | {"rates": {name: rates._asdict() for name, rates in line.rates.items()}}
            for line in outcome.lines
        ]
        print(json.dumps(outcome._asdict() | {"lines": lines}))
        return
    header = [*(f"AP50 {name}" for name in outcome.chosen), "mean", "found", "completeness", "accuracy"]
    rows = [
        [
            line.name,
            *map(line.ap.get, outcome.chosen),
            mean(line.ap.values()),
            *map(mean, zip(*line.rates.values(), strict=True)),
            line.training_seconds and round(line.training_seconds),
            round(1000 * line.scene_seconds),
        ]
        for line in outcome.lines
    ]
    print_table([f"on {len(outcome.reporting)} other images", *header, "training s", "ms an image"], rows)
