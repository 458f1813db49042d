"""Trains many runs, resumably, and gathers what each finds."""

import gc
import logging
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from data_tools.dataset import Dataset
from data_tools.errors import InputError, raise_all
from data_tools.files.texts import read_text
from data_tools.files.writing import STATE_FOLDER, write_text
from data_tools.gpus import usable_gpus
from data_tools.parallel import Workers, core_count
from tfrsdet.evaluation.from_model import model_results
from tfrsdet.evaluation.results import Results
from tfrsdet.inference.scaling import PredictOptions
from tfrsdet.inference.scanner import detector_of
from tfrsdet.model_file import LOWEST_SCORE, Model, load_model
from tfrsdet.training.job import TrainingJob
from tfrsdet.training.runs import RunFolder

logger = logging.getLogger(__name__)


class Trial(NamedTuple):
    """A model, what it found, and the seconds that its training and its search of one scene took."""

    model: Model
    results: Results
    training_seconds: float | None
    scene_seconds: float


def study_workers(count: int | None) -> Workers:
    """So many runs at a time; by default one for each GPU, or else one."""
    gpus = tuple(usable_gpus())
    return Workers(count or len(gpus) or 1, None, gpus)


def run_trials(
    jobs: Sequence[TrainingJob], dataset: Dataset, workers: Workers, floor: float = LOWEST_SCORE
) -> list[Trial]:
    """A trial for each job, in order. A run that is finished is only scored."""
    for job in jobs:
        job.prepared()  # A wrong setting is to fail now, not after hours.
    if not all(scene.image for scene in dataset.scenes):
        raise InputError(dataset.notes.missing_images())
    if workers.count > 1:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(max(1, core_count() // workers.count)))
    outcomes = dict(workers.run(partial(_run, dataset, floor), jobs))
    failures = {str(outcome): outcome for outcome in outcomes.values() if isinstance(outcome, InputError)}
    raise_all(list(failures.values()), "The other runs are kept.")
    return [outcome for job in jobs if isinstance(outcome := outcomes[job], Trial)]


def trial_of(model: Model, dataset: Dataset, training_seconds: float | None, floor: float = LOWEST_SCORE) -> Trial:
    """Searches a data set in TensorFlow, because converting each of many models would take longer than it saves."""
    detector = detector_of(model, "tensorflow")
    detector.predict(dataset.scenes[0].image or Path())
    start = time.perf_counter()
    results = model_results(dataset, detector, PredictOptions(), floor=floor)
    trial = Trial(model, results, training_seconds, (time.perf_counter() - start) / len(dataset.scenes))
    del detector
    gc.collect()  # Or each trial's network would stay on the device.
    return trial


def _run(dataset: Dataset, floor: float, job: TrainingJob) -> Trial:
    logger.info(f"\n{job.out.name}")
    clock, checkpoint = job.out / STATE_FOLDER / "seconds", RunFolder(job.out).checkpoint
    seconds, start = float(read_text(clock)) if clock.exists() else 0.0, time.time()
    try:
        job.run()
    finally:
        if checkpoint.exists() and checkpoint.stat().st_mtime > start:
            seconds += checkpoint.stat().st_mtime - start
            write_text(clock, str(seconds))
    return trial_of(load_model(job.out, job.parts()), dataset, seconds, floor)
