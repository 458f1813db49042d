"""Training from start to finish: records and an experiment in, a run folder out."""

import datetime
import gc
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from data_tools.errors import InputError
from data_tools.files.writing import fingerprint
from data_tools.progress import progress
from data_tools.records.samples import Manifest
from tfrsdet.config.settings import Experiment
from tfrsdet.devices import OutOfMemoryError, is_out_of_memory
from tfrsdet.evaluation.scores import Scores
from tfrsdet.layers.imagenet import load_imagenet
from tfrsdet.model_file import Model, read_arrays, write_arrays
from tfrsdet.models.building import new_network, transfer
from tfrsdet.models.network import Network
from tfrsdet.models.targets import Losses
from tfrsdet.training import validation
from tfrsdet.training.data import TrainingData
from tfrsdet.training.defaults import resolve_defaults
from tfrsdet.training.hardware import choose_hardware
from tfrsdet.training.optimizer import learning_rate
from tfrsdet.training.pipeline import batches, crop_size
from tfrsdet.training.replicas import Replicas, choose_strategy, is_chief, per_replica
from tfrsdet.training.runs import RUN_VERSION, RunFolder, RunInfo
from tfrsdet.training.step import Trainer

SECONDS_BETWEEN_CHECKPOINTS = 300
STEPS_BETWEEN_SUMMARIES = 20
# The time left is told once both have passed.
SECONDS_TO_TIME, STEPS_TO_TIME = 5, 3
# float16 skips a few steps while it finds its loss scale; more than this is no overflow.
MOST_SKIPPED_STEPS = 30

logger = logging.getLogger(__name__)


def train(experiment: Experiment, records: Path, manifest: Manifest, out: Path, start: Model | None = None) -> None:
    """Trains, or resumes the run in ``out``. ``start`` is a model to fine-tune, whose classes may be others."""
    strategy = choose_strategy(experiment.train)  # A cluster must be joined before TensorFlow does anything else.
    data, folder = TrainingData(records, manifest, experiment), RunFolder(out)
    try:
        experiment = resolve_defaults(experiment, data, start, folder.earlier())
        shards = tuple(shard.former_file or shard.file for shard in data.shards)
        info = RunInfo(experiment=experiment, shards=shards, start=start.digest() if start else None)
        with folder.claimed(info) if is_chief(strategy) else nullcontext():
            _Run(experiment, data, folder, start, strategy).finish()
    except OutOfMemoryError:
        raise InputError("out of memory while validating: resume with --set train.validate_every=0") from None
    except tf.errors.OpError as error:
        raise _explained(error, records, folder) or error from None
    gc.collect()  # Keras's layers refer to each other, so only a collection gives their memory back to the device.


class _Run:
    """A trainer with its data and folder, restored to the last checkpoint if there is one."""

    def __init__(
        self,
        experiment: Experiment,
        data: TrainingData,
        folder: RunFolder,
        start: Model | None,
        strategy: tf.distribute.Strategy | None,
    ) -> None:
        devices = strategy.num_replicas_in_sync if strategy else 1
        self.settings = per_replica(experiment.train, devices)
        self.experiment = experiment.model_copy(update={"train": self.settings})
        self.data, self.folder, self.writes = data, folder, is_chief(strategy)
        self.info = data.describe(experiment, start.info if start else None)
        self.hardware = choose_hardware(self.settings, devices)
        keras.utils.set_random_seed(self.settings.seed)
        tf.random.set_seed(None)  # The pipeline derives its own seeds, and tf.data cannot mix them with a global one.

        def build() -> Network:
            network = new_network(experiment.network, len(data.classes), self.hardware.precision)
            for backbone in network.backbones() if start or self.settings.pretrained else ():
                backbone.freeze(self.settings.freeze_stages, self.settings.freeze_backbone_norm)
            return network

        network, resuming = build(), folder.checkpoint.exists()
        if not resuming:
            self._initialise(network, start)
        self.replicas = Replicas(strategy, build, self.settings, self.hardware.xla) if strategy else None
        self.trainer = Trainer(network, self.settings, self.hardware.xla, self.replicas)
        if resuming:
            self._restore()
        if self.replicas and not self.replicas.agree(fingerprint(self._model().digest(), self.experiment)):
            raise InputError("the workers differ: give each the same command and records, and one shared --out folder")
        self.saved_at, self.latest_loss = time.monotonic(), 0.0

    def _initialise(self, network: Network, start: Model | None) -> None:
        pretrained = self.settings.pretrained
        if start:
            copied = transfer(start, network, self.data.classes)
            if not copied:
                raise InputError("--from: none of the model's weights fits this experiment's network")
            logger.info(f"Took {copied} of {len(network.weights)} weights from the starting model")
        elif pretrained:
            if isinstance(pretrained, str) and not network.backbones():
                raise InputError("train.pretrained: such a file fits only a built-in backbone; this network has none")
            for backbone in network.backbones():
                load_imagenet(backbone, Path(pretrained) if isinstance(pretrained, str) else None)

    def _restore(self) -> None:
        try:
            self.trainer.restore(read_arrays(self.folder.checkpoint)[0])
        except KeyError, ValueError:
            path = self.folder.checkpoint
            raise InputError(f"{path}: does not fit this experiment's network and optimizer") from None

    def finish(self) -> None:
        """Takes the remaining steps."""
        settings, first = self.settings, int(self.trainer.steps_done)
        if first >= settings.steps:
            logger.info(f"{self.folder.path}: already at step {first}; raise --steps to go on")
        else:
            size, samples = crop_size(self.experiment, self.data.manifest), len(self.data.index.labels)
            logger.info(
                f"{'Resuming' if first else 'Training'} on {self.hardware}: steps {first + 1} to {settings.steps}, "
                f"each of {settings.batch * settings.accumulate} crops of {size} px, "
                f"from {samples} samples of {' + '.join(settings.splits)}"
            )
        logs = tf.summary.create_file_writer(str(self.folder.logs)) if self.writes else tf.summary.create_noop_writer()
        with logs.as_default():
            if first < settings.steps:
                self._take_steps(first)
            if self.writes:
                if scores := self._validate(max(first, settings.steps)):
                    self.info = validation.with_thresholds(self.info, scores)
                self._model().save(self.folder.model)
        logger.info(f"The model is in {self.folder.path}; its threshold is {self.info.min_score:g}")

    def _take_steps(self, first: int) -> None:
        settings = self.settings
        stream = batches(self.data, self.experiment, first, self.replicas.share if self.replicas else None)
        # Reading a loss makes the host wait for the device, so they are read only now and then.
        unread: list[Losses] = []
        with _stop_requests() as stop:
            for step in _timed_steps(first + 1, settings.steps, lambda: self.latest_loss):
                unread.append(self.trainer.step(*next(stream)))
                last, stopping = step == settings.steps, stop.is_set()
                overdue = time.monotonic() - self.saved_at > SECONDS_BETWEEN_CHECKPOINTS
                saving = self.writes and (last or overdue or stopping or step % settings.checkpoint_every == 0)
                if saving or step == first + 1 or step % STEPS_BETWEEN_SUMMARIES == 0:
                    self.latest_loss = self._report(unread, step)
                    unread.clear()
                if saving:
                    self._save()
                if stopping:
                    logger.info(f"Stopped at step {step}; the same command resumes")
                    raise KeyboardInterrupt
                if self.writes and not last and settings.validate_every and step % settings.validate_every == 0:
                    self._validate(step)

    def _report(self, losses: list[Losses], step: int) -> float:
        """Checks the losses of the steps up to this one, logs the last, and returns its total."""
        totals = np.sum(losses, 1)
        if not np.isfinite(totals).all():
            raise self._diverged(step - len(totals) + 1 + int(np.isfinite(totals).argmin()))
        if self.trainer.skipped_in_a_row > MOST_SKIPPED_STEPS:
            raise self._diverged(step)
        if step == 1 or step % STEPS_BETWEEN_SUMMARIES == 0:
            for name, value in {**losses[-1]._asdict(), "total": totals[-1]}.items():
                tf.summary.scalar(f"loss/{name}", value, step)
            tf.summary.scalar("rate", learning_rate(step - 1, self.settings), step)
        return float(totals[-1])

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"the loss or its gradient is not finite at step {step}; any checkpoint in {self.folder.path} is from "
            "before that. Resume with --set train.precision=float32, or start again with a lower train.rate"
        )

    def _validate(self, step: int) -> Scores | None:
        """Reports the scores on val, if they are wanted."""
        if not self.settings.validate_every or validation.SPLIT in self.settings.splits:
            return None
        scores = validation.validate(self._model(), self.data.folder, self.data.manifest, self.settings.validate_images)
        gc.collect()  # Of the copy of the network that was scored.
        if scores is None:
            return None
        for name in ("map_voc07", "map_voc12", "map_50_95"):
            tf.summary.scalar(f"val/{name}", getattr(scores, name), step)
        logger.info(
            f"Step {step}, on {scores.images} val samples: mAP50 {scores.map_voc07:.3f} (VOC07), "
            f"{scores.map_voc12:.3f} (VOC12), mAP50:95 {scores.map_50_95:.3f}"
        )
        return scores

    def _model(self) -> Model:
        info = self.info.model_copy(update={"steps_to_go": max(self.settings.steps - int(self.trainer.steps_done), 0)})
        return Model(info, self.trainer.averaged_weights())

    def _save(self) -> None:
        state = self.trainer.state()
        if not all(np.isfinite(value).all() for value in state.values()):
            raise self._diverged(int(self.trainer.steps_done))
        write_arrays(self.folder.checkpoint, state, str(RUN_VERSION))
        self._model().save(self.folder.model)
        tf.summary.flush()
        self.saved_at = time.monotonic()


def _timed_steps(first: int, last: int, loss: Callable[[], float]) -> Iterator[int]:
    """The steps' numbers, with a progress bar and one early line on the time left.

    The clock starts after the first step, which also traces and compiles the network.
    """
    yield first
    start, told = time.monotonic(), False
    bar = progress(range(first + 1, last + 1), last, "step", first)
    for step in bar:
        yield step
        bar.set_postfix(loss=loss(), refresh=False)
        seconds, taken = time.monotonic() - start, step - first
        if not told and seconds >= SECONDS_TO_TIME and taken >= STEPS_TO_TIME:
            left = datetime.timedelta(seconds=round(seconds / taken * (last - step)))
            if sys.stderr.isatty():
                bar.clear()
            logger.info(f"A step takes {seconds / taken:.2g} s, so about {left} is left, apart from validation")
            told = True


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


def _explained(error: tf.errors.OpError, records: Path, folder: RunFolder) -> Exception | None:
    """What the user can do about an error of TensorFlow's, if anything."""
    if str(folder.logs) in error.message:
        return OSError(f"{folder.logs}: cannot be written; is the disk full? The same command resumes")
    if is_out_of_memory(error):
        return InputError(
            "out of memory: lower train.batch and raise train.accumulate to make up for it, or lower augment.crop; "
            "for example, --set train.batch=1"
        )
    if isinstance(error, tf.errors.DataLossError):
        return InputError(f"{records}: a record is damaged; delete the folder and convert again ({error.message})")
    if isinstance(error, tf.errors.UnavailableError | tf.errors.AbortedError | tf.errors.DeadlineExceededError):
        return InputError("another worker has stopped; start them all again to resume")
    return None
