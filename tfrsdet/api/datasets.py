"""Reads the labelled data that a function was given, and chooses the scenes to score."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_tools.dataset import MISSING_IMAGES, Dataset
from data_tools.errors import InputError
from data_tools.formats.folder import ReadOptions
from data_tools.formats.sources import ONLY_PREDICTIONS, read_sources
from tfrsdet.api.arguments import Names, PathLike, Paths, Renames, names_of, paths_of

if TYPE_CHECKING:
    from data_tools.records.samples import Manifest
    from tfrsdet.model_file import ModelInfo

logger = logging.getLogger(__name__)


def read_options(
    format: str | None,
    images: PathLike | None,
    labels: str | None,
    level: int,
    class_field: str | None,
    area: PathLike | None,
    rename: Renames,
    ignore: Names,
) -> ReadOptions:
    """The keywords that say how to read labels."""
    return ReadOptions(
        format=format,
        images=Path(images) if images else None,
        labels=labels,
        level=level,
        class_field=class_field,
        area=Path(area) if area else None,
        rename=rename,
        ignore=names_of(ignore),
    )


def read_dataset(sources: Paths, options: ReadOptions, classes: Sequence[str] | None) -> Dataset:
    """Reads and combines the sources, and logs how they were read."""
    dataset = read_sources([Path(source) for source in paths_of(sources)], options, classes)
    logger.info(f"Read {dataset.description}")
    return dataset


def scenes_to_score(
    dataset: Dataset, options: ReadOptions, split: str | None, training: ModelInfo | Manifest | None
) -> Dataset:
    """The split that was asked for, or else what was held out of that training. It warns of what is suspect."""
    if dataset.notes.get(ONLY_PREDICTIONS) and not options.format:
        raise InputError(
            f"{dataset.notes[ONLY_PREDICTIONS][0]}: has no labels but predictions that nobody has edited; "
            "to score against them all the same, name their format with --format"
        )
    dataset = held_out_of(dataset, training if split in (None, "val") else None).in_split(split)
    if not any(scene.image for scene in dataset.scenes):
        dataset.notes.pop(MISSING_IMAGES, None)  # A bare folder of labels.
    for line in dataset.notes.lines():
        logger.warning(line)
    return dataset


def held_out_of(dataset: Dataset, training: ModelInfo | Manifest | None) -> Dataset:
    """If ``convert`` split this data set for that model or those records, what it held out; otherwise all of it."""
    if training and training.our_split:
        from data_tools.records.held_out import held_out_part

        if part := held_out_part(dataset, training.our_split, training.framing.colouring):
            logger.info(
                f"Scoring what was held out of training, in {len(part.scenes)} of the {len(dataset.scenes)} images"
            )
            return part
    return dataset
