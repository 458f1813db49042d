"""Score a model, or anyone's Task 1 files, as DOTA's devkit does.

examples:
  tfrsdet evaluate ~/data/HRSC2016 --split test --model ships
  tfrsdet evaluate ~/data/DOTA --detections results --json
"""

import argparse
import dataclasses
import json
import logging
from pathlib import Path

from tfrsdet.cli import arguments as shared

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_source(parser)
    parser.add_argument("--split", help="train, val, trainval or test (default: val, or the only split)")
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--model", help=shared.MODEL_HELP)
    subject.add_argument("--detections", type=Path, metavar="FOLDER", help="a folder of Task1_<class>.txt files")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    shared.add_search(parser)


def run(arguments: argparse.Namespace) -> None:
    import tfrsdet
    from data_tools.scenes import MISSING_IMAGES
    from tfrsdet.evaluation.evaluate import evaluate_files, evaluate_model

    source = shared.read_source(arguments).in_split(arguments.split)
    if not any(scene.image for scene in source.scenes):
        source.notes.pop(MISSING_IMAGES, None)  # A bare folder of labels.
    for line in source.notes.lines():
        logger.warning(line)
    if arguments.detections:
        scores = evaluate_files(source, arguments.detections)
    else:
        scores = evaluate_model(source, tfrsdet.load(arguments.model, arguments.runtime), shared.search_of(arguments))
    if arguments.json:
        print(json.dumps(dataclasses.asdict(scores)))
        return
    mean = f"mean, {scores.images} images"
    width = max(map(len, [mean, *scores.per_class]))
    print(f"{'class':<{width}}  objects  AP50 VOC07  AP50 VOC12  AP50:95")
    rows = [
        (name, each.objects, each.ap_voc07, each.ap_voc12, each.ap_50_95) for name, each in scores.per_class.items()
    ]
    rows.append((mean, sum(row[1] for row in rows), scores.map_voc07, scores.map_voc12, scores.map_50_95))
    for name, objects, voc07, voc12, strict in rows:
        print(f"{name:<{width}}  {objects:>7}  {100 * voc07:>10.2f}  {100 * voc12:>10.2f}  {100 * strict:>7.2f}")
