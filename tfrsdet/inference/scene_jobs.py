"""The work on one scene, which is the same in this process, on a local worker and on a cluster."""

from dataclasses import dataclass, replace
from pathlib import Path

from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.files.urls import Url
from data_tools.files.writing import fingerprint
from data_tools.raster.identity import Identity, glance, identity, stamp
from data_tools.raster.reading import Raster
from data_tools.results.outputs import (
    DEFAULT_FORMATS,
    PIXEL_FORMATS,
    SCENE_FORMATS,
    SceneFormat,
    SearchedScene,
)
from tfrsdet.config.own_parts import Parts
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.mosaic import search_amid_neighbours
from tfrsdet.inference.output_folder import FinishedScene, scene_results
from tfrsdet.inference.runtimes.selection import RuntimeName
from tfrsdet.inference.scaling import PredictOptions
from tfrsdet.inference.scanner import detector_of
from tfrsdet.inference.survey import Site
from tfrsdet.model_file import LOWEST_SCORE, Model, ModelInfo, load_model

_LATEST: dict[tuple[str, RuntimeName], Detector] = {}


@dataclass(frozen=True)
class Request:
    """What to do with every scene. Where ``formats``, ``min_score`` or ``classes`` is None, the default applies.

    Attributes:
        formats: Empty if the scenes go into one layer, and so need no files of their own.
        area: A digest of the polygons to search.
    """

    model: Path
    digest: str
    runtime: RuntimeName
    search: PredictOptions
    min_score: float | None
    formats: tuple[str, ...] | None
    out: Path
    scans: bool
    classes: tuple[str, ...] | None = None
    area: str | None = None
    mosaic: bool = False
    parts: Parts | None = None

    @property
    def settings(self) -> str:
        """Changes with anything but the image that the detections depend on."""
        return fingerprint(self.digest, self.runtime, self.search, self.min_score, self.classes, self.area, self.mosaic)

    def scene_formats(self) -> list[str]:
        """The formats that have a file a scene."""
        formats = DEFAULT_FORMATS + PIXEL_FORMATS * self.scans if self.formats is None else self.formats
        return [name for name in formats if name in SCENE_FORMATS]

    def threshold(self, info: ModelInfo) -> float | dict[str, float]:
        """The lowest score that is shown."""
        return info.thresholds if self.min_score is None else self.min_score


@dataclass(frozen=True)
class SceneJob:
    """One scene, and the name of its files.

    Attributes:
        searched: The folder has this scene's detections, made in this way from the scene as it is now.
        done: It also has the files that are asked for.
        corrected: The files of those detections that the user has edited since. They are left as they are.
    """

    request: Request
    site: Site
    name: str
    searched: bool = False
    done: bool = False
    corrected: frozenset[Path] = frozenset()

    @property
    def image(self) -> Path | Url:
        """Where the scene is."""
        return self.site.image

    def resumed(self) -> SceneJob:
        """The job, with what an earlier run has done of it."""
        request, out = self.request, self.request.out
        earlier = FinishedScene.read(out, self.name)
        if earlier is None or (earlier.settings, earlier.context) != (request.settings, self.site.context):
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

    def files_for(self, scene: SearchedScene) -> dict[Path, SceneFormat]:
        """Those that suit the scene. It fails now, rather than after the search, if a map cannot be made."""
        files = self.files()
        if self.request.formats is None and scene.georeference is None:
            return {file: kind for file, kind in files.items() if not kind.is_map}
        if any(kind.is_map for kind in files.values()):
            scene.place()
        return files

    def rehearse(self) -> None:
        """Fails as ``run`` would for a scene that cannot be opened, or does not suit the options."""
        with detector_for(self.request).open(self.image, self.request.search) as raster:
            self.files_for(SearchedScene.of(raster))

    def run(self) -> None:
        """Searches the scene and writes its files."""
        request, out, detector = self.request, self.request.out, detector_for(self.request)
        earlier = FinishedScene.read(out, self.name) if self.searched else None
        # Taken first, so that a change during the search shows in the next run.
        scene_stamp, scene_identity = stamp(self.image), earlier.identity if earlier else self._identity()
        with detector.open(self.image, request.search) as raster:
            scene = SearchedScene.of(raster, self.site.area)
            files = self.files_for(scene)
            if self.site.area is not None:
                raster.focus_on(self.site.area)
            found = earlier.detections(detector.info) if earlier and not request.scans else self._search(raster)
            shown = found.above(request.threshold(detector.info))
            contents = {file: kind.content(scene, shown) for file, kind in files.items()}
        if not earlier:
            FinishedScene.path(out, self.name).unlink(missing_ok=True)
            ledger.remove(file for file in scene_results(out, self.name) if file not in files)
        for file, content in contents.items():
            ledger.write(file, content)
        kept = [file for file in earlier.files if (out / file).is_file()] if earlier else []
        FinishedScene(
            settings=request.settings,
            context=self.site.context,
            image=str(self.image),
            identity=scene_identity,
            stamp=scene_stamp,
            formats=request.formats,
            files=sorted({*kept, *(file.name for file in files)}),
            polygons=found.polygons.ravel().tolist(),
            scores=found.scores.tolist(),
            labels=found.labels.tolist(),
        ).save(out, self.name)

    def _identity(self) -> Identity:
        return glance(self.image) if self.site.read_in_part and isinstance(self.image, Path) else identity(self.image)

    def _search(self, raster: Raster) -> Detections:
        """A folder keeps the low scores too, in case DOTA's files are asked for, now or later."""
        request, site, detector = self.request, self.site, detector_for(self.request)
        keeps_all = request.min_score is None and request.formats != ()
        floor = LOWEST_SCORE if keeps_all else request.threshold(detector.info)
        if site.neighbours:
            return search_amid_neighbours(detector, raster, site, request.search, floor).only(request.classes)
        found = detector.search(raster, request.search, floor, show_progress=True, area=site.area)
        return found.only(request.classes, site.area)


def detector_for(request: Request) -> Detector:
    """A worker loads the model for its first scene."""
    if detector := _LATEST.get((request.digest, request.runtime)):
        return detector
    model = load_model(request.model, request.parts)
    if model.digest() != request.digest:
        raise InputError(f"{request.model}: changed while it was in use; predict with a copy of a model in training")
    return remember(model, request.digest, request.runtime)


def remember(model: Model, digest: str, runtime: RuntimeName) -> Detector:
    """The model's detector, which this process keeps until it is asked for another."""
    detector = _LATEST.get((digest, runtime)) or detector_of(model, runtime)
    _LATEST.clear()
    return _LATEST.setdefault((digest, runtime), detector)
