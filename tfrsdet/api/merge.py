"""``tfrsdet.merge``: from anyone's detections in tiles to detections in whole scenes."""

import logging
from dataclasses import dataclass
from pathlib import Path

from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.files.writing import STATE_FOLDER, clear_scratch
from data_tools.results import tasks
from tfrsdet.api.arguments import (
    PathLike,
    Share,
    checked,
)
from tfrsdet.inference.tile_results import merge_results

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Merged:
    """A folder of merged results, with the number of detections before and after. It can be used as a path."""

    path: Path
    scenes: int
    tile_detections: int
    detections: int

    def __fspath__(self) -> str:
        return str(self.path)


@checked
def merge(tiles: PathLike, *, out: PathLike, iou: Share = 0.1, plain: bool = False, task2: bool = False) -> Merged:
    """Merges anyone's per-tile Task 1 files into whole scenes.

    Args:
        tiles: A folder of ``Task1_<class>.txt`` files, whose rows are named like ``P0003__1.0__450___900``.
        out: The folder to write.
        iou: The threshold of NMS. The default is that of DOTA's devkit.
        plain: Do as the devkit does, and leave the boxes that tiles cut as they are.
        task2: Also write the horizontal boxes of DOTA's Task 2.

    Raises:
        InputError: The files cannot be read, or ``out`` holds other results.
    """
    rows, folder = tasks.read_task1(Path(tiles)), Path(out)
    if folder.resolve() == Path(tiles).resolve():
        raise InputError(f"{folder}: holds the tile results themselves; choose another --out")
    if (folder / STATE_FOLDER / "scenes").exists():
        raise InputError(f"{folder}: holds the results of predict; choose another --out")
    task_numbers = (1, 2) if task2 else (1,)
    files = [folder / name for task in task_numbers for name in tasks.file_names(task, rows.found.classes)]
    ledger.check(files)
    merged = merge_results(rows, iou, mend=not plain)
    clear_scratch(folder)
    ledger.remove(set(tasks.written_in(folder)).difference(files))
    tasks.write(folder, task_numbers, merged)
    logger.info(
        f"Merged {len(rows.found)} detections into {len(merged.found)}, on {len(merged.scenes)} scenes. "
        f"They are in {folder}"
    )
    return Merged(folder.absolute(), len(merged.scenes), len(rows.found), len(merged.found))
