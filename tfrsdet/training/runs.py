"""A run folder: what the run is, its checkpoint, its current model and its logs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import pydantic

from data_tools.errors import InputError
from data_tools.files import STATE_FOLDER, read_json, write_text
from tfrsdet.models.stored import MODEL_FILE
from tfrsdet.settings import Experiment

RUN_VERSION = 2

# These may differ when a run is resumed. A new number of steps stretches what is left of the schedule.
_FREE_SETTINGS = {"steps", "checkpoint_every", "validate_every", "validate_images", "xla", "precision", "pretrained"}


class RunInfo(pydantic.BaseModel, frozen=True):
    """``run.json``: the experiment, the shards that it trains on, and the digest of the model that it started from."""

    version: int = RUN_VERSION
    experiment: Experiment
    shards: tuple[str, ...]
    start: str | None = None

    def fixed_values(self) -> dict[str, Any]:
        """What must stay the same for a run to be resumed, by name."""
        groups = self.experiment.model_dump(exclude={"train": _FREE_SETTINGS})
        settings = {f"{group}.{key}": value for group, values in groups.items() for key, value in values.items()}
        return {"the training records": self.shards, "--from": self.start, **settings}


@dataclass(frozen=True)
class RunFolder:
    """The files of one run."""

    path: Path

    @property
    def checkpoint(self) -> Path:
        """All that is needed to go on."""
        return self.path / "checkpoint.safetensors"

    @property
    def model(self) -> Path:
        """The averaged weights at the last checkpoint."""
        return self.path / MODEL_FILE

    @property
    def logs(self) -> Path:
        """For TensorBoard."""
        return self.path / "logs"

    @contextmanager
    def claimed(self, info: RunInfo) -> Iterator[None]:
        """Holds the folder for one process, having checked that any run in it is this run."""
        (self.path / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / STATE_FOLDER / "lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"{self.path}: another process is training in this folder") from None
        with lock:
            if self.checkpoint.exists() or self.model.exists():
                self._check_same_run(info)
            write_text(self.path / "run.json", info.model_dump_json(indent=1))
            yield

    def _check_same_run(self, info: RunInfo) -> None:
        path = self.path / "run.json"
        if not (path.exists() and self.checkpoint.exists()):
            raise InputError(f"{self.path}: holds a model, but no run to resume; choose another --out")
        try:
            earlier = RunInfo.model_validate(read_json(path))
        except pydantic.ValidationError:
            raise InputError(f"{path}: is damaged, or needs a newer tfrsdet") from None
        if earlier.version > RUN_VERSION:
            raise InputError(f"{path}: a run of format {earlier.version} needs a newer tfrsdet")
        if earlier.version == 1 and earlier.start and info.start:
            # Its digest was of the older model format, and the checkpoint has long replaced those weights.
            earlier = earlier.model_copy(update={"start": info.start})
        before, now = earlier.fixed_values(), info.fixed_values()
        if changed := [name for name in now if now[name] != before.get(name)]:
            raise InputError(
                f"{self.path}: the run here differs in {', '.join(changed)}, so it cannot be resumed; "
                "choose another --out, with --from to start from its weights"
            )
