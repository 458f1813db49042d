"""Predicts many scenes into one folder. Each scene's files are written as it finishes, and a rerun skips it."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydantic

from data_tools.detections import Detections
from data_tools.errors import InputError, raise_all
from data_tools.files import STATE_FOLDER, file_stamp, fingerprint, holding, write_text
from data_tools.formats import tasks
from data_tools.ledger import Ledger
from data_tools.names import unique_names
from data_tools.workers import Workers
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.outputs import DEFAULT_FORMATS, PIXEL_FORMATS, SCENE_FORMATS, TASK_FORMATS, place_of
from tfrsdet.inference.runtimes import RuntimeName, choose_runtime
from tfrsdet.inference.scaling import Search
from tfrsdet.inference.scanner import detector_of
from tfrsdet.models.stored import LOWEST_SCORE, Model, ModelInfo, load_model, locate_model

CLASSES_FILE = "classes.txt"

_LATEST: dict[tuple[str, RuntimeName], Detector] = {}

logger = logging.getLogger(__name__)


class _Finished(pydantic.BaseModel):
    """What is remembered of a finished scene. Its detections go down to the lowest score that any format takes."""

    settings: str
    image: str
    formats: tuple[str, ...] | None
    files: list[str]
    polygons: list[float]
    scores: list[float]
    labels: list[int]

    @classmethod
    def read(cls, out: Path, name: str) -> "_Finished | None":
        try:
            return cls.model_validate_json(cls.path(out, name).read_bytes())
        except (FileNotFoundError, pydantic.ValidationError):
            return None

    @staticmethod
    def path(out: Path, name: str) -> Path:
        return out / STATE_FOLDER / "scenes" / f"{name}.json"

    def detections(self, info: ModelInfo) -> Detections:
        polygons, labels = np.reshape(self.polygons, (-1, 4, 2)), np.array(self.labels, np.int64)
        return Detections(polygons, np.array(self.scores), labels, info.classes, heading_classes=info.headings)


@dataclass(frozen=True)
class Request:
    """What to do with every scene. With no ``formats`` or ``min_score``, the defaults apply."""

    model: Path
    digest: str
    runtime: RuntimeName
    search: Search
    min_score: float | None
    formats: tuple[str, ...] | None
    out: Path
    scans: bool
    ledger: Ledger

    @property
    def settings(self) -> str:
        """Changes with anything but the image that the detections depend on."""
        return fingerprint(self.digest, self.runtime, self.search, self.min_score)

    def scene_formats(self) -> list[str]:
        """The formats that have a file a scene."""
        return [name for name in self.formats or DEFAULT_FORMATS + PIXEL_FORMATS * self.scans if name in SCENE_FORMATS]


@dataclass(frozen=True)
class SceneJob:
    """One scene, and the name of its files. ``run`` is the same on a local process and on a cluster."""

    request: Request
    image: Path
    name: str

    def is_done(self) -> bool:
        """Whether the folder has this scene's files, made in this way from the image as it is now."""
        request, done = self.request, _Finished.read(self.request.out, self.name)
        return (
            done is not None
            and (done.settings, done.image, done.formats) == (request.settings, self._stamp(), request.formats)
            and all((request.out / file).is_file() for file in done.files)
        )

    def run(self) -> None:
        """Searches the scene and writes its files."""
        request, stamp = self.request, self._stamp()
        detector = _detector(request)
        floor = LOWEST_SCORE if request.min_score is None else request.min_score
        with detector.open(self.image, request.search) as raster:
            formats = [SCENE_FORMATS[name] for name in request.scene_formats()]
            if request.formats is None and raster.pixel_size is None:
                formats = [kind for kind in formats if not kind.is_map]
            if any(kind.is_map for kind in formats):
                place_of(raster)  # Fails now rather than after the search.
            earlier = _Finished.read(request.out, self.name)
            if earlier and not request.scans and (earlier.settings, earlier.image) == (request.settings, stamp):
                found = earlier.detections(detector.info)
            else:
                found = detector.search(raster, request.search, floor, show_progress=True)
            shown = found.above(detector.info.thresholds) if request.min_score is None else found
            contents = {self.name + kind.suffix: kind.content(raster, shown) for kind in formats}
        record = _Finished.path(request.out, self.name)
        record.unlink(missing_ok=True)
        for file, content in contents.items():
            request.ledger.write(file, content)
        done = _Finished(
            settings=request.settings,
            image=stamp,
            formats=request.formats,
            files=list(contents),
            polygons=found.polygons.ravel().tolist(),
            scores=found.scores.tolist(),
            labels=found.labels.tolist(),
        )
        write_text(record, done.model_dump_json())

    def _stamp(self) -> str:
        return fingerprint(file_stamp(self.image)) if self.image.exists() else ""


def predict_scenes(
    images: Sequence[Path],
    model_name: str,
    runtime: RuntimeName,
    out: Path,
    search: Search,
    workers: Workers,
    min_score: float | None = None,
    formats: tuple[str, ...] | None = None,
) -> None:
    """Writes every readable scene's results, and then fails if there was any other."""
    path, model = locate_model(model_name), load_model(model_name)
    search.tiling(model.info)
    scans, runtime, digest = model.info.network.kind == "scan", choose_runtime(runtime), model.digest()
    if not scans and set(formats or ()) & set(PIXEL_FORMATS):
        raise InputError(
            f"--format {' and '.join(PIXEL_FORMATS)} are maps of classes, which only the scanning network makes"
        )
    _remember(model, digest, runtime)
    with holding(out, "predicting", wait=True):
        request = Request(
            path, digest, runtime, search, min_score, formats, out.absolute(), scans, Ledger(out.absolute())
        )
        _predict(request, images, model.info, workers, out)


def _predict(request: Request, images: Sequence[Path], info: ModelInfo, workers: Workers, out: Path) -> None:
    ledger, scene_formats = request.ledger, request.scene_formats()
    task_numbers = [TASK_FORMATS[name] for name in request.formats or () if name in TASK_FORMATS]
    jobs = [SceneJob(request, image, name) for image, name in zip(images, _name(images, ledger), strict=True)]
    waiting = [job for job in jobs if not job.is_done()]
    ledger.check(job.name + SCENE_FORMATS[name].suffix for job in waiting for name in scene_formats)
    ledger.check(file for task in task_numbers for file in tasks.file_names(task, info.classes))
    ledger.check([CLASSES_FILE] * ("yolo" in scene_formats))
    ledger.save()
    scenes, ledger.scenes = ledger.scenes, {}  # Each job takes the ledger to its worker, which needs no names.

    if len(waiting) < len(jobs):
        logger.info(f"Skipping {len(jobs) - len(waiting)} finished scenes")
    failures = {
        job.name: result for job, result in workers.run(SceneJob.run, waiting) if isinstance(result, InputError)
    }

    # Only the task files cover earlier runs' scenes too.
    names = sorted(scenes) if task_numbers else [job.name for job in jobs]
    results = _results(request, [name for name in names if name not in failures], info)
    for task in task_numbers if results else ():
        for file, content in tasks.to_files(task, tasks.Rows.of(results, info.classes)):
            ledger.write(file, content)
    if "yolo" in scene_formats:
        ledger.write(CLASSES_FILE, "".join(f"{name}\n" for name in info.classes).encode())
    threshold = info.thresholds if request.min_score is None else request.min_score
    _log_counts([results[job.name].above(threshold) for job in jobs if job.name in results], out)
    raise_all(list(failures.values()), f"{len(failures)} of {len(jobs)} images failed.")


def _detector(request: Request) -> Detector:
    """A worker loads the model for its first scene."""
    if detector := _LATEST.get((request.digest, request.runtime)):
        return detector
    model = load_model(request.model)
    if model.digest() != request.digest:
        raise InputError(f"{request.model}: changed while it was in use; predict with a copy of a model in training")
    return _remember(model, request.digest, request.runtime)


def _remember(model: Model, digest: str, runtime: RuntimeName) -> Detector:
    detector = _LATEST.get((digest, runtime)) or detector_of(model, runtime)
    _LATEST.clear()
    return _LATEST.setdefault((digest, runtime), detector)


def _name(images: Sequence[Path], ledger: Ledger) -> list[str]:
    """An image keeps the name that it has in the folder; a new one gets one that no other image has had there."""
    names = {image: name for name, image in ledger.scenes.items()}
    new = [image for image in images if str(image) not in names]
    for image, name in zip(new, unique_names(new, [*ledger.scenes, Path(CLASSES_FILE).stem]), strict=True):
        names[str(image)], ledger.scenes[name] = name, str(image)
        if name != image.stem:
            logger.info(f"{image}: its name is taken, so its results are called {name}")
    return [names[str(image)] for image in images]


def _results(request: Request, names: list[str], info: ModelInfo) -> dict[str, Detections]:
    """The detections of those scenes that were searched in this way, by this run or an earlier one."""
    records = ((name, _Finished.read(request.out, name)) for name in names)
    return {name: done.detections(info) for name, done in records if done and done.settings == request.settings}


def _log_counts(results: list[Detections], out: Path) -> None:
    if results:
        counts = Counter(name for found in results for name in found.names)
        summary = ", ".join(f"{name}: {count}" for name, count in counts.most_common()) or "nothing"
        images = "1 image" if len(results) == 1 else f"{len(results)} images"
        logger.info(f"Found in {images}: {summary}. The results are in {out}")
