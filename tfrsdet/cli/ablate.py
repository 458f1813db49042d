"""Train and score each row of the paper's ablation tables. A rerun goes on where it stopped.

example:
  tfrsdet ablate hrsc_small ~/data/HRSC2016 --data records --out ablation
"""

import argparse
import dataclasses
import json

import tfrsdet
from tfrsdet.cli import arguments as shared
from tfrsdet.cli.tables import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_study(parser)
    shared.add_split(parser)
    parser.add_argument(
        "--seeds", type=shared.bounded(int, 1), default=3, metavar="N", help="runs of the first row (default: 3)"
    )


def run(arguments: argparse.Namespace) -> None:
    from data_tools.startup import ask_for_onednn

    ask_for_onednn()
    rows = shared.call(tfrsdet.ablate, arguments)
    if arguments.json:
        print(json.dumps({name: {**dataclasses.asdict(row.scores), "paper": row.paper} for name, row in rows.items()}))
    else:
        cells = [[name, s.map_voc07, s.map_voc12, s.map_50_95, paper] for name, (s, paper) in rows.items()]
        print_table(["row", "AP50 VOC07", "AP50 VOC12", "AP50:95", "the paper, on six DOTA classes"], cells)
