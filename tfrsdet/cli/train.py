"""Train a model on TFRecords, or resume the run in --out.

examples:
  tfrsdet train dota --data records --out run
  tfrsdet train dota_light --data records --out run --from ships --steps 1000
"""

import argparse
from pathlib import Path

from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", metavar="EXP", help="an experiment's name, or a YAML file")
    parser.add_argument("--data", type=Path, required=True, metavar="RECORDS", help="the folder that convert wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    parser.add_argument("--from", dest="start", metavar="MODEL", help=f"fine-tune {shared.MODEL_HELP}")
    parser.add_argument("--steps", type=shared.bounded(int, 1), metavar="N", help="the length of the schedule")
    shared.add_overrides(parser)


def run(arguments: argparse.Namespace) -> None:
    from data_tools.samples import read_manifest
    from data_tools.startup import start_tensorflow
    from tfrsdet.models.stored import load_model
    from tfrsdet.settings import load_experiment

    steps = [f"train.steps={arguments.steps}"] if arguments.steps else []
    experiment = load_experiment(arguments.experiment, [*arguments.set, *steps])
    manifest = read_manifest(arguments.data)
    start = load_model(arguments.start) if arguments.start else None

    start_tensorflow()  # Last, so that a mistake in the above does not wait for it.
    from tfrsdet.training.loop import train

    train(experiment, arguments.data, manifest, arguments.out, start)
