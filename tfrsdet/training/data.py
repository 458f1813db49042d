"""The records that an experiment trains on, and what a model learns from them besides its weights."""

import statistics
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from data_tools.boxes import Floats, Ints, to_polygons
from data_tools.dataset import labels_among, some_of
from data_tools.errors import InputError
from data_tools.records import reader as records
from data_tools.records.held_out import after_fine_tuning
from data_tools.records.samples import Manifest
from tfrsdet.config.settings import Experiment
from tfrsdet.model_file import ModelInfo
from tfrsdet.models.targets import PADDING
from tfrsdet.training.anchors import horizontal_sizes


class TrainingData:
    """A folder of records that has been checked against an experiment.

    Attributes:
        classes: Those to learn: ``data.classes``, or all. Objects of the others are background.
        renumbering: For each class of the records, its index among ``classes``, or ``PADDING``.
        headings: The classes to learn headings for: ``data.headings``, of the experiment or else of the records.
    """

    def __init__(self, folder: Path, manifest: Manifest, experiment: Experiment) -> None:
        _check(folder, manifest, experiment)
        self.folder, self.manifest = folder, manifest
        self.shards = manifest.shards_of(*experiment.train.splits)
        self.classes = experiment.data.classes or manifest.classes
        self.renumbering = labels_among(manifest.classes, self.classes)
        self.zoom = experiment.data.size / manifest.framing.size if manifest.framing.mode == "resize" else 1
        stated = experiment.data.headings
        self.headings = self._with_fronts(manifest.headings if stated is None else stated, experiment)

    def _with_fronts(self, names: tuple[str, ...], experiment: Experiment) -> tuple[str, ...]:
        if not names or (not experiment.network.learns_headings and experiment.data.headings is None):
            return ()
        if not experiment.network.learns_headings:
            raise InputError(f"data.headings: only the rotated detector learns headings, not {experiment.network.kind}")
        if unknown := list(compress(names, labels_among(names, self.manifest.classes) < 0)):
            raise InputError(f"data.headings: {self.folder} has no class {some_of(unknown)}")
        named = set(labels_among(names, self.classes).tolist()) - {-1}
        if lacking := named - {self.renumbering[label] for label in self.index.with_headings}:
            raise InputError(
                f"data.headings: no {some_of([self.classes[label] for label in sorted(lacking)])} in {self.folder} has "
                "a front; convert labels whose corners are in order, as in DOTA and YOLO-OBB, with this release"
            )
        return tuple(self.classes[label] for label in sorted(named))

    @cached_property
    def index(self) -> records.Index:
        """The samples."""
        return records.Index([self.folder / shard.file for shard in self.shards])

    def labels(self) -> list[Ints]:
        """The renumbered labels in each sample, without those that are not to be learnt."""
        return [labels[labels != PADDING] for labels in (self.renumbering[held] for held in self.index.labels)]

    def object_sizes(self) -> Floats:
        """[n, 2]: the horizontal size of each object to learn, in the network's pixels."""
        learnt = self.renumbering[np.concatenate(self.index.labels)] != PADDING
        scale = self.zoom * self.manifest.framing.size / self.manifest.longest_side
        return horizontal_sizes(to_polygons(np.concatenate(self.index.boxes)[learnt])) * scale

    def describe(self, experiment: Experiment, start: ModelInfo | None = None) -> ModelInfo:
        """What a model must know in order to see new scenes as it saw these, and which scenes it has seen."""
        framing = self.manifest.framing
        resolutions = [metres for shard in self.shards for metres in shard.resolutions]
        predict = experiment.predict
        if resolutions and not predict.resolutions:
            known = min(resolutions) / self.zoom, max(resolutions) / self.zoom
            predict = predict.model_copy(update={"resolutions": known})
        likenesses = {likeness for shard in self.shards for likeness in shard.likenesses}
        names = {key: name for shard in self.shards for key, name in zip(shard.likenesses, shard.scenes, strict=False)}
        our_split = () if "val" in experiment.train.splits else self.manifest.our_split
        if start:
            likenesses, names = likenesses | set(start.trained_on), start.scene_names | names
            our_split = after_fine_tuning(our_split, start.trained_on, start.our_split)
        return ModelInfo(
            classes=self.classes,
            network=experiment.network,
            framing=framing.model_copy(update={"size": round(framing.size * self.zoom)}),
            scale=statistics.median(scale for shard in self.shards for scale in shard.scales) * self.zoom,
            predict=predict,
            headings=self.headings,
            trained_on=tuple(sorted(likenesses)),
            scene_names=names,
            our_split=our_split,
        )


def _check(folder: Path, manifest: Manifest, experiment: Experiment) -> None:
    for split in experiment.train.splits:
        if split not in manifest.splits():
            raise InputError(f"{folder}: has no split {split!r}; set train.splits from: {', '.join(manifest.splits())}")
    for shard in manifest.shards:
        if not shard.is_whole(folder):
            raise InputError(f"{folder / shard.file}: is missing or damaged; run tfrsdet convert again")
    wanted = experiment.data.classes or ()
    if unknown := list(compress(wanted, labels_among(wanted, manifest.classes) < 0)):
        raise InputError(f"{folder}: lacks {some_of(unknown)} of the experiment's data.classes; convert with --exp")
    if experiment.network.per_pixel and not manifest.masks:
        raise InputError(f"{folder}: has no masks, which the scanning network learns from; convert with --exp scan")
