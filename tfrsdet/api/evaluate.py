"""``tfrsdet.evaluate``: scores a model, or anyone's detections, against labels."""

import dataclasses
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tfrsdet
from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.formats.sources import relabelled
from tfrsdet.api.arguments import (
    Count,
    Factor,
    Names,
    NonNegative,
    PathLike,
    Paths,
    Renames,
    TileSize,
    checked,
    names_of,
    paths_of,
)
from tfrsdet.api.datasets import read_dataset, read_options, scenes_to_score
from tfrsdet.config.own_parts import Parts
from tfrsdet.evaluation.mistakes import Mistakes, find_mistakes, pixel_rates
from tfrsdet.evaluation.renaming import renamed_thresholds
from tfrsdet.evaluation.results import Results
from tfrsdet.evaluation.scores import Scores

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """The fields of ``tfrsdet evaluate --json``. Every score is from 0 to 1.

    Attributes:
        images: The number of images that were scored.
        map_voc07: The mean over the classes of the 11-point AP at IoU 0.5, which DOTA's devkit reports.
        map_voc12: The mean of the area under the precision-recall curve at IoU 0.5.
        map_50_95: That area, averaged over the IoUs from 0.5 to 0.95.
        per_class: Each class's figures by name, such as ``ap_voc12`` and ``objects``.
        best_f1: The best F1 that one threshold gives, which is ``best_threshold``.
        upright: Whether the horizontal boxes around labels and detections were scored.
        images_trained_on: How many of the images look like ones that the model was trained on.
        pixels: For the scanning network, each class's rates over pixels.
        threshold: The default threshold at which mistakes were counted, if they were.
    """

    images: int
    map_voc07: float
    map_voc12: float
    map_50_95: float
    per_class: dict[str, dict[str, Any]]
    best_f1: float
    best_threshold: float | None
    upright: bool
    images_trained_on: int
    pixels: dict[str, dict[str, float]] | None = None
    threshold: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        fields = dataclasses.asdict(self)
        return {name: value for name, value in fields.items() if value is not None or name == "best_threshold"}


@checked
def evaluate(
    sources: Paths,
    *,
    model: "PathLike | tfrsdet.Detector | None" = None,
    parts: Parts | None = None,
    detections: PathLike | None = None,
    split: str | None = None,
    report: PathLike | None = None,
    upright: bool = False,
    runtime: "tfrsdet.RuntimeName" = "auto",
    tile: TileSize | None = None,
    overlap: NonNegative | None = None,
    scale: Factor | None = None,
    bands: tuple[Count, ...] | None = None,
    flips: bool = False,
    zooms: tuple[Factor, ...] | None = None,
    step: Literal[1, 2, 4] = 1,
    format: str | None = None,
    classes: Names | None = None,
    rename: Renames = (),
    ignore: Names = (),
    images: PathLike | None = None,
    labels: str | None = None,
    level: Literal[1, 2, 3] = 1,
    class_field: str | None = None,
    area: PathLike | None = None,
) -> Evaluation:
    """Scores a model, or anyone's detections, as DOTA's devkit does.

    The keywords from ``runtime`` to ``step`` say how the model searches, as in ``tfrsdet.predict``. Those from
    ``format`` on say how to read the labels, as in ``tfrsdet.inspect``.

    Args:
        sources: One labelled data set or several.
        model: A shipped model's name, a run, a model file, a SavedModel, or a detector, which keeps its own runtime.
        parts: The classes of your own backbone, fusion or attention, if the model was trained with any.
        detections: Instead of a model, a file or folder of results: DOTA's Task 1 files, our JSON, map layers, or
            YOLO's or COCO's results. ``rename`` and ``ignore`` apply to these, or to the model's classes, too.
        split: ``train``, ``val``, ``trainval`` or ``test``. The default is ``val``, or the only split. Of data that
            ``convert`` had to split, it is the part that was held out of the model's training.
        report: An HTML file to write, with curves and mistakes.
        upright: Score the horizontal boxes around labels and detections, as in DOTA's Task 2.

    Raises:
        InputError: The labels, images, model or detections cannot be used, or an option is wrong.
    """
    subject = model or detections
    if subject is None or (model and detections):
        raise InputError("give either model or detections")
    if report:
        ledger.check([Path(report)])
    detector = tfrsdet.load(model, runtime, parts) if isinstance(model, str | os.PathLike) else model
    options = read_options(format, images, labels, level, class_field, area, rename, ignore)
    # The names of classes are checked and changed below, once the detections' classes are known too.
    dataset = read_dataset(sources, dataclasses.replace(options, rename=(), ignore=()), None)
    dataset = scenes_to_score(dataset, options, split, detector.info if detector else None)
    if detector:
        from tfrsdet.evaluation.from_model import model_results
        from tfrsdet.inference.scaling import PredictOptions

        search = PredictOptions.of(
            tile=tile, overlap=overlap, scale=scale, bands=bands, flips=flips, zooms=zooms, step=step
        )
        dataset = relabelled(dataset, options, names_of(classes), detector.classes)
        results = model_results(dataset, detector, search)
    else:
        from data_tools.results.readers.formats import read_detections
        from tfrsdet.evaluation.from_files import file_results

        read = read_detections(path := Path(detections or ""), dataset.scenes)
        dataset = relabelled(dataset, options, names_of(classes), read.classes)
        results = file_results(dataset, path, read, options.ignore, upright)
    results = results.made_upright() if upright else results
    scores = results.scores()
    if not (detector or report):
        return _evaluation(results, scores)

    threshold = detector.info.min_score if detector else scores.best_threshold or 0
    own_thresholds = renamed_thresholds(detector.info.thresholds, dataset.renaming) if detector else None
    mistakes = find_mistakes(results, own_thresholds or threshold)
    if report:
        from data_tools.raster.input_spec import BandSelection
        from tfrsdet.evaluation.report import render_report

        selection = (detector.info.framing.colouring if detector else BandSelection()).with_bands(bands)
        name = Path(subject).absolute().name if isinstance(subject, str | os.PathLike) else "The detector"
        title = f"{name} on {', '.join(Path(source).absolute().name for source in paths_of(sources))}"
        ledger.write(Path(report), render_report(title, results, scores, mistakes, selection).encode())
        logger.info(f"The report is in {report}")
    return _evaluation(results, scores, mistakes, threshold)


def _evaluation(
    results: Results, scores: Scores, mistakes: Mistakes | None = None, threshold: float | None = None
) -> Evaluation:
    figures = dataclasses.asdict(scores)
    if mistakes:
        counts = dict(zip(mistakes.classes, mistakes.confusion.sum(0).tolist(), strict=False))
        causes = mistakes.causes()
        for name, rates in mistakes.rates().items():
            at_threshold = {"threshold": mistakes.thresholds[name], "count": counts[name], **rates._asdict()}
            figures["per_class"][name] |= {**at_threshold, "right_headings": mistakes.headings.get(name)}
            figures["per_class"][name]["misses"] = causes[name]
    pixels = None if results.pixels is None else pixel_rates(results.pixels, tuple(results.classes))
    return Evaluation(
        **figures, upright=results.upright, images_trained_on=results.seen, pixels=pixels, threshold=threshold
    )
