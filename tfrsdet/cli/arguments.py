"""Arguments that several commands share."""

import argparse
import inspect
import math
from collections.abc import Callable
from pathlib import Path

from data_tools.formats import LABEL_FORMATS
from data_tools.limits import LARGEST_TILE

RUNTIMES = ("auto", "tensorflow", "openvino", "openvino-float32")
MODEL_HELP = "a shipped model's name, a run folder, a model file or a SavedModel"
EXPERIMENT_HELP = "an experiment's name, or a YAML file"


def call[Value](function: Callable[..., Value], arguments: argparse.Namespace) -> Value:
    """Calls a command's public function, with each option as the keyword of its name."""
    options = {name: value for name, value in vars(arguments).items() if name not in ("run", "parser", "json")}
    if "settings" in options:
        from tfrsdet.config.experiment_files import parse_overrides

        options["settings"] = parse_overrides(options["settings"])
    # The parser has checked the options already, and checking them again would slow the quickest commands.
    result: Value = inspect.unwrap(function)(**options)
    return result


def bounded[Number: (int, float)](kind: type[Number], least: float, most: float = math.inf) -> Callable[[str], Number]:
    """The argument type of a number in a range."""

    def number(text: str) -> Number:
        if not (least <= kind(text) <= most and math.isfinite(kind(text))):
            limits = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return kind(text)

    return number


def listed[Value](item: Callable[[str], Value]) -> Callable[[str], tuple[Value, ...]]:
    """The argument type of values separated by commas."""

    def comma_separated(text: str) -> tuple[Value, ...]:
        return tuple(item(part.strip()) for part in text.split(","))

    return comma_separated


factor = bounded(float, 0.001, 64)


def renaming(text: str) -> tuple[str, str]:
    """The argument type of ``old=new``."""
    old, _, new = (part.strip() for part in text.partition("="))
    if not (old and new):
        raise argparse.ArgumentTypeError(f"expected old=new, not {text!r}")
    return old, new


def add_source(parser: argparse.ArgumentParser) -> None:
    """Labelled data, and how to read it."""
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="data sets, as downloaded or exported")
    group = parser.add_argument_group("reading labels")
    group.add_argument("--format", choices=LABEL_FORMATS, help="the labels' format (default: recognised)")
    group.add_argument("--classes", type=listed(str), metavar="A,B", help="keep only these classes")
    group.add_argument(
        "--rename",
        type=listed(renaming),
        action="extend",
        default=[],
        metavar="OLD=NEW,...",
        help="rename or merge classes",
    )
    group.add_argument(
        "--ignore",
        type=listed(str),
        action="extend",
        default=[],
        metavar="A,B",
        help="take these classes as neither objects nor background",
    )
    group.add_argument("--images", type=Path, metavar="FOLDER", help="where the images are, if not with the labels")
    group.add_argument("--labels", metavar="VERSION", help="DOTA: 1.0, 1.5 or 2.0 (default: the oldest present)")
    group.add_argument(
        "--level", type=int, choices=(1, 2, 3), default=1, help="HRSC2016: 1 ship, 2 categories, 3 types"
    )
    group.add_argument("--class-field", metavar="FIELD", help="map layers: the attribute that holds the class")
    group.add_argument("--area", type=Path, metavar="LAYER", help="map layers: polygons around the labelled ground")


def add_split(parser: argparse.ArgumentParser) -> None:
    """The scenes to score."""
    parser.add_argument("--split", help="train, val, trainval or test (default: val, or the only split)")


def add_tiling(group: argparse._ActionsContainer) -> None:
    """Tiles and bands."""
    group.add_argument(
        "--tile", type=bounded(int, 64, LARGEST_TILE), metavar="N", help="cut scenes into tiles of N pixels a side"
    )
    group.add_argument("--overlap", type=bounded(int, 0), metavar="N", help="pixels shared by neighbouring tiles")
    group.add_argument("--bands", type=listed(bounded(int, 1)), metavar="R,G,B", help="bands to use, counted from 1")


def add_search(parser: argparse.ArgumentParser) -> None:
    """How a model looks at scenes."""
    group = parser.add_argument_group("searching scenes (default: as the model was trained)")
    add_tiling(group)
    group.add_argument("--scale", type=factor, metavar="F", help="scale scenes by F, then tile them")
    group.add_argument("--flips", action="store_true", help="also look at the three mirror images")
    group.add_argument("--zooms", type=listed(factor), metavar="F,G", help="look at these multiples of the scale")
    group.add_argument(
        "--step", type=int, choices=(1, 2, 4), default=1, help="the scanning network's step in pixels (default: 1)"
    )
    group.add_argument(
        "--runtime",
        choices=RUNTIMES,
        default="auto",
        help="what runs the network (default: TensorFlow on a GPU, else OpenVINO)",
    )


def add_workers(parser: argparse.ArgumentParser, default: str) -> None:
    """Where scenes are processed."""
    group = parser.add_argument_group("many scenes")
    group.add_argument("--workers", type=bounded(int, 1), metavar="N", help=f"local processes (default: {default})")
    group.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see the same files")


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Changes to an experiment."""
    parser.add_argument(
        "--set",
        dest="settings",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change settings, as in train.batch=8",
    )


def add_training(parser: argparse.ArgumentParser, out: str, out_help: str) -> None:
    """An experiment's records, and where the outcome goes."""
    parser.add_argument("--data", type=Path, required=True, metavar="RECORDS", help="the folder that convert wrote")
    parser.add_argument("--out", type=Path, required=True, metavar=out, help=out_help)
    parser.add_argument("--from", dest="start", metavar="MODEL", help=f"fine-tune {MODEL_HELP}")
    parser.add_argument(
        "--steps",
        type=bounded(int, 1),
        metavar="N",
        help="the length of the schedule (default: as EXP states, or to suit the data)",
    )
    add_overrides(parser)


def add_study(parser: argparse.ArgumentParser) -> None:
    """Many runs of one experiment, and the labelled scenes that they are scored on."""
    parser.add_argument("experiment", metavar="EXP", help=EXPERIMENT_HELP)
    add_training(parser, "FOLDER", "the folder that gets a run for each network")
    add_source(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--workers", type=bounded(int, 1), metavar="N", help="runs at a time (default: one a GPU, or else 1)"
    )
