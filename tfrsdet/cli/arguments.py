"""Arguments that several commands share."""

import argparse
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from data_tools.formats import LABEL_FORMATS
from data_tools.limits import LARGEST_TILE

if TYPE_CHECKING:
    from data_tools.dataset import Dataset
    from data_tools.parallel import Workers
    from data_tools.records.samples import Manifest
    from tfrsdet.inference.scaling import PredictOptions
    from tfrsdet.model_file import ModelInfo
    from tfrsdet.training.job import TrainingJob

Value = TypeVar("Value")
Number = TypeVar("Number", int, float)

RUNTIMES = ("auto", "tensorflow", "openvino", "openvino-float32")
MODEL_HELP = "a shipped model's name, a run folder, a model file or a SavedModel"
EXPERIMENT_HELP = "an experiment's name, or a YAML file"

logger = logging.getLogger(__name__)


def bounded(kind: type[Number], least: float, most: float = math.inf) -> Callable[[str], Number]:
    """The argument type of a number in a range."""

    def number(text: str) -> Number:
        if not (least <= kind(text) <= most and math.isfinite(kind(text))):
            limits = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return kind(text)

    return number


def listed(item: Callable[[str], Value]) -> Callable[[str], tuple[Value, ...]]:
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


def read_source(arguments: argparse.Namespace, default_classes: Sequence[str] | None = None) -> "Dataset":
    """Reads what ``add_source`` asked for, and says how it was read."""
    from data_tools.formats.folder import ReadOptions
    from data_tools.formats.sources import read_sources

    options = ReadOptions(**{name: getattr(arguments, name) for name in ReadOptions.__dataclass_fields__})
    source = read_sources(arguments.sources, options, arguments.classes or default_classes)
    logger.info(f"Read {source.description}")
    return source


def add_split(parser: argparse.ArgumentParser) -> None:
    """The scenes to score."""
    parser.add_argument("--split", help="train, val, trainval or test (default: val, or the only split)")


def read_split(arguments: argparse.Namespace, training: "ModelInfo | Manifest | None") -> "Dataset":
    """Reads what ``add_source`` and ``add_split`` asked for, and warns of what is suspect."""
    from data_tools.dataset import MISSING_IMAGES
    from data_tools.errors import InputError
    from data_tools.formats.sources import ONLY_PREDICTIONS

    source = read_source(arguments)
    if source.notes.get(ONLY_PREDICTIONS) and not arguments.format:
        raise InputError(
            f"{source.notes[ONLY_PREDICTIONS][0]}: has no labels but predictions that nobody has edited; "
            "to score against them all the same, name their format with --format"
        )
    source = held_out_of(source, training if arguments.split in (None, "val") else None).in_split(arguments.split)
    if not any(scene.image for scene in source.scenes):
        source.notes.pop(MISSING_IMAGES, None)  # A bare folder of labels.
    for line in source.notes.lines():
        logger.warning(line)
    return source


def held_out_of(source: "Dataset", training: "ModelInfo | Manifest | None") -> "Dataset":
    """If ``convert`` split this source for that model or those records, what it held out; otherwise all of it."""
    if training and training.our_split:
        from data_tools.records.held_out import held_out_part

        if part := held_out_part(source, training.our_split, training.framing.colouring):
            logger.info(
                f"Scoring what was held out of training, in {len(part.scenes)} of the {len(source.scenes)} images"
            )
            return part
    return source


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


def search_of(arguments: argparse.Namespace) -> "PredictOptions":
    """What ``add_search`` asked for."""
    from tfrsdet.inference.scaling import PredictOptions

    return PredictOptions(**{name: getattr(arguments, name) for name in PredictOptions.model_fields})


def add_workers(parser: argparse.ArgumentParser, default: str) -> None:
    """Where scenes are processed."""
    group = parser.add_argument_group("many scenes")
    group.add_argument("--workers", type=bounded(int, 1), metavar="N", help=f"local processes (default: {default})")
    group.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see the same files")


def workers_of(arguments: argparse.Namespace, default: int, gpus: Sequence[str] = ()) -> "Workers":
    """What ``add_workers`` asked for."""
    from data_tools.parallel import Workers

    return Workers(arguments.workers or default, arguments.scheduler, tuple(gpus))


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Changes to an experiment."""
    parser.add_argument(
        "--set",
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


def job_of(arguments: argparse.Namespace) -> "TrainingJob":
    """What ``add_training`` asked for."""
    from tfrsdet.training.job import TrainingJob

    steps = [f"train.steps={arguments.steps}"] if arguments.steps else []
    return TrainingJob(arguments.experiment, (*arguments.set, *steps), arguments.data, arguments.out, arguments.start)


def add_study(parser: argparse.ArgumentParser) -> None:
    """Many runs of one experiment, and the labelled scenes that they are scored on."""
    parser.add_argument("experiment", metavar="EXP", help=EXPERIMENT_HELP)
    add_training(parser, "FOLDER", "the folder that gets a run for each network")
    add_source(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--workers", type=bounded(int, 1), metavar="N", help="runs at a time (default: one a GPU, or else 1)"
    )


def study_workers(arguments: argparse.Namespace) -> "Workers":
    """What ``add_study`` asked for."""
    from data_tools.gpus import usable_gpus
    from data_tools.parallel import Workers

    gpus = tuple(usable_gpus())
    return Workers(arguments.workers or len(gpus) or 1, None, gpus)
