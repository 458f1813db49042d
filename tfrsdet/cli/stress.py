"""Score a model under more and more synthetic cloud and haze.

example:
  tfrsdet stress ~/data/HRSC2016 --model ships
"""

import argparse
import dataclasses
import json

import tfrsdet
from tfrsdet.cli import arguments as shared
from tfrsdet.cli.tables import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    shared.add_split(parser)
    parser.add_argument("--model", required=True, help=shared.MODEL_HELP)
    shares = shared.listed(shared.bounded(float, 0, 1))
    parser.add_argument(
        "--cover",
        type=shares,
        default="0,0.25,0.5,0.75,1",
        metavar="A,B",
        help="shares under cloud (default: %(default)s)",
    )
    parser.add_argument(
        "--haze", type=shares, default="0", metavar="A,B", help="shares of the light that haze replaces (default: 0)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    shared.add_search(parser)


def run(arguments: argparse.Namespace) -> None:
    results = shared.call(tfrsdet.stress, arguments)
    rows = [{"cover": cover, "haze": haze, **dataclasses.asdict(scores)} for cover, haze, scores in results]
    if arguments.json:
        print(json.dumps({"rows": rows}))
    else:
        cells = [[row[key] for key in ("cover", "haze", "map_voc07", "map_voc12", "map_50_95")] for row in rows]
        print_table(["cloud %", "haze %", "AP50 VOC07", "AP50 VOC12", "AP50:95"], cells)
