"""``tfrsdet.train``: from TFRecords to a run folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfrsdet.api.arguments import (
    Count,
    PathLike,
    checked,
)
from tfrsdet.config.own_parts import Parts, as_settings
from tfrsdet.training.job import TrainingJob
from tfrsdet.training.runs import RunFolder


@dataclass(frozen=True)
class Run:
    """A run's folder. It can be used as a path, and wherever a model is asked for."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def model(self) -> Path:
        """The model file."""
        return RunFolder(self.path).model

    @property
    def logs(self) -> Path:
        """The folder to give to TensorBoard."""
        return RunFolder(self.path).logs

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting that the run was trained with, by a name such as ``train.batch``."""
        info = RunFolder(self.path).earlier()
        return info.experiment.flat() if info else {}


@checked
def train(
    experiment: PathLike = "auto",
    *,
    data: PathLike,
    out: PathLike,
    start: PathLike | None = None,
    steps: Count | None = None,
    settings: Mapping[str, Any] | None = None,
    parts: Parts | None = None,
) -> Run:
    """Trains a model, or resumes the run in ``out``.

    Args:
        experiment: The name of an experiment, or a YAML file.
        data: The records that ``tfrsdet.convert`` wrote.
        out: The run's folder.
        start: A model to fine-tune: a shipped model's name, a run, a model file or a SavedModel.
        steps: The length of the schedule. By default it is what the experiment states, or else it suits the data.
        settings: Changes to the experiment, such as ``{"train.batch": 8}``.
        parts: Your own ``backbone``, ``fusion``, ``attention`` or ``loss``, such as ``{"attention": ECA}``. The run
            stores only their names, so pass them again wherever the model is used.

    Raises:
        InputError: A setting is wrong, the records or the model cannot be used, or ``out`` holds another run.
    """
    job_of(experiment, data, out, start, steps, settings, parts).run()
    return Run(Path(out).absolute())


def job_of(
    experiment: PathLike,
    data: PathLike,
    out: PathLike,
    start: PathLike | None,
    steps: int | None,
    settings: Mapping[str, Any] | None,
    parts: Parts | None = None,
) -> TrainingJob:
    """The run that the keywords of ``train`` describe."""
    overrides = {**(settings or {}), **as_settings(parts), **({"train.steps": steps} if steps else {})}
    return TrainingJob(os.fspath(experiment), overrides, Path(data), Path(out), start)
