"""``tfrsdet.ensemble``: trains a network for each class, and mixes the best."""

import logging
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from annotated_types import MinLen

from data_tools.records.samples import read_manifest
from tfrsdet.api.arguments import (
    Count,
    Names,
    PathLike,
    Paths,
    Renames,
    checked,
    names_of,
    paths_of,
)
from tfrsdet.api.datasets import held_out_of, read_dataset, read_options
from tfrsdet.api.train import job_of
from tfrsdet.model_file import load_model
from tfrsdet.studies.ensemble import Comparison, compare
from tfrsdet.studies.trials import study_workers

logger = logging.getLogger(__name__)


@checked
def ensemble(
    experiment: PathLike,
    sources: Paths,
    *,
    data: PathLike,
    out: PathLike,
    start: PathLike | None = None,
    steps: Count | None = None,
    settings: Mapping[str, Any] | None = None,
    batches: Annotated[tuple[Count, ...], MinLen(1)] = (28, 56, 112),
    beside: PathLike | tuple[PathLike, ...] = (),
    workers: Count | None = None,
    format: str | None = None,
    classes: Names | None = None,
    rename: Renames = (),
    ignore: Names = (),
    images: PathLike | None = None,
    labels: str | None = None,
    level: Literal[1, 2, 3] = 1,
    class_field: str | None = None,
    area: PathLike | None = None,
) -> Comparison:
    """Trains a network for each class and batch size, and saves the best for each class as one model in ``out``.

    The keywords that are not listed here are those of ``tfrsdet.ablate``.

    Args:
        batches: The batch sizes to compare.
        beside: Other models to score on the same images.

    Raises:
        InputError: The data cannot be used, or a setting is wrong or is one that the runs vary.
    """
    names = names_of(classes)
    job = job_of(
        experiment, data, out, start, steps, {**(settings or {}), **({"data.classes": names} if names else {})}
    )
    others = {os.fspath(model): load_model(model) for model in paths_of(beside)}
    options = read_options(format, images, labels, level, class_field, area, rename, ignore)
    dataset = held_out_of(read_dataset(sources, options, names), read_manifest(job.records))
    outcome = compare(job, dataset, sorted(set(batches)), study_workers(workers), others)
    choices = ", ".join(f"{name} {size}" for name, size in outcome.chosen.items())
    logger.info(f"\nThe mixed model is in {job.out}. Batch sizes, chosen on {len(outcome.choosing)} images: {choices}")
    return outcome
