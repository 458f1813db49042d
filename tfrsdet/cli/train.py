"""Train a model on TFRecords, or resume the run in --out.

examples:
  tfrsdet train --data records --out run --from aerial
  tfrsdet train dota --data records --out run
"""

import argparse

import tfrsdet
from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "experiment", nargs="?", default="auto", metavar="EXP", help=f"{shared.EXPERIMENT_HELP} (default: auto)"
    )
    shared.add_training(parser, "RUN", "the run's folder")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.startup import ask_for_onednn

    ask_for_onednn()
    shared.call(tfrsdet.train, arguments)
