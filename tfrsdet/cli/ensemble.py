"""Train a network for each class and batch size, and save the best for each class as one mixed model.

example:
  tfrsdet ensemble yolov2_light ~/data/NWPU --data records --out mixed
"""

import argparse
import json
import logging
from statistics import mean

from tfrsdet.cli import arguments as shared
from tfrsdet.cli.tables import print_table

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_study(parser)
    sizes = shared.listed(shared.bounded(int, 1))
    parser.add_argument("--batches", type=sizes, default="28,56,112", metavar="A,B", help="default: %(default)s")
    parser.add_argument("--beside", nargs="+", default=[], metavar="MODEL", help="other models to put in the table")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.records.samples import read_manifest
    from tfrsdet.api.datasets import held_out_of, read_dataset
    from tfrsdet.api.train import job_of
    from tfrsdet.model_file import load_model
    from tfrsdet.studies.ensemble import compare
    from tfrsdet.studies.trials import study_workers

    settings = shared.settings_of(arguments) | ({"data.classes": arguments.classes} if arguments.classes else {})
    job = job_of(arguments.experiment, arguments.data, arguments.out, arguments.start, arguments.steps, settings)
    beside, batches = {name: load_model(name) for name in arguments.beside}, sorted(set(arguments.batches))
    dataset = read_dataset(arguments.sources, shared.read_options(arguments), arguments.classes)
    dataset = held_out_of(dataset, read_manifest(arguments.data))
    outcome = compare(job, dataset, batches, study_workers(arguments.workers), beside)
    choices = ", ".join(f"{name} {size}" for name, size in outcome.chosen.items())
    logger.info(
        f"\nThe mixed model is in {arguments.out}. Batch sizes, chosen on {len(outcome.choosing)} images: {choices}"
    )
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
