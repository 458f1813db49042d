"""Train and score each row of the paper's ablation tables. A rerun goes on where it stopped.

example:
  tfrsdet ablate hrsc_small ~/data/HRSC2016 --data records --out ablation
"""

import argparse
import dataclasses
import json

from tfrsdet.cli import arguments as shared
from tfrsdet.cli.tables import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_study(parser)
    shared.add_split(parser)
    parser.add_argument(
        "--seeds", type=shared.bounded(int, 1), default=3, metavar="N", help="runs of the first row (default: 3)"
    )


def run(arguments: argparse.Namespace) -> None:
    from data_tools.records.samples import read_manifest
    from tfrsdet.studies.ablation import ablate

    job, source = shared.job_of(arguments), shared.read_split(arguments, read_manifest(arguments.data))
    classes = job.experiment().data.classes
    source = source.restricted_to(classes) if classes else source
    rows = ablate(job, source, arguments.seeds, shared.study_workers(arguments))
    if arguments.json:
        print(json.dumps({row.name: {**dataclasses.asdict(scores), "paper": row.published} for row, scores in rows}))
    else:
        cells = [[row.name, s.map_voc07, s.map_voc12, s.map_50_95, row.published] for row, s in rows]
        print_table(["row", "AP50 VOC07", "AP50 VOC12", "AP50:95", "the paper, on six DOTA classes"], cells)
