"""Train a model on TFRecords, or resume the run in --out.

examples:
  tfrsdet train dota --data records --out run
  tfrsdet train dota_light --data records --out run --from aerial --steps 1000
"""

import argparse

from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_training(parser, "RUN", "the run's folder")


def run(arguments: argparse.Namespace) -> None:
    shared.job_of(arguments).run()
