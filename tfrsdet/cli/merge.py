"""Merge anyone's per-tile Task 1 files into whole scenes.

example:
  tfrsdet merge tile-results --out results    (rows are named like P0003__1.0__450___900)
"""

import argparse
import logging
from pathlib import Path

from tfrsdet.cli import arguments as shared

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tiles", type=Path, metavar="TILE_RESULTS", help="a folder of Task1_<class>.txt files")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="where to write the merged files")
    parser.add_argument(
        "--iou", type=shared.bounded(float, 0, 1), default=0.1, help="of NMS (default: the devkit's %(default)s)"
    )
    parser.add_argument("--plain", action="store_true", help="as the devkit: do not mend boxes that tiles cut")
    parser.add_argument("--task2", action="store_true", help="also write Task 2's upright boxes")


def run(arguments: argparse.Namespace) -> None:
    from data_tools.errors import InputError
    from data_tools.files import ledger
    from data_tools.files.writing import STATE_FOLDER, clear_scratch
    from data_tools.results import tasks
    from tfrsdet.inference.tile_results import merge_results

    tiles = tasks.read_task1(arguments.tiles)
    if arguments.out.resolve() == arguments.tiles.resolve():
        raise InputError(f"{arguments.out}: holds the tile results themselves; choose another --out")
    if (arguments.out / STATE_FOLDER / "scenes").exists():
        raise InputError(f"{arguments.out}: holds the results of predict; choose another --out")
    task_numbers = (1, 2) if arguments.task2 else (1,)
    files = [arguments.out / name for task in task_numbers for name in tasks.file_names(task, tiles.found.classes)]
    ledger.check(files)
    merged = merge_results(tiles, arguments.iou, mend=not arguments.plain)
    clear_scratch(arguments.out)
    ledger.remove(set(tasks.written_in(arguments.out)).difference(files))
    tasks.write(arguments.out, task_numbers, merged)
    logger.info(
        f"Merged {len(tiles.found)} detections into {len(merged.found)}, on {len(merged.scenes)} scenes. "
        f"They are in {arguments.out}"
    )
