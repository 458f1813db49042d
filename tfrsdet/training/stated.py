"""Holds the settings that a user stated against the records, the starting model and an earlier release's run.

Each of those can decide a setting that the user left open. One that the user stated is used or refused, never dropped.
"""

import logging
import statistics
from collections.abc import Set

from data_tools.errors import InputError
from data_tools.records.samples import Manifest
from tfrsdet.config.own_parts import OwnPart
from tfrsdet.config.settings import Experiment, RotatedSettings, YoloSettings
from tfrsdet.model_file import ModelInfo
from tfrsdet.training.runs import RunInfo

_READ_BY_TRAINING = {"data.classes", "data.headings"}

logger = logging.getLogger(__name__)


def check_records(experiment: Experiment, stated: Set[str], manifest: Manifest) -> None:
    """Refuses the ``data`` settings that only ``convert`` can apply, unless the records show that it did."""
    framing, asked = manifest.framing, experiment.data
    scales = {scale for shard in manifest.shards for scale in shard.scales}
    applied = {
        "data.mode": asked.mode == framing.mode,
        "data.size": asked.size == framing.size or framing.mode == "resize",
        "data.overlap": asked.overlap == framing.overlap,
        "data.stretch": asked.stretch == framing.colouring.stretch,
        "data.scales": scales == {statistics.median(asked.scales)},
        "data.masks": asked.masks == manifest.masks,
    }
    if "network.headings" in stated:
        raise InputError("--set network.headings: follows from data.headings, which names the classes with a front")
    for name in sorted(stated - _READ_BY_TRAINING):
        if name.startswith("data.") and not applied.get(name):
            raise InputError(f"--set {name}: cannot change records that are already made; give it to convert")


def with_start(experiment: Experiment, stated: Set[str], start: ModelInfo) -> Experiment:
    """The experiment, with the starting model's whole network if that has another backbone."""
    if "train.pretrained" in stated and isinstance(experiment.train.pretrained, str):
        raise InputError("train.pretrained and --from each name weights to start from; leave one of them out")
    own, theirs = experiment.network, start.network
    if isinstance(getattr(own, "backbone", None), OwnPart):
        return experiment
    same_kind = isinstance(theirs, RotatedSettings | YoloSettings) and isinstance(own, type(theirs))
    if not same_kind or getattr(own, "backbone", None) == getattr(theirs, "backbone", None):
        return experiment
    adopted = experiment.model_copy(update={"network": theirs})
    if lost := [name for name in _differences(experiment, adopted) if name in stated]:
        raise InputError(
            f"--from: the model's backbone is not the experiment's, so its whole network would be used and "
            f"{', '.join(lost)} would have no effect; leave out --from, or choose an experiment with its backbone"
        )
    logger.info("Using the starting model's network, because the experiment's has another backbone")
    return adopted


def as_started(experiment: Experiment, stated: Set[str], earlier: RunInfo) -> Experiment:
    """The settings of a run that an earlier release started, whose defaults and named experiments may have changed.

    What the user stated is taken as it is now, so the run folder still refuses it if it differs.
    """
    stored = earlier.experiment
    backbones = {getattr(each.network, "backbone", None) for each in (experiment, stored)}
    if experiment.network.kind != stored.network.kind or (len(backbones) > 1 and not earlier.start):
        return experiment
    values, asked = stored.model_dump(), experiment.flat()
    for name in stated:
        group, key = name.split(".")
        values[group][key] = asked[name]
    try:
        resumed = Experiment.model_validate(values)
    except ValueError:
        return experiment
    if kept := _differences(experiment, resumed):
        logger.info(f"An earlier tfrsdet started this run, so it keeps its own {', '.join(kept)}")
    return resumed


def _differences(first: Experiment, second: Experiment) -> list[str]:
    others = second.flat()
    return [name for name, value in first.flat().items() if value != others[name]]
