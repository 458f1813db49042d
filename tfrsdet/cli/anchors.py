"""Cluster the training boxes into anchors, and write an experiment that uses them, with a plot.

examples:
  tfrsdet anchors ~/data/NWPU --out nwpu.yaml
  tfrsdet anchors records --exp dota_paper --count 9 --out mine.yaml
"""

import argparse
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from tfrsdet.cli import arguments as shared

if TYPE_CHECKING:
    from data_tools.boxes import Floats
    from tfrsdet.config.settings import Experiment

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    parser.add_argument("--exp", default="yolov2", help="the experiment to find anchors for (default: yolov2)")
    parser.add_argument("--count", type=shared.bounded(int, 1, 100), default=5, metavar="K", help="default: 5")
    parser.add_argument("--seed", type=shared.bounded(int, 0), default=0, metavar="N", help="default: 0")
    parser.add_argument("--out", type=Path, metavar="FILE", help="the YAML file to write; the plot goes beside it")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.errors import InputError
    from data_tools.files import ledger
    from tfrsdet.config.experiment_files import load_experiment, named_experiments
    from tfrsdet.training.anchors import cluster

    experiment, out = load_experiment(arguments.exp), arguments.out
    if experiment.network.kind == "scan":
        raise InputError(f"{arguments.exp}: the scanning network has no anchors")
    if out and out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out {out}: name a .yaml file")
    sizes = _sizes(arguments, experiment)
    clusters = cluster(sizes, arguments.count, arguments.seed)
    anchors, summary = clusters.anchors.tolist(), f"mean IoU {clusters.mean_iou:.3f} with {len(sizes)} boxes"
    figures = {"anchors": anchors, "mean_iou": clusters.mean_iou, "boxes": len(sizes)}
    print(json.dumps(figures) if arguments.json else f"anchors: {anchors}  # {summary}")
    if out:
        from tfrsdet.evaluation.plots import anchor_figure, to_png

        plot = out.with_suffix(".png")
        ledger.check([out, plot])
        base = arguments.exp if arguments.exp in named_experiments() else str(Path(arguments.exp).absolute())
        network = {"anchors": anchors} | ({"objective": "paper"} if experiment.network.kind == "rotated" else {})
        text = (
            f"# Anchors of {summary}.\nbase: {json.dumps(base, ensure_ascii=False)}\nnetwork: {json.dumps(network)}\n"
        )
        ledger.write(plot, to_png(anchor_figure(sizes, *clusters)))
        ledger.write(out, text.encode())
        logger.info(f"Train with the experiment {out}; the plot is {plot}")


def _sizes(arguments: argparse.Namespace, experiment: "Experiment") -> "Floats":
    from data_tools.records.samples import MANIFEST, read_manifest
    from data_tools.startup import start_tensorflow
    from tfrsdet.api.datasets import read_dataset
    from tfrsdet.training.anchors import source_sizes

    folder = arguments.sources[0]
    if not (folder / MANIFEST).is_file():
        classes = arguments.classes or experiment.data.classes
        return source_sizes(read_dataset(arguments.sources, shared.read_options(arguments), classes), experiment)
    start_tensorflow()
    from tfrsdet.training.data import TrainingData

    return TrainingData(folder, read_manifest(folder), experiment).object_sizes()
