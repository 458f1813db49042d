"""``tfrsdet.anchors``: clusters the training boxes into anchors."""

import json
import logging
import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from annotated_types import Interval

from data_tools.boxes import Floats
from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.records.samples import MANIFEST, read_manifest
from data_tools.startup import start_tensorflow
from tfrsdet.api.arguments import (
    Names,
    NonNegative,
    PathLike,
    Paths,
    Renames,
    checked,
    names_of,
    paths_of,
)
from tfrsdet.api.datasets import read_dataset, read_options
from tfrsdet.config.experiment_files import load_experiment, named_experiments
from tfrsdet.config.settings import Experiment
from tfrsdet.training.anchors import cluster, source_sizes

logger = logging.getLogger(__name__)


class Anchors(NamedTuple):
    """Each anchor's width and height in the network's pixels, and their mean IoU with that many boxes."""

    anchors: list[list[float]]
    mean_iou: float
    boxes: int

    def summary(self) -> str:
        """How well the anchors fit."""
        return f"mean IoU {self.mean_iou:.3f} with {self.boxes} boxes"


@checked
def anchors(
    sources: Paths,
    *,
    exp: PathLike = "yolov2",
    count: Annotated[int, Interval(ge=1, le=100)] = 5,
    seed: NonNegative = 0,
    out: PathLike | None = None,
    format: str | None = None,
    classes: Names | None = None,
    rename: Renames = (),
    ignore: Names = (),
    images: PathLike | None = None,
    labels: str | None = None,
    level: Literal[1, 2, 3] = 1,
    class_field: str | None = None,
    area: PathLike | None = None,
) -> Anchors:
    """Clusters the training boxes into anchors by k-means, with the distance 1 - IoU.

    The keywords from ``format`` on say how to read the labels, as in ``tfrsdet.inspect``.

    Args:
        sources: Labelled data sets, or the records that ``tfrsdet.convert`` wrote.
        exp: The experiment to find anchors for.
        count: The number of anchors.
        seed: The seed of the clustering.
        out: A YAML file to write, with an experiment that uses the anchors. A plot goes beside it.

    Raises:
        InputError: The labels cannot be read, the experiment's network has no anchors, or an option is wrong.
    """
    name = os.fspath(exp)
    experiment = load_experiment(name)
    if experiment.network.per_pixel:
        raise InputError(f"{name}: the scanning network has no anchors")
    if out and Path(out).suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out {out}: name a .yaml file")
    if ((folder := Path(paths_of(sources)[0])) / MANIFEST).is_file():
        sizes = _sizes_in_records(folder, experiment)
    else:
        options = read_options(format, images, labels, level, class_field, area, rename, ignore)
        sizes = source_sizes(read_dataset(sources, options, names_of(classes) or experiment.data.classes), experiment)
    clusters = cluster(sizes, count, seed)
    result = Anchors(clusters.anchors.tolist(), clusters.mean_iou, len(sizes))
    if out:
        from tfrsdet.evaluation.plots import anchor_figure, to_png

        plot = Path(out).with_suffix(".png")
        ledger.check([Path(out), plot])
        ledger.write(plot, to_png(anchor_figure(sizes, *clusters)))
        ledger.write(Path(out), _experiment_text(name, experiment, result).encode())
        logger.info(f"Train with the experiment {out}; the plot is {plot}")
    return result


def _sizes_in_records(folder: Path, experiment: Experiment) -> Floats:
    start_tensorflow()
    from tfrsdet.training.data import TrainingData

    return TrainingData(folder, read_manifest(folder), experiment).object_sizes()


def _experiment_text(name: str, experiment: Experiment, result: Anchors) -> str:
    base = json.dumps(name if name in named_experiments() else str(Path(name).absolute()), ensure_ascii=False)
    network = {"anchors": result.anchors} | ({"objective": "paper"} if experiment.network.kind == "rotated" else {})
    return f"# Anchors of {result.summary()}.\nbase: {base}\nnetwork: {json.dumps(network)}\n"
