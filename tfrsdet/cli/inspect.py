"""Report a data set's images, classes, sizes and anything suspect.

example:
  tfrsdet inspect ~/data/DOTA
"""

import argparse
import dataclasses
import json

import tfrsdet
from data_tools.errors import InputError, raise_all
from tfrsdet.cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every suspect place")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.dataset import note_lines
    from data_tools.inspection import UNREADABLE

    report = shared.call(tfrsdet.inspect, arguments)
    if arguments.json:
        print(json.dumps(dataclasses.asdict(report)))
    else:
        print(f"{report.images} images: " + ", ".join(f"{count} {split}" for split, count in report.splits.items()))
        print(
            f"{sum(report.objects.values())} objects, {report.difficult} of them difficult; "
            f"up to {report.most_objects_in_an_image} in an image"
        )
        for name, count in report.objects.items():
            print(f"  {count:>8}  {name}")
        if report.ignored:
            print(f"{report.ignored} ignored regions, which are neither objects nor background")
        for name, (least, median, greatest) in report.sizes.items():
            print(f"{name}: {least:g} to {greatest:g} px, median {median:g}")
        print("\n  ".join(["Suspect:", *note_lines(report.suspect)]) if report.suspect else "Nothing suspect.")
    unreadable = report.suspect.get(UNREADABLE, [])
    raise_all([InputError(message) for message in unreadable], "Mend or remove that before converting.")
