"""A run as a user describes it. It can be varied, and sent to another process, without TensorFlow."""

from dataclasses import dataclass, replace
from pathlib import Path

from data_tools.samples import read_manifest
from data_tools.startup import start_tensorflow
from tfrsdet.experiment_files import load_experiment
from tfrsdet.models.stored import load_model
from tfrsdet.settings import Experiment


@dataclass(frozen=True)
class TrainingJob:
    """An experiment's name with its overrides, the records, the run folder, and any model to start from."""

    name: str
    overrides: tuple[str, ...]
    records: Path
    out: Path
    start: str | None = None

    def experiment(self) -> Experiment:
        """The settings."""
        return load_experiment(self.name, self.overrides)

    def varied(self, folder: str, *overrides: str) -> "TrainingJob":
        """The job with more overrides, in a subfolder."""
        return replace(self, overrides=(*self.overrides, *overrides), out=self.out / folder)

    def run(self) -> None:
        """Trains, or resumes."""
        experiment, manifest = self.experiment(), read_manifest(self.records)
        start = load_model(self.start) if self.start else None
        start_tensorflow()  # Last, so that a mistake in the above does not wait for it.
        from tfrsdet.training.loop import train

        train(experiment, self.records, manifest, self.out, start)
