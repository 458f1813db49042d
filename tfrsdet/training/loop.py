"""Training from start to finish: records and an experiment in, a run folder out."""

import logging
import math
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import tensorflow as tf

from data_tools.errors import InputError
from data_tools.progress import progress
from data_tools.samples import Manifest
from tfrsdet.layers.imagenet import load_imagenet
from tfrsdet.models.building import new_network, transfer
from tfrsdet.models.stored import Model, ModelInfo, read_arrays, write_arrays
from tfrsdet.settings import Experiment
from tfrsdet.training import validation
from tfrsdet.training.hardware import choose_hardware
from tfrsdet.training.losses import Losses
from tfrsdet.training.pipeline import batches, view_size
from tfrsdet.training.runs import RUN_VERSION, RunFolder, RunInfo
from tfrsdet.training.step import Trainer, learning_rate

SECONDS_BETWEEN_CHECKPOINTS = 300
STEPS_BETWEEN_SUMMARIES = 20
# float16 skips a few steps while it finds its loss scale; more than this is no overflow.
MOST_SKIPPED_STEPS = 30

logger = logging.getLogger(__name__)


def train(experiment: Experiment, data: Path, manifest: Manifest, out: Path, start: Model | None = None) -> None:
    """Trains, or resumes the run in ``out``. ``start`` is a model to fine-tune, whose classes may be others."""
    _check_records(data, manifest, experiment)
    if start and start.info.network.backbone != experiment.network.backbone:
        logger.info(f"Using the starting model's network ({start.info.network.backbone}), not the experiment's")
        experiment = experiment.model_copy(update={"network": start.info.network})
    shards = tuple(shard.file for shard in manifest.shards_of(*experiment.train.splits))
    folder = RunFolder(out)
    with folder.claimed(RunInfo(experiment=experiment, shards=shards, start=start.digest() if start else None)):
        try:
            _Run(experiment, data, manifest, folder, start).finish()
        except tf.errors.ResourceExhaustedError:
            raise InputError("out of memory: lower train.batch, and raise train.accumulate to make up for it") from None
        except tf.errors.DataLossError as error:
            raise InputError(
                f"{data}: a record is damaged; delete the folder and convert again ({error.message})"
            ) from None


class _Run:
    """A trainer with its data and folder, restored to the last checkpoint if there is one."""

    def __init__(
        self, experiment: Experiment, data: Path, manifest: Manifest, folder: RunFolder, start: Model | None
    ) -> None:
        self.experiment, self.settings = experiment, experiment.train
        self.data, self.manifest, self.folder = data, manifest, folder
        self.hardware = choose_hardware(self.settings)
        keras.utils.set_random_seed(self.settings.seed)
        tf.random.set_seed(None)  # The pipeline derives its own seeds, and tf.data cannot mix them with a global one.
        network = new_network(experiment.network, len(manifest.classes), self.hardware.precision)
        resuming = folder.checkpoint.exists()
        pretrained = self.settings.pretrained
        if start and not resuming:
            copied = transfer(start, network, manifest.classes)
            logger.info(f"Took {copied} of {len(network.weights)} weights from the starting model")
        elif pretrained and not resuming:
            load_imagenet(network.backbone, Path(pretrained) if isinstance(pretrained, str) else None)
        if start or pretrained:
            network.backbone.freeze(self.settings.freeze_stages, self.settings.freeze_backbone_norm)
        self.trainer = Trainer(network, self.settings, self.hardware.xla)
        if resuming:
            self._restore()
        self.saved_at = time.monotonic()

    def finish(self) -> None:
        """Takes the remaining steps."""
        settings, first = self.settings, int(self.trainer.steps_done)
        if first >= settings.steps:
            self._model().save(self.folder.model)
            logger.info(f"{self.folder.path}: already at step {first}; raise --steps to go on")
            return
        samples = sum(shard.samples for shard in self.manifest.shards_of(*settings.splits))
        logger.info(
            f"{'Resuming' if first else 'Training'} on {self.hardware}: steps {first + 1} to {settings.steps}, each of "
            f"{settings.batch * settings.accumulate} views of {view_size(self.experiment, self.manifest)} px, "
            f"from {samples} samples of {' + '.join(settings.splits)}"
        )
        stream = iter(batches(self.data, self.manifest, self.experiment, first))
        steps = progress(range(first + 1, settings.steps + 1), settings.steps, "step", first)
        with tf.summary.create_file_writer(str(self.folder.logs)).as_default(), _stop_requests() as stop:
            for step in steps:
                steps.set_postfix(loss=self._report(self.trainer.step(*next(stream)), step), refresh=False)
                last = step == settings.steps
                overdue = time.monotonic() - self.saved_at > SECONDS_BETWEEN_CHECKPOINTS
                if last or overdue or stop.is_set() or step % settings.checkpoint_every == 0:
                    self._save()
                if stop.is_set():
                    logger.info(f"Stopped at step {step}; the same command resumes")
                    raise KeyboardInterrupt
                if settings.validate_every and (last or step % settings.validate_every == 0):
                    self._validate(step)
        logger.info(f"The model is in {self.folder.path}")

    def _report(self, losses: Losses, step: int) -> float:
        total = float(tf.add_n(losses))
        if not math.isfinite(total) or self.trainer.skipped_in_a_row > MOST_SKIPPED_STEPS:
            raise InputError(
                f"the loss or its gradient is not finite at step {step}; any checkpoint in {self.folder.path} is from "
                "before that. Resume with --set train.precision=float32, or start again with a lower train.rate"
            )
        if step == 1 or step % STEPS_BETWEEN_SUMMARIES == 0:
            for name, value in {**losses._asdict(), "total": total}.items():
                tf.summary.scalar(f"loss/{name}", value, step)
            tf.summary.scalar("rate", learning_rate(step - 1, self.settings), step)
        return total

    def _validate(self, step: int) -> None:
        if validation.SPLIT in self.settings.splits or not self.manifest.shards_of(validation.SPLIT):
            return
        scores = validation.validate(self._model(), self.data, self.manifest, self.settings.validate_images)
        if scores:
            for name in ("map_voc07", "map_voc12", "map_50_95"):
                tf.summary.scalar(f"val/{name}", getattr(scores, name), step)
            logger.info(
                f"Step {step}, on {scores.images} val samples: mAP50 {scores.map_voc07:.3f} (VOC07), "
                f"{scores.map_voc12:.3f} (VOC12), mAP50:95 {scores.map_50_95:.3f}"
            )

    def _model(self) -> Model:
        weights = {path: average.numpy() for path, average in self.trainer.averages.items()}
        return Model(describe(self.experiment, self.manifest), weights)

    def _save(self) -> None:
        state = {name: variable.numpy() for name, variable in self.trainer.state().items()}
        write_arrays(self.folder.checkpoint, state, str(RUN_VERSION))
        self._model().save(self.folder.model)
        tf.summary.flush()
        self.saved_at = time.monotonic()

    def _restore(self) -> None:
        stored, state = read_arrays(self.folder.checkpoint)[0], self.trainer.state()
        if stored.keys() != state.keys():
            raise InputError(f"{self.folder.checkpoint}: does not fit this experiment's network and optimizer")
        for name, variable in state.items():
            variable.assign(stored[name])


def describe(experiment: Experiment, manifest: Manifest) -> ModelInfo:
    """What a model trained on these records must know in order to see new scenes as it saw those."""
    framing, shards = manifest.framing, manifest.shards_of(*experiment.train.splits)
    zoom = experiment.data.size / framing.size if framing.mode == "resize" else 1
    resolutions = [metres for shard in shards for metres in shard.resolutions]
    return ModelInfo(
        classes=manifest.classes,
        network=experiment.network,
        framing=framing.model_copy(update={"size": round(framing.size * zoom)}),
        scale=statistics.median(scale for shard in shards for scale in shard.scales) * zoom,
        resolution=statistics.median(resolutions) / zoom if resolutions else None,
    )


def _check_records(data: Path, manifest: Manifest, experiment: Experiment) -> None:
    for split in experiment.train.splits:
        if split not in manifest.splits():
            raise InputError(f"{data}: has no split {split!r}; set train.splits from: {', '.join(manifest.splits())}")
    for shard in manifest.shards:
        if not (data / shard.file).is_file():
            raise InputError(f"{data / shard.file}: is missing; run tfrsdet convert again")
    wanted = experiment.data.classes
    if wanted and tuple(wanted) != manifest.classes:
        raise InputError(f"{data}: has other classes than the experiment's data.classes; convert with --exp")


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into an event, so that the step in progress is finished and saved."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
