"""A folder of one model's results: which scene each name in it stands for, and what was found in each."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import pydantic

from data_tools.dataset import some_of
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.files import ledger
from data_tools.files.names import unique_names
from data_tools.files.texts import read_json
from data_tools.files.urls import Url, is_url
from data_tools.files.writing import STATE_FOLDER, write_text
from data_tools.raster.identity import Identity, glance, identities
from data_tools.results import tasks
from data_tools.results.outputs import CLASSES_FILE, COUNTS_FILE, SCENE_FORMATS
from tfrsdet.model_file import ModelInfo

RESULTS_VERSION = 3
_INDEX = Path(STATE_FOLDER, "ledger.json")

logger = logging.getLogger(__name__)


class FinishedScene(pydantic.BaseModel, frozen=True):
    """What is remembered of a finished scene. Its detections go down to the lowest score that any format takes.

    Attributes:
        settings: A digest of the model and the options.
        context: Its ``Site``'s.
        image: Where the image was when the files were written.
        formats: Those that were last asked for.
        files: All that were written from these detections.
    """

    settings: str
    context: str = ""
    image: str
    identity: Identity = ()
    stamp: str = ""
    formats: tuple[str, ...] | None
    files: list[str]
    polygons: list[float]
    scores: list[float]
    labels: list[int]

    @classmethod
    def read(cls, out: Path, name: str) -> FinishedScene | None:
        """None unless the scene of this name is finished."""
        try:
            return cls.model_validate_json(cls.path(out, name).read_bytes())
        except FileNotFoundError, pydantic.ValidationError:
            return None

    @staticmethod
    def path(out: Path, name: str) -> Path:
        """Where it is stored."""
        return out / STATE_FOLDER / "scenes" / f"{name}.json"

    def save(self, out: Path, name: str) -> None:
        """Marks the scene as finished."""
        write_text(self.path(out, name), self.model_dump_json())

    def detections(self, info: ModelInfo) -> Detections:
        """What the model found."""
        polygons, labels = np.reshape(self.polygons, (-1, 4, 2)), np.array(self.labels, np.int64)
        return Detections(polygons, np.array(self.scores), labels, info.classes, heading_classes=info.headings)


class Index(pydantic.BaseModel):
    """``ledger.json``: the digest of the folder's model, and the image that each scene name there stands for."""

    version: int = RESULTS_VERSION
    model: str = ""
    scenes: dict[str, str] = {}


class OutputFolder:
    """The folder and its index, which is empty if nothing was ever predicted there. Only ``claim`` changes it.

    Attributes:
        superseded: The scenes whose images have come again under other file names, and so get new names here too.
    """

    def __init__(self, path: Path) -> None:
        self.path, file = path, path / _INDEX
        try:
            self.index = Index.model_validate(read_json(file)) if file.is_file() else Index()
        except ValueError:
            raise InputError(f"{file}: is damaged; choose another --out") from None
        if self.index.version > RESULTS_VERSION:
            raise InputError(f"{file}: results of format {self.index.version} need a newer tfrsdet")
        self.superseded: list[str] = []

    def name(self, images: Sequence[Path | Url]) -> list[str]:
        """An image keeps its name in the folder, even if it has moved. A new one gets one that no other has there."""
        scenes = self.index.scenes
        self._follow_moves([image for image in images if isinstance(image, Path)])
        known = set(scenes.values())
        new = [image for image in images if str(image) not in known]
        paths, taken = paths_to_name(new), [*scenes, Path(CLASSES_FILE).stem, Path(COUNTS_FILE).stem]
        for image, path, name in zip(new, paths, unique_names(paths, taken), strict=True):
            scenes[name] = str(image)
            if name != path.stem and STATE_FOLDER not in self.path.parts:
                logger.info(f"{image}: its name is taken, so its results are called {name}")
        names = {image: name for name, image in scenes.items()}
        return [names[str(image)] for image in images]

    def _follow_moves(self, images: Sequence[Path]) -> None:
        """A new image is an earlier one that has moved, if that one is gone and its file had the same content."""
        scenes, known = self.index.scenes, set(self.index.scenes.values())
        new = [image for image in images if str(image) not in known]
        gone = defaultdict(list)
        for name in [name for name, image in scenes.items() if new and not (is_url(image) or Path(image).exists())]:
            if finished := FinishedScene.read(self.path, name):
                gone[finished.identity[:1]].append(name)
            elif not any(file.exists() for file in scene_results(self.path, name)):
                del scenes[name]
        arrivals = list(zip(new, identities(new), strict=True)) if gone else []
        renamed = []
        for image, whole in arrivals:
            identity = whole if gone[whole[:1]] or not whole[0] else glance(image)
            ends = {name: _shared_end(Path(scenes[name]), image) for name in gone[identity[:1]]}
            if any(ends.values()):
                name = max(ends, key=ends.__getitem__)
                gone[identity[:1]].remove(name)
                scenes[name] = str(image)
            else:
                renamed.append(identity[:1])
        self.superseded = [gone[content].pop() for content in renamed if gone[content]]

    def summaries(self) -> list[Path]:
        """Our files that cover all scenes."""
        return tasks.written_in(self.path)

    def check_replaceable(self, names: Collection[str]) -> list[Path]:
        """The files of the folder's model, if another may replace them all by searching the scenes of these names."""
        written, summaries = set(ledger.written_in(self.path)), self.summaries()
        files = {name: written.intersection(scene_results(self.path, name)) for name in self.index.scenes}
        if summaries and not any(FinishedScene.path(self.path, name).exists() for name in files):
            raise InputError(f"{self.path}: holds the results of merge; choose another --out")
        others = [
            name
            for name in files.keys() - {*names, *self.superseded}
            if files[name] or (summaries and FinishedScene.path(self.path, name).exists())
        ]
        if others:
            cause = "another model" if self.index.model else "another model, or of tfrsdet 0.3.0 with other options"
            raise InputError(
                f"{self.path}: holds results of {cause}, for {some_of(sorted(others))}; "
                "choose another --out, or predict those images too"
            )
        theirs = sorted({*summaries, *written & {self.path / CLASSES_FILE}}.union(*files.values()))
        ledger.check(theirs)
        return theirs

    def claim(self, model: str, outdated: Iterable[Path], dropped: Sequence[str]) -> None:
        """Makes it this model's folder, without the outdated files, and the dropped and the superseded scenes."""
        dropped = [*dropped, *self.superseded]
        ledger.remove([*outdated, *(file for name in dropped for file in scene_results(self.path, name))])
        for name in self.index.scenes if model != self.index.model else dropped:
            FinishedScene.path(self.path, name).unlink(missing_ok=True)
        self.index = Index(model=model, scenes=self.index.scenes)
        write_text(self.path / _INDEX, self.index.model_dump_json())


def paths_to_name(images: Sequence[Path | Url]) -> list[Path]:
    """The paths from which scenes get their names."""
    return [image.as_path() if isinstance(image, Url) else image for image in images]


def scene_results(out: Path, name: str) -> list[Path]:
    """The file that a scene would have in each format."""
    return [out / (name + kind.suffix) for kind in SCENE_FORMATS.values()]


def _shared_end(first: Path, second: Path) -> int:
    """How many names two paths share, counted from the file's own."""
    pairs = zip(first.parts[::-1], second.parts[::-1], strict=False)
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(first.parts))
