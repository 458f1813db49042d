"""The second paper's comparison: multi-class and single-class networks at several batch sizes, and mixed mode."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from data_tools.dataset import Dataset, Scene, some_of
from data_tools.errors import InputError
from data_tools.files.writing import fingerprint
from data_tools.parallel import Workers
from data_tools.records.samples import read_manifest
from tfrsdet.config.settings import RotatedSettings, YoloSettings
from tfrsdet.evaluation.mistakes import Rates, find_mistakes
from tfrsdet.evaluation.results import Results
from tfrsdet.model_file import DEFAULT_THRESHOLD, MODEL_FILE, Member, MixedSettings, Model, load_model
from tfrsdet.studies.trials import Trial, run_trials, trial_of
from tfrsdet.training.job import TrainingJob


class Line(NamedTuple):
    """One way of answering for all classes, scored on the reported scenes. Times are summed over its networks."""

    name: str
    ap: dict[str, float]
    rates: dict[str, Rates]
    training_seconds: float | None
    scene_seconds: float


class Comparison(NamedTuple):
    """The lines, the batch size chosen for each class, and the scenes that it was selected on and reported on."""

    lines: list[Line]
    chosen: dict[str, int]
    choosing: list[str]
    reporting: list[str]


def compare(
    base: TrainingJob, dataset: Dataset, batches: Sequence[int], workers: Workers, beside: Mapping[str, Model]
) -> Comparison:
    """Trains every network and saves the mixed model. Each class goes to its single-class network with the best AP.

    Args:
        beside: Other models to score in the same way, by name.
    """
    experiment = base.experiment()
    if experiment.network.per_pixel:
        raise InputError(f"{base.name}: mixed mode is for YOLOv2 and the rotated detector")
    base.refuse_overrides(["train.accumulate", "train.balance"])
    classes = experiment.data.classes or read_manifest(base.records).classes
    dataset, choosing = held_out(dataset.restricted_to(classes))
    if (base.out / MODEL_FILE).exists() and load_model(base.out).info.network.kind != "mixed":
        raise InputError(f"{base.out}: holds another model, which would be overwritten; choose another --out")
    groups = [classes, *((name,) for name in classes)]

    def job(group: int, size: int) -> TrainingJob:
        at_once = max(count for count in range(1, experiment.train.batch + 1) if size % count == 0)
        settings = {"train.batch": at_once, "train.accumulate": size // at_once, "train.balance": 1}
        folder = f"class{group}-{size}" if group else f"multi-{size}"
        return base.varied(folder, {"data.classes": groups[group], **settings})

    plan = [(group, size) for size in batches for group in range(len(groups))]
    trials = dict(zip(plan, run_trials([job(*pair) for pair in plan], dataset, workers), strict=True))
    ap = {pair: _part(trial.results, choosing).scores().map_voc12 for pair, trial in trials.items()}
    chosen = {group: max(batches, key=lambda size: ap[group, size]) for group in range(1, len(groups))}

    def mixed(sizes: Mapping[int, int]) -> Trial:
        members = [trials[pair] for pair in sizes.items()]
        return trial_of(
            mix([each.model for each in members]), dataset, sum(each.training_seconds or 0 for each in members)
        )

    named = {f"multi-class, {size}": trials[0, size] for size in batches}
    named |= {f"single-class, {size}": mixed(dict.fromkeys(chosen, size)) for size in batches}
    named["mixed"] = best = mixed(chosen)
    info = best.model.info.model_copy(update={"min_score": _threshold(best.results, choosing)})
    Model(info, best.model.weights).save(base.out / MODEL_FILE)

    for name, model in beside.items():
        trial = trial_of(model, dataset, None)
        named[name] = trial._replace(results=trial.results.made_upright()) if best.results.upright else trial
    reporting = [index for index in range(len(dataset.scenes)) if index not in choosing]
    return Comparison(
        [_line(name, trial, choosing, reporting) for name, trial in named.items()],
        {groups[group][0]: size for group, size in chosen.items()},
        *([dataset.scenes[index].name for index in part] for part in (choosing, reporting)),
    )


def held_out(dataset: Dataset) -> tuple[Dataset, list[int]]:
    """The scenes that were not trained on, and the indices of those to select on: val, if there is a test split.

    Otherwise val is halved. Scenes alternate in the order of their rarest classes, so both halves have every class.
    """
    val = [scene for scene in dataset.scenes if scene.split == "val"]
    test = [scene for scene in dataset.scenes if scene.split == "test"]
    if not test:
        images_with = {name: sum(name in scene.classes for scene in val) for name in dataset.classes}

        def rarest_class(scene: Scene) -> tuple[float, str]:
            return min(((images_with[name], name) for name in scene.classes), default=(math.inf, ""))

        val.sort(key=lambda scene: (rarest_class(scene), fingerprint(scene.name)))
        val, test = val[::2], val[1::2]
    for scenes in (val, test):
        if lacking := [name for name in dataset.classes if not any(name in scene.classes for scene in scenes)]:
            raise InputError(f"too few val images have {some_of(lacking)} to choose on some and report on others")
    return replace(dataset, scenes=val + test), list(range(len(val)))


def mix(models: Sequence[Model]) -> Model:
    """One model from single-class ones that were trained on the same records."""
    members = []
    weights: dict[str, NDArray[Any]] = {}
    for number, model in enumerate(models):
        assert isinstance(model.info.network, RotatedSettings | YoloSettings)
        members.append(Member(network=model.info.network, answers=(number,)))
        weights |= {f"member{number}/{path.partition('/')[2]}": value for path, value in model.weights.items()}
    network = MixedSettings(kind="mixed", members=tuple(members), nms_iou=members[0].network.nms_iou)
    classes = tuple(model.info.classes[0] for model in models)
    headings = tuple(name for model in models for name in model.info.headings)
    changes = {"classes": classes, "network": network, "headings": headings, "class_min_scores": {}}
    return Model(models[0].info.model_copy(update=changes), weights)


def _part(results: Results, indices: Sequence[int]) -> Results:
    found = {place: results.found[index] for place, index in enumerate(indices)}
    return replace(results, scenes=[results.scenes[index] for index in indices], found=found)


def _threshold(results: Results, choosing: Sequence[int]) -> float:
    return _part(results, choosing).scores().best_threshold or DEFAULT_THRESHOLD


def _line(name: str, trial: Trial, choosing: Sequence[int], reporting: Sequence[int]) -> Line:
    reported = _part(trial.results, reporting)
    ap = {label: each.ap_voc12 for label, each in reported.scores().per_class.items()}
    rates = find_mistakes(reported, _threshold(trial.results, choosing)).rates()
    return Line(name, ap, rates, trial.training_seconds, trial.scene_seconds)
