"""The settings that an experiment leaves to its data or to the run that it resumes."""

import logging

from tfrsdet.config.settings import Experiment, NetworkSettings, TrainSettings, YoloSettings
from tfrsdet.model_file import Model
from tfrsdet.training.anchors import YOLO_ANCHORS, cluster
from tfrsdet.training.data import TrainingData
from tfrsdet.training.runs import RunInfo

# Training takes this many crops, times the number of objects to the power 2/3. A trained model needs a third as many.
CROPS_FROM_SCRATCH, CROPS_FROM_A_MODEL = 600, 200
FEWEST_STEPS = 200

logger = logging.getLogger(__name__)


def resolve_defaults(
    experiment: Experiment, data: TrainingData, start: Model | None, earlier: RunInfo | None
) -> Experiment:
    """The experiment as it will be run."""
    schedule = _schedule(experiment.train, data, earlier, start is not None)
    network = _network(experiment.network, data)
    return experiment.model_copy(update={"network": network, "train": schedule})


def suited_steps(objects: int, settings: TrainSettings, fine_tuning: bool) -> int:
    """The steps for an experiment that states none: more with more objects, up to the default."""
    crops = (CROPS_FROM_A_MODEL if fine_tuning else CROPS_FROM_SCRATCH) * objects ** (2 / 3)
    steps = 50 * round(crops / (settings.batch * settings.accumulate) / 50)
    return min(max(steps, FEWEST_STEPS), settings.steps)


def _schedule(settings: TrainSettings, data: TrainingData, earlier: RunInfo | None, fine_tuning: bool) -> TrainSettings:
    """The schedule, with the steps of the run that is resumed or those that suit the data, unless it states them."""
    if "steps" in settings.model_fields_set:
        return settings
    if earlier:
        return settings.model_copy(update={"steps": earlier.experiment.train.steps})
    objects = sum(map(len, data.labels()))
    steps = suited_steps(objects, settings, fine_tuning)
    logger.info(f"The samples have {objects} objects, so the schedule has {steps} steps; --steps chooses another")
    return settings.model_copy(update={"steps": steps})


def _network(network: NetworkSettings, data: TrainingData) -> NetworkSettings:
    """The network, with what the data decide."""
    if network.learns_headings:
        return network.model_copy(update={"headings": bool(data.headings)})
    if isinstance(network, YoloSettings) and not network.anchors:
        clusters = cluster(data.object_sizes(), YOLO_ANCHORS)
        logger.info(f"Anchors from the records, with mean IoU {clusters.mean_iou:.3f}: {clusters.anchors.tolist()}")
        return network.model_copy(update={"anchors": tuple(map(tuple, clusters.anchors.tolist()))})
    return network
