"""Predicts many scenes into one folder. Each scene's files are written as it finishes, and a rerun skips it."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data_tools.detections import Detections
from data_tools.errors import InputError, raise_all
from data_tools.files import ledger
from data_tools.files.urls import Url
from data_tools.files.writing import fingerprint, holding
from data_tools.parallel import Workers
from data_tools.raster.identity import identity, stamp
from data_tools.raster.reading import Raster
from data_tools.results import tasks
from data_tools.results.outputs import (
    CLASSES_FILE,
    DEFAULT_FORMATS,
    PIXEL_FORMATS,
    SCENE_FORMATS,
    TASK_FORMATS,
    SceneFormat,
    place_of,
)
from tfrsdet.inference import results_of_0_3
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.output_folder import RESULTS_VERSION, FinishedScene, OutputFolder, scene_results
from tfrsdet.inference.runtimes.selection import RuntimeName, choose_runtime
from tfrsdet.inference.scaling import PredictOptions
from tfrsdet.inference.scanner import detector_of
from tfrsdet.model_file import LOWEST_SCORE, Model, ModelInfo, load_model, locate_model

_LATEST: dict[tuple[str, RuntimeName], Detector] = {}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What to do with every scene. With no ``formats`` or ``min_score``, the defaults apply."""

    model: Path
    digest: str
    runtime: RuntimeName
    search: PredictOptions
    min_score: float | None
    formats: tuple[str, ...] | None
    out: Path
    scans: bool

    @property
    def settings(self) -> str:
        """Changes with anything but the image that the detections depend on."""
        return fingerprint(self.digest, self.runtime, self.search, self.min_score)

    def scene_formats(self) -> list[str]:
        """The formats that have a file a scene."""
        return [name for name in self.formats or DEFAULT_FORMATS + PIXEL_FORMATS * self.scans if name in SCENE_FORMATS]


@dataclass(frozen=True)
class SceneJob:
    """One scene, and the name of its files. ``run`` is the same on a local process and on a cluster.

    Attributes:
        searched: The folder has this scene's detections, made in this way from the scene as it is now.
        done: It also has the files that are asked for.
        corrected: The files of those detections that the user has edited since. They are left as they are.
    """

    request: Request
    image: Path | Url
    name: str
    searched: bool = False
    done: bool = False
    corrected: frozenset[Path] = frozenset()

    def resumed(self) -> "SceneJob":
        """The job, with what an earlier run has done of it."""
        request, out = self.request, self.request.out
        earlier = FinishedScene.read(out, self.name)
        if earlier is None or earlier.settings != request.settings:
            return self
        if (now := stamp(self.image)) != earlier.stamp:
            try:
                if identity(self.image) != earlier.identity:
                    return self
            except InputError:  # The scene's own run reports it, and the others go on.
                return self
            earlier.model_copy(update={"stamp": now}).save(out, self.name)
        files = [out / file for file in earlier.files]
        if (earlier.image, earlier.formats) == (str(self.image), request.formats) and all(map(Path.is_file, files)):
            return replace(self, searched=True, done=True)
        corrected = frozenset(file for file in files if file.is_file() and not ledger.is_untouched(file))
        return replace(self, searched=True, corrected=corrected)

    def files(self) -> dict[Path, SceneFormat]:
        """Those that it may write."""
        formats = (SCENE_FORMATS[name] for name in self.request.scene_formats())
        files = {self.request.out / (self.name + kind.suffix): kind for kind in formats}
        return {file: kind for file, kind in files.items() if file not in self.corrected}

    def files_for(self, raster: Raster) -> dict[Path, SceneFormat]:
        """Those that suit the scene. It fails now, rather than after the search, if a map cannot be made."""
        files = self.files()
        if self.request.formats is None and raster.pixel_size is None:
            return {file: kind for file, kind in files.items() if not kind.is_map}
        if any(kind.is_map for kind in files.values()):
            place_of(raster)
        return files

    def rehearse(self) -> None:
        """Fails as ``run`` would for a scene that cannot be opened, or does not suit the options."""
        with _detector(self.request).open(self.image, self.request.search) as raster:
            self.files_for(raster)

    def run(self) -> None:
        """Searches the scene and writes its files."""
        request, out, detector = self.request, self.request.out, _detector(self.request)
        earlier = FinishedScene.read(out, self.name) if self.searched else None
        # Taken first, so that a change during the search shows in the next run.
        scene_stamp, scene_identity = stamp(self.image), earlier.identity if earlier else identity(self.image)
        with detector.open(self.image, request.search) as raster:
            files = self.files_for(raster)
            if earlier and not request.scans:
                found = earlier.detections(detector.info)
            else:
                floor = LOWEST_SCORE if request.min_score is None else request.min_score
                found = detector.search(raster, request.search, floor, show_progress=True)
            shown = found.above(detector.info.thresholds) if request.min_score is None else found
            contents = {file: kind.content(raster, shown) for file, kind in files.items()}
        if not earlier:
            FinishedScene.path(out, self.name).unlink(missing_ok=True)
            ledger.remove(file for file in scene_results(out, self.name) if file not in files)
        for file, content in contents.items():
            ledger.write(file, content)
        kept = [file for file in earlier.files if (out / file).is_file()] if earlier else []
        FinishedScene(
            settings=request.settings,
            image=str(self.image),
            identity=scene_identity,
            stamp=scene_stamp,
            formats=request.formats,
            files=sorted({*kept, *(file.name for file in files)}),
            polygons=found.polygons.ravel().tolist(),
            scores=found.scores.tolist(),
            labels=found.labels.tolist(),
        ).save(out, self.name)


def predict_scenes(
    images: Sequence[Path | Url],
    model_name: str | os.PathLike[str],
    runtime: RuntimeName,
    out: Path,
    search: PredictOptions,
    workers: Workers,
    min_score: float | None = None,
    formats: tuple[str, ...] | None = None,
) -> dict[str, Detections]:
    """Writes and returns every readable scene's results, by its name. It then fails if there was any other."""
    path, model = locate_model(model_name), load_model(model_name)
    search.tiling(model.info)
    scans, digest = model.info.network.kind == "scan", model.digest()
    runtime = runtime if workers.scheduler else choose_runtime(runtime)  # A cluster's workers each choose their own.
    if not scans and set(formats or ()) & set(PIXEL_FORMATS):
        raise InputError(
            f"--format {' and '.join(PIXEL_FORMATS)} are maps of classes, which only the scanning network makes"
        )
    _remember(model, digest, runtime)
    request = Request(path, digest, runtime, search, min_score, formats, out.absolute(), scans)
    with holding(out, "predicting", wait=True):
        folder = OutputFolder(request.out)
        if folder.index.version < RESULTS_VERSION:
            old_settings = results_of_0_3.settings_in_0_3(path, model, runtime, search, min_score)
            files = [image for image in images if isinstance(image, Path)]
            results_of_0_3.upgrade(folder, files, digest, old_settings, request.settings)
        return _predict(request, folder, images, model.info, workers, out)


def _predict(
    request: Request, folder: OutputFolder, images: Sequence[Path | Url], info: ModelInfo, workers: Workers, out: Path
) -> dict[str, Detections]:
    same_model = folder.index.model == request.digest
    jobs = [SceneJob(request, image, name) for image, name in zip(images, folder.name(images), strict=True)]
    jobs = [job.resumed() for job in jobs] if same_model else jobs
    waiting = [job for job in jobs if not job.done]
    task_numbers = [TASK_FORMATS[name] for name in request.formats or () if name in TASK_FORMATS]
    summaries = [request.out / file for task in task_numbers for file in tasks.file_names(task, info.classes)]
    class_files = [request.out / CLASSES_FILE] if "yolo" in request.scene_formats() else []
    ledger.check([*(file for job in waiting for file in job.files()), *summaries, *class_files])

    redone = [job for job in jobs if not job.searched and FinishedScene.path(request.out, job.name).exists()]
    if same_model:
        outdated = set(folder.summaries() if redone or folder.superseded else ()).difference(summaries)
    else:
        outdated = set(folder.check_replaceable([job.name for job in jobs]))
        for job in redone:  # A mistake in the options must not cost the other model's results.
            job.rehearse()
    folder.claim(request.digest, outdated)
    if outdated:
        logger.info(f"Removed {len(outdated)} files of {'earlier detections' if same_model else 'another model'}")
    for file in class_files:
        ledger.write(file, "".join(f"{name}\n" for name in info.classes).encode())

    if len(waiting) < len(jobs):
        logger.info(f"Skipping {len(jobs) - len(waiting)} finished scenes")
    if workers.count == 1 and not workers.scheduler:
        outcomes = _detector(request).each_scene(SceneJob.run, waiting, lambda job: job.image)
    else:
        outcomes = workers.run(SceneJob.run, waiting)
    errors = {job.name: result for job, result in outcomes if isinstance(result, InputError)}
    failures = {job.name: errors[job.name] for job in waiting if job.name in errors}

    # Only the task files cover earlier runs' scenes too.
    names = sorted(folder.index.scenes) if task_numbers else [job.name for job in jobs]
    results = _results(request, [name for name in names if name not in failures], info)
    if results and task_numbers:
        tasks.write(request.out, task_numbers, tasks.Rows.of(results, info.classes))
    threshold = info.thresholds if request.min_score is None else request.min_score
    shown = {job.name: results[job.name].above(threshold) for job in jobs if job.name in results}
    _log_counts(list(shown.values()), out)
    raise_all(list(failures.values()), f"{len(failures)} of {len(jobs)} images failed.")
    return shown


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


def _results(request: Request, names: list[str], info: ModelInfo) -> dict[str, Detections]:
    """The detections of those scenes that were searched in this way, by this run or an earlier one."""
    records = ((name, FinishedScene.read(request.out, name)) for name in names)
    return {name: done.detections(info) for name, done in records if done and done.settings == request.settings}


def _log_counts(results: list[Detections], out: Path) -> None:
    if results:
        counts = Counter(name for found in results for name in found.names)
        summary = ", ".join(f"{name}: {count}" for name, count in counts.most_common()) or "nothing"
        images = "1 image" if len(results) == 1 else f"{len(results)} images"
        logger.info(f"Found in {images}: {summary}. The results are in {out}")
