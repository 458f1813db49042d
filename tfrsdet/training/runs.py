"""A run folder: what the run is, its checkpoint, its current model and its logs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from data_tools.errors import InputError
from data_tools.files.texts import read_json
from data_tools.files.writing import holding, not_ours, write_text
from tfrsdet.config.settings import Experiment
from tfrsdet.model_file import MODEL_FILE

RUN_VERSION = 4

# These may differ when a run is resumed. A new number of steps stretches what is left of the schedule.
_FREE_SETTINGS = (
    *("train.steps", "train.checkpoint_every", "train.validate_every", "train.validate_images"),
    *("train.xla", "train.precision", "train.pretrained", "predict."),
)


class RunInfo(pydantic.BaseModel, frozen=True):
    """``run.json``: the experiment, the shards that it trains on, and the digest of the model that it started from.

    Attributes:
        first_version: The format that the run was started in.
    """

    version: int = RUN_VERSION
    first_version: int = RUN_VERSION
    experiment: Experiment
    shards: tuple[str, ...]
    start: str | None = None

    def fixed_values(self) -> dict[str, Any]:
        """What must stay the same for a run to be resumed, by name."""
        settings = {key: value for key, value in self.experiment.flat().items() if not key.startswith(_FREE_SETTINGS)}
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

    def earlier(self) -> RunInfo | None:
        """The run that there is a checkpoint of, if any."""
        path = self.path / "run.json"
        if not (self.checkpoint.exists() or self.model.exists()):
            if path.exists() and not _is_run_file(path):
                raise not_ours(path)
            return None
        if not (path.exists() and self.checkpoint.exists()):
            raise InputError(f"{self.path}: holds a model, but no run to resume; choose another --out")
        try:
            earlier = RunInfo.model_validate(_migrated(read_json(path)))
        except pydantic.ValidationError, KeyError, TypeError:
            raise InputError(f"{path}: is damaged, or needs a newer tfrsdet") from None
        if earlier.version > RUN_VERSION:
            raise InputError(f"{path}: a run of format {earlier.version} needs a newer tfrsdet")
        return earlier

    @contextmanager
    def claimed(self, info: RunInfo) -> Iterator[None]:
        """Holds the folder for one process, having checked that any run in it is this run."""
        with holding(self.path, "training"):
            if earlier := self.earlier():
                self._check_same_run(earlier, info)
                info = info.model_copy(update={"first_version": earlier.first_version})
            write_text(self.path / "run.json", info.model_dump_json(indent=1))
            yield

    def _check_same_run(self, earlier: RunInfo, info: RunInfo) -> None:
        if earlier.first_version < RUN_VERSION and earlier.start and info.start:
            # A shipped model may have been replaced since, and the checkpoint has long replaced those weights.
            earlier = earlier.model_copy(update={"start": info.start})
        before, now = earlier.fixed_values(), info.fixed_values()
        if changed := [name for name in now if now[name] != before.get(name)]:
            raise InputError(
                f"{self.path}: the run here differs in {', '.join(changed)}, so it cannot be resumed; "
                "choose another --out, with --from to start from its weights"
            )


def _migrated(values: Any) -> Any:
    """In format 3, the paper's objective gave its CSL term the weight 1. What else that format lacks has defaults."""
    if values["version"] == 3:
        network = values["experiment"]["network"]
        if network["kind"] == "rotated" and network["objective"] == "paper":
            network["csl_weight"] = 1.0
    return {"first_version": values["version"], **values}


def _is_run_file(path: Path) -> bool:
    with suppress(InputError):
        return isinstance(values := read_json(path), dict) and {"version", "experiment", "shards"} <= values.keys()
    return False
