"""Predicts many scenes into a folder or one layer. Each scene is stored as it finishes, and a rerun skips it."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from data_tools.dataset import some_of
from data_tools.detections import Detections, summary
from data_tools.errors import InputError, raise_all
from data_tools.files import ledger
from data_tools.files.names import unique_names
from data_tools.files.urls import Url
from data_tools.files.writing import STATE_FOLDER, holding
from data_tools.formats.zones import Zones
from data_tools.parallel import Workers
from data_tools.raster.ground import overlapping
from data_tools.results import counts, one_layer, tasks
from data_tools.results.outputs import CLASSES_FILE, COUNTS_FILE, PIXEL_FORMATS, TASK_FORMATS
from tfrsdet.config.own_parts import Parts
from tfrsdet.inference import results_of_0_3
from tfrsdet.inference.mosaic import once_each
from tfrsdet.inference.output_folder import RESULTS_VERSION, FinishedScene, OutputFolder, paths_to_name
from tfrsdet.inference.runtimes.selection import RuntimeName, choose_runtime
from tfrsdet.inference.scaling import PredictOptions
from tfrsdet.inference.scene_jobs import Request, SceneJob, detector_for, remember
from tfrsdet.inference.survey import Site, Survey, survey
from tfrsdet.model_file import ModelInfo, load_model, locate_model

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Query:
    """What is wanted of the scenes. By default it is every object on each of them."""

    min_score: float | None = None
    formats: tuple[str, ...] | None = None
    classes: Sequence[str] | None = None
    area: Zones | None = None
    count_by: Zones | None = None
    mosaic: bool = False


class Outcome(NamedTuple):
    """Each searched scene's detections by its name, the counts by zone, and the pairs of scenes that both count."""

    scenes: dict[str, Detections]
    zone_counts: list[counts.ZoneCount]
    overlaps: list[tuple[str, str]]


class _Searched(NamedTuple):
    site: Site
    found: Detections


def predict_scenes(
    images: Sequence[Path | Url],
    model_name: str | os.PathLike[str],
    runtime: RuntimeName,
    out: Path,
    search: PredictOptions,
    workers: Workers,
    query: Query,
    parts: Parts | None = None,
) -> Outcome:
    """Writes and returns every readable scene's results. It then fails if there was any other scene."""
    path, model, is_layer = locate_model(model_name), load_model(model_name, parts), one_layer.is_layer(out)
    info, digest = model.info, model.digest()
    search.tiling(info)
    _check(query, info, out, is_layer)
    runtime = runtime if workers.scheduler else choose_runtime(runtime)  # A cluster's workers each choose their own.
    classes = remember(model, digest, runtime).classes_named(query.classes)
    # A layer's scenes wait in a hidden folder of results, which serves its name in any of the formats.
    work = (out.parent / STATE_FOLDER / "layers" / out.stem if is_layer else out).absolute()
    counts_file = out.with_suffix(f".{COUNTS_FILE}") if is_layer else out / COUNTS_FILE
    ledger.check([out] * is_layer + [counts_file] * bool(query.count_by))
    formats, area = () if is_layer else query.formats, query.area.digest if query.area else None
    scans = info.network.per_pixel
    request = Request(
        path, digest, runtime, search, query.min_score, formats, work, scans, classes, area, query.mosaic, parts
    )
    sites, failures = _survey(images, info, search, query, out, is_layer)

    with holding(work, "predicting", wait=True):
        folder = OutputFolder(work)
        if folder.index.version < RESULTS_VERSION:
            old_settings = results_of_0_3.settings_in_0_3(path, model, runtime, search, query.min_score)
            files = [image for image in images if isinstance(image, Path)]
            plain = replace(request, classes=None, area=None)
            results_of_0_3.upgrade(folder, files, digest, old_settings, plain.settings)
        searched = _predict(request, folder, sites, info, workers, counts_file, failures)
        if is_layer:
            names = dict(zip(images, unique_names(paths_to_name(images)), strict=True))
            searched = {names[scene.site.image]: scene for scene in searched.values()}
        if query.mosaic and searched:
            sites, results = map(list, zip(*searched.values(), strict=True))
            merged = map(_Searched, sites, once_each(sites, results, info.nms_iou), strict=True)
            searched = dict(zip(searched, merged, strict=True))
        outcome = Outcome({name: scene.found for name, scene in searched.items()}, [], [])
        if is_layer and searched:
            scenes = {name: one_layer.LayerScene(str(site.image), site.ground) for name, (site, _) in searched.items()}
            one_layer.write(out, work, scenes, outcome.scenes.items(), classes or info.classes)
        if query.count_by and searched:
            outcome.zone_counts.extend(_count(searched, query.count_by, classes or info.classes, counts_file))
    if (is_layer or query.count_by) and not query.mosaic:
        outcome.overlaps.extend(_overlaps(searched))
    _log_totals(list(outcome.scenes.values()), out)
    raise_all(failures, f"{len(failures)} of {len(images)} images failed.")
    return outcome


def _check(query: Query, info: ModelInfo, out: Path, is_layer: bool) -> None:
    if not info.network.per_pixel and set(query.formats or ()) & set(PIXEL_FORMATS):
        raise InputError(
            f"--format {' and '.join(PIXEL_FORMATS)} are maps of classes, which only the scanning network makes"
        )
    if is_layer and query.formats not in (None, (out.suffix[1:].lower(),)):
        raise InputError(f"{out}: is one file, whose suffix is its format; leave out --format, or name a folder")
    if query.mosaic and not is_layer:
        raise InputError("--mosaic makes one layer of the scenes, so --out must be a file such as all.gpkg")


def _survey(
    images: Sequence[Path | Url], info: ModelInfo, search: PredictOptions, query: Query, out: Path, is_layer: bool
) -> Survey:
    needs = {
        "--area cannot be laid over it": query.area,
        "--count-by cannot be laid over it": query.count_by,
        "it has no place in a mosaic": query.mosaic,
        "its boxes cannot go on a map; write a .csv file or a folder": is_layer and out.suffix.lower() != ".csv",
    }
    if not (is_layer or any(needs.values())):
        return Survey(list(map(Site, images)), [])
    for line in (line for zones in (query.area, query.count_by) if zones for line in zones.notes.lines()):
        logger.warning(line)
    found = survey(images, info, search, query.area, query.mosaic, next(filter(needs.get, needs), None))
    outside = sum(site.is_outside for site in found.sites)
    if outside == len(found.sites):
        raise_all(found.failures, f"{len(found.failures)} of {len(images)} images failed.")
        raise InputError(f"{query.area and query.area.source}: touches none of the scenes; check its CRS")
    if outside:
        logger.info(f"Leaving out {outside} of {len(images)} scenes, which the area does not touch")
    return found


def _predict(
    request: Request,
    folder: OutputFolder,
    sites: Sequence[Site],
    info: ModelInfo,
    workers: Workers,
    counts_file: Path,
    failed: list[InputError],
) -> dict[str, _Searched]:
    """Brings the folder up to date, and adds to ``failed``. A scene that the area misses loses its earlier results."""
    same_model = folder.index.model == request.digest
    names = folder.name([site.image for site in sites])
    given = [SceneJob(request, site, name) for site, name in zip(sites, names, strict=True)]
    given = [job.resumed() if same_model and not job.site.is_outside else job for job in given]
    jobs = [job for job in given if not job.site.is_outside]
    waiting = [job for job in jobs if not job.done]
    task_numbers = [TASK_FORMATS[name] for name in request.formats or () if name in TASK_FORMATS]
    summaries = [request.out / file for task in task_numbers for file in tasks.file_names(task, info.classes)]
    class_files = [request.out / CLASSES_FILE] if "yolo" in request.scene_formats() else []
    ledger.check([*(file for job in waiting for file in job.files()), *summaries, *class_files])

    redone = [job for job in given if not job.searched and FinishedScene.path(request.out, job.name).exists()]
    if same_model:
        outdated = set(folder.summaries() if redone or folder.superseded else ()).difference(summaries)
    else:
        outdated = set(folder.check_replaceable(names))
        for job in redone:  # A mistake in the options must not cost the other model's results.
            job.rehearse()
    folder.claim(request.digest, outdated, [job.name for job in redone if job.site.is_outside])
    if outdated:
        logger.info(f"Removed {len(outdated)} files of {'earlier detections' if same_model else 'another model'}")
    if (redone or not same_model) and counts_file.stem not in folder.index.scenes:
        ledger.remove([counts_file])
    for file in class_files:
        ledger.write(file, "".join(f"{name}\n" for name in info.classes).encode())

    if len(waiting) < len(jobs):
        logger.info(f"Skipping {len(jobs) - len(waiting)} finished scenes")
    # The scenes of a mosaic share their neighbours' geometries, which threads may not.
    if workers.count == 1 and not (workers.scheduler or request.mosaic):
        outcomes = detector_for(request).each_scene(SceneJob.run, waiting, lambda job: job.image)
    else:
        outcomes = workers.run(SceneJob.run, waiting)
    errors = {job.name: result for job, result in outcomes if isinstance(result, InputError)}
    failures = {job.name: errors[job.name] for job in waiting if job.name in errors}
    failed += failures.values()

    if task_numbers:  # Only these files cover earlier runs' scenes too.
        earlier = {name: _stored(request, name, info) for name in sorted(folder.index.scenes.keys() - failures.keys())}
        if results := {name: found for name, found in earlier.items() if found is not None}:
            tasks.write(request.out, task_numbers, tasks.Rows.of(results, info.classes))
    stored = ((job, _stored(request, job.name, info)) for job in jobs if job.name not in failures)
    threshold = request.threshold(info)
    return {job.name: _Searched(job.site, found.above(threshold)) for job, found in stored if found is not None}


def _stored(request: Request, name: str, info: ModelInfo) -> Detections | None:
    """A scene's detections, if it was searched in this way, by this run or an earlier one."""
    done = FinishedScene.read(request.out, name)
    return done.detections(info) if done and done.settings == request.settings else None


def _count(searched: dict[str, _Searched], zones: Zones, classes: Sequence[str], file: Path) -> list[counts.ZoneCount]:
    counter = counts.ZoneCounter(zones, classes)
    for name, (site, found) in searched.items():
        assert site.ground
        counter.add(name, site.ground, site.area, found)
    ledger.write(file, counts.to_csv(rows := counter.rows()).encode())
    logger.info(f"The counts by zone are in {file}")
    if unseen := counter.unseen():
        logger.warning(f"{zones.source}: nothing was searched in these zones, so they have no count: {some_of(unseen)}")
    if partly := counter.partly_seen():
        logger.warning(f"{zones.source}: the scenes show only a part of these zones: {some_of(partly)}")
    return rows


def _overlaps(searched: dict[str, _Searched]) -> list[tuple[str, str]]:
    grounds = {name: site.ground for name, (site, _) in searched.items() if site.ground}
    names = list(grounds)
    pairs = [(names[one], names[other]) for one, other in overlapping(list(grounds.values()))]
    if pairs:
        logger.warning(
            f"these scenes overlap, and each keeps its own objects there: {some_of(list(map(' with '.join, pairs)))}. "
            "If they are one ground rather than several dates, use --mosaic"
        )
    return pairs


def _log_totals(results: list[Detections], out: Path) -> None:
    if results:
        totals = Counter(name for found in results for name in found.names)
        images = "1 image" if len(results) == 1 else f"{len(results)} images"
        logger.info(f"Found in {images}: {summary(dict(totals.most_common()))}. The results are in {out}")
