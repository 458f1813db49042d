"""``tfrsdet.ablate``: trains and scores each row of the ablation."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from data_tools.records.samples import read_manifest
from tfrsdet.api.arguments import (
    Count,
    Names,
    PathLike,
    Paths,
    Renames,
    checked,
    names_of,
)
from tfrsdet.api.datasets import read_dataset, read_options, scenes_to_score
from tfrsdet.api.train import job_of
from tfrsdet.config.own_parts import Parts
from tfrsdet.evaluation.scores import Scores
from tfrsdet.studies import ablation
from tfrsdet.studies.trials import study_workers


class AblationRow(NamedTuple):
    """A row's scores, and the mAP that the paper reports for it on six classes of DOTA, if it has the row."""

    scores: Scores
    paper: float | None


@checked
def ablate(
    experiment: PathLike,
    sources: Paths,
    *,
    data: PathLike,
    out: PathLike,
    start: PathLike | None = None,
    steps: Count | None = None,
    settings: Mapping[str, Any] | None = None,
    parts: Parts | None = None,
    split: str | None = None,
    seeds: Count = 3,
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
) -> dict[str, AblationRow]:
    """Trains and scores each row of the paper's ablation tables. A second call goes on where the first stopped.

    ``experiment`` and the keywords up to ``settings`` are those of ``tfrsdet.train``, but ``out`` gets a run for each
    row. The keywords from ``format`` on say how to read the labels, as in ``tfrsdet.inspect``.

    Args:
        sources: The labelled scenes to score on.
        parts: Your own fusion, attention or loss each get a row of their own. Your own backbone is in every row.
        split: The split to score, as in ``tfrsdet.evaluate``.
        seeds: How many times the first row is trained, which shows the noise.
        workers: The number of runs at a time. The default is one for each GPU, or else 1.

    Raises:
        InputError: The data cannot be used, or a setting is wrong or is one that the rows vary.
    """
    job = job_of(experiment, data, out, start, steps, settings, parts)
    manifest = read_manifest(job.records)
    options = read_options(format, images, labels, level, class_field, area, rename, ignore)
    dataset = scenes_to_score(read_dataset(sources, options, names_of(classes)), options, split, manifest)
    if learnt := job.experiment().data.classes:
        dataset = dataset.restricted_to(learnt)
    rows = ablation.ablate(job, dataset, seeds, study_workers(workers or (1 if parts else None)))
    return {row.name: AblationRow(scores, row.published) for row, scores in rows}
