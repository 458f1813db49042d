"""A run as a user describes it. It can be varied, and sent to another process, without TensorFlow."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from data_tools.errors import InputError
from data_tools.records.samples import Manifest, read_manifest
from data_tools.startup import start_tensorflow
from tfrsdet.config.experiment_files import Overrides, load_experiment, stated_settings
from tfrsdet.config.own_parts import own_parts_of
from tfrsdet.config.settings import Experiment
from tfrsdet.model_file import Model, read_model
from tfrsdet.training.runs import RUN_VERSION, RunFolder
from tfrsdet.training.stated import as_started, check_records, with_start


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """An experiment's name with its overrides, the records, the run folder, and any model to start from."""

    name: str
    overrides: Overrides
    records: Path
    out: Path
    start: str | os.PathLike[str] | None = None

    def experiment(self) -> Experiment:
        """The settings."""
        return load_experiment(self.name, self.overrides)

    def parts(self) -> dict[Any, Callable[..., Any]]:
        """The code of the network's own parts, by role."""
        return {role: part.code_for(role) for role, part in own_parts_of(self.experiment().network).items()}

    def varied(self, folder: str, overrides: Overrides) -> TrainingJob:
        """The job with more overrides, in a subfolder."""
        return replace(self, overrides={**self.overrides, **overrides}, out=self.out / folder)

    def refuse_overrides(self, names: Iterable[str]) -> None:
        """For a study, which sets these settings anew for each of its runs."""
        if stated := sorted(stated_settings(None, self.overrides).intersection(names)):
            raise InputError(f"--set {', '.join(stated)}: would have no effect, as this command sets it for each run")

    def prepared(self) -> tuple[Experiment, Manifest, Model | None]:
        """The settings as the starting model or an earlier run leave them, the records, and that model."""
        experiment, manifest = self.experiment(), read_manifest(self.records)
        start = read_model(self.start) if self.start else None
        stated, earlier = stated_settings(self.name, self.overrides), RunFolder(self.out).earlier()
        if earlier and earlier.first_version < RUN_VERSION:
            return as_started(experiment, stated, earlier), manifest, start
        # A file's data section is there for convert.
        check_records(experiment, stated_settings(None, self.overrides), manifest)
        return with_start(experiment, stated, start.info) if start else experiment, manifest, start

    def run(self) -> None:
        """Trains, or resumes."""
        experiment, manifest, start = self.prepared()
        start_tensorflow()  # Last, so that a mistake in the above does not wait for it.
        from tfrsdet.training.loop import train

        train(experiment, self.records, manifest, self.out, start)
