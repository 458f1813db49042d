"""Score a model, or anyone's Task 1 files, as DOTA's devkit does.

examples:
  tfrsdet evaluate ~/data/HRSC2016 --split test --model ships --report report.html
  tfrsdet evaluate ~/data/DOTA --detections results --json
"""

import argparse
import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

from tfrsdet.cli import arguments as shared
from tfrsdet.cli.tables import print_table

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    shared.add_split(parser)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--model", help=shared.MODEL_HELP)
    subject.add_argument("--detections", type=Path, metavar="FOLDER", help="a folder of Task1_<class>.txt files")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML page with curves and mistakes")
    parser.add_argument("--upright", action="store_true", help="score the upright boxes around labels and detections")
    shared.add_search(parser)


def run(arguments: argparse.Namespace) -> None:
    import tfrsdet
    from data_tools.files import ledger
    from tfrsdet.evaluation.from_files import file_results
    from tfrsdet.evaluation.mistakes import find_mistakes, pixel_rates

    if arguments.report:
        ledger.check([arguments.report])
    detector = tfrsdet.load(arguments.model, arguments.runtime) if arguments.model else None
    source = shared.read_split(arguments, detector.info if detector else None)
    if detector:
        from tfrsdet.evaluation.from_model import model_results

        results = model_results(source, detector, shared.search_of(arguments))
    else:
        results = file_results(source, arguments.detections)
    results = results.made_upright() if arguments.upright else results
    scores = results.scores()
    figures = {**dataclasses.asdict(scores), "upright": results.upright, "images_trained_on": results.seen}
    if results.pixels is not None:
        figures["pixels"] = pixel_rates(results.pixels, tuple(results.classes))
    if detector or arguments.report:
        figures["threshold"] = detector.info.min_score if detector else scores.best_threshold or 0
        mistakes = find_mistakes(results, detector.info.thresholds if detector else figures["threshold"])
        counts = dict(zip(mistakes.classes, mistakes.confusion.sum(0).tolist(), strict=False))
        for name, rates in mistakes.rates().items():
            at_threshold = {"threshold": mistakes.thresholds[name], "count": counts[name], **rates._asdict()}
            figures["per_class"][name] |= {**at_threshold, "right_headings": mistakes.headings.get(name)}
    if arguments.json:
        print(json.dumps(figures))
    else:
        _print(figures)
    if arguments.report:
        from data_tools.raster.input_spec import BandSelection
        from tfrsdet.evaluation.report import render_report

        colouring = (detector.info.framing.colouring if detector else BandSelection()).with_bands(arguments.bands)
        subject = Path(arguments.model or arguments.detections).absolute().name
        title = f"{subject} on {', '.join(path.absolute().name for path in arguments.sources)}"
        ledger.write(arguments.report, render_report(title, results, scores, mistakes, colouring).encode())
        logger.info(f"The report is in {arguments.report}")


def _print(figures: dict[str, Any]) -> None:
    columns = ("ap_voc07", "ap_voc12", "ap_50_95")
    rows = [[name, each["objects"], *map(each.get, columns)] for name, each in figures["per_class"].items()]
    mean = f"mean, {figures['images']} images" + ", upright boxes" * figures["upright"]
    rows.append([mean, sum(row[1] for row in rows), *(figures[f"m{column}"] for column in columns)])
    header = ["class", "objects", "AP50 VOC07", "AP50 VOC12", "AP50:95"]
    headings = [each.get("right_headings") for each in figures["per_class"].values()]
    if any(share is not None for share in headings):
        header.append("right heading")
        rows = [[*row, share] for row, share in zip(rows, [*headings, None], strict=True)]
    print_table(header, rows, 2)
    if "pixels" in figures:
        print()
        rows = [[name, *rates.values()] for name, rates in figures["pixels"].items()]
        print_table(["pixels", "completeness", "balanced accuracy"], rows, 2)
