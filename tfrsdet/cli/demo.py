"""Draw some scenes, then convert, train, evaluate, export and predict. Nothing is downloaded.

example:
  tfrsdet demo --out demo
"""

import argparse
import logging
import shlex
from pathlib import Path

SPLITS = {"train": range(120), "val": range(1000, 1030)}
SCENE_SIDE = 256
LARGE_SCENES, LARGE_SIZE = range(2000, 2002), (900, 600)

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("work/demo"), metavar="FOLDER", help="default: %(default)s")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.files.writing import STATE_FOLDER, not_ours, write_text
    from data_tools.synthetic import write_scenes

    scenes, large, records, training, exported, found = (
        arguments.out / name for name in ("scenes", "large-scenes", "records", "run", "savedmodel", "found")
    )
    marker = arguments.out / STATE_FOLDER / "demo"
    for folder in (scenes, large):
        if folder.exists() and not marker.exists():
            raise not_ours(folder)
    write_text(marker, "")
    write_scenes(scenes, SPLITS, SCENE_SIDE, SCENE_SIDE)
    write_scenes(large, {"test": LARGE_SCENES}, *LARGE_SIZE)
    for command in (
        ["convert", scenes, "--exp", "demo", "--out", records],
        ["train", "demo", "--data", records, "--out", training],
        ["evaluate", scenes, "--split", "val", "--model", training],
        ["export", training, "--out", exported],
        ["predict", large, "--model", exported, "--out", found],
    ):
        words = [str(word) for word in command]
        logger.info(f"\n$ tfrsdet {shlex.join(words)}")
        step = arguments.parser.parse_args(words)
        step.run(step)
    logger.info(f"\nLook at the pictures in {found}")
