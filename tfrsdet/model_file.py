"""A trained model as data: what it is, and its weights. Loading one never runs code from the file."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from data_tools import limits
from data_tools.errors import InputError, missing, refusing_bad_paths
from data_tools.files.texts import read_text
from data_tools.files.writing import write_bytes
from data_tools.raster.input_spec import InputSpec
from data_tools.raster.similarity import PerceptualHash
from data_tools.records.held_out import SplitScene, split_of_0_3
from data_tools.startup import start_tensorflow
from tfrsdet.config.own_parts import Parts, with_parts
from tfrsdet.config.settings import Family, Overlap, PredictSettings, Rotated, Scan, Settings, Yolo, kind_of

MODEL_VERSION = 4
MODEL_FILE = "model.safetensors"
SAVEDMODEL_INFO = Path("assets.extra", "tfrsdet.json")

# Scoring, Task 1 files and the SavedModel keep scores down to this, because a threshold costs AP.
LOWEST_SCORE = 0.01
# Of a model that had no val split to choose its own on.
DEFAULT_THRESHOLD = 0.3

_COARSEST_BACKBONE_STRIDE = 32

Arrays = Mapping[str, NDArray[Any]]

logger = logging.getLogger(__name__)


class Member(Settings):
    """A network of a mixed model. ``answers`` has, for each of its own classes, the mixed model's label or -1."""

    network: Annotated[Rotated | Yolo, pydantic.Discriminator(kind_of)]
    answers: tuple[int, ...]


class MixedSettings(Family):
    """Networks that share the classes between them. The paths of member ``n``'s weights start with ``member<n>``."""

    kind: Literal["mixed"]
    members: tuple[Member, ...] = pydantic.Field(min_length=1, max_length=limits.MOST_CLASSES)
    nms_iou: Overlap

    @property
    def horizontal(self) -> bool:
        return all(member.network.horizontal for member in self.members)


StoredSettings = Annotated[
    Rotated | Yolo | Scan | Annotated[MixedSettings, pydantic.Tag("mixed")], pydantic.Discriminator(kind_of)
]


class ModelInfo(pydantic.BaseModel, frozen=True, allow_inf_nan=False):
    """Everything about a model but its weights.

    Attributes:
        scale: The typical number of the network's pixels per pixel of a training scene.
        predict: How it searches a scene. Its resolutions are in metres per pixel of the network.
        headings: The classes that it gives headings for.
        min_score: The default threshold of ``predict``, for the classes that have none in ``class_min_scores``.
        trained_on: The ``likeness`` of each scene that it, or a model that it started from, was trained on.
        scene_names: The names of those scenes, by likeness. Format 3 kept none.
        our_split: As in the manifest of its records, but what it was trained on all the same is not held out.
        steps_to_go: How many steps of its training were still to come.
    """

    version: int = MODEL_VERSION
    classes: tuple[str, ...] = pydantic.Field(min_length=1, max_length=limits.MOST_CLASSES)
    network: StoredSettings
    framing: InputSpec
    scale: pydantic.PositiveFloat = 1.0
    predict: PredictSettings = PredictSettings()
    headings: tuple[str, ...] = ()
    min_score: float = DEFAULT_THRESHOLD
    class_min_scores: dict[str, float] = {}
    trained_on: tuple[PerceptualHash, ...] = ()
    scene_names: dict[PerceptualHash, str] = {}
    our_split: tuple[SplitScene, ...] = ()
    steps_to_go: int = 0

    @property
    def thresholds(self) -> dict[str, float]:
        """The default threshold of each class."""
        return {name: self.class_min_scores.get(name, self.min_score) for name in self.classes}

    def margins(self, sides: Any) -> Any:
        """The padding after an array of an image's sides, with which the pyramid's levels line up as in training."""
        stride = _COARSEST_BACKBONE_STRIDE
        return (self.framing.size + stride - sides % stride) % stride  # In ONNX, a negative number's remainder differs.

    @property
    def upright(self) -> bool:
        """Whether all its boxes are horizontal."""
        return self.network.horizontal

    @property
    def nms_iou(self) -> float:
        """Above this IoU, the worse of two boxes is dropped."""
        return self.network.nms_iou


@dataclass(frozen=True)
class Model:
    """A model's description, and its weights by path."""

    info: ModelInfo
    weights: Arrays

    def save(self, path: Path, half: bool = False) -> None:
        """Writes one safetensors file. ``half`` stores kernels as float16; batch norm's statistics need the range."""
        weights = {
            name: value.astype(np.float16 if half and value.ndim > 1 else np.float32)
            for name, value in self.weights.items()
        }
        write_arrays(path, weights, self.info.model_dump_json())

    def digest(self) -> str:
        """Changes with the weights or the description, but not when a later format adds a field."""
        return digest_of(self.info.model_dump_json(exclude_defaults=True), self.weights)


def digest_of(description: str, weights: Arrays) -> str:
    """A short digest of a model's two parts."""
    digest = hashlib.sha256(description.encode())
    for name in sorted(weights):
        digest.update(np.ascontiguousarray(weights[name]).data)
    return digest.hexdigest()[:16]


def shipped_models() -> dict[str, Path]:
    """The models installed with the package, by name."""
    folder = Path(str(resources.files("tfrsdet") / "weights"))
    return {path.stem: path for path in sorted(folder.glob("*.safetensors"))}


def locate_model(name: str | os.PathLike[str]) -> Path:
    """The model file, or SavedModel folder, that a shipped name or a path stands for."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"expected a model's name or path, but got {type(name).__name__}")
    shipped, path = shipped_models(), Path(name).absolute()
    found = next((file for file in (path, path / MODEL_FILE) if file.is_file()), None)
    found = found or (path if (path / SAVEDMODEL_INFO).is_file() else None)
    if isinstance(name, str) and name in shipped:
        if found and found != path:
            raise InputError(f"{name}: is both a shipped model and a folder here; write ./{name} or {shipped[name]}")
        return shipped[name]
    if found is None:
        raise missing(Path(name), f"model; give a run folder, a SavedModel, or one of: {', '.join(shipped)}")
    return found


def load_model(name: str | os.PathLike[str], parts: Parts | None = None) -> Model:
    """A model that is ready to run. ``parts`` are the user's own that it was trained with; a loss is not needed."""
    model = read_model(name)
    network = with_parts(model.info.network, {role: code for role, code in (parts or {}).items() if role != "loss"})
    return Model(model.info.model_copy(update={"network": network}), model.weights)


@refusing_bad_paths()
def read_model(name: str | os.PathLike[str]) -> Model:
    """Reads a shipped model, a run folder, a model file or one of our SavedModels, as data."""
    path = locate_model(name)
    if path.is_file():
        weights, text = read_arrays(path)
        info = _parse_info(text, path)
    else:
        info = _parse_info(read_text(path / SAVEDMODEL_INFO), path)
        start_tensorflow()  # Only a SavedModel needs it to be read.
        from tfrsdet.models.exported import read_exported_weights

        weights = read_exported_weights(path)
    if info.steps_to_go:
        logger.warning(f"{os.fspath(name)}: its training is unfinished, with {info.steps_to_go} steps to go")
    return Model(info, weights)


def stored_description(path: Path) -> str:
    """The JSON text in a model file or SavedModel, in whatever format it was written."""
    return read_arrays(path)[1] if path.is_file() else read_text(path / SAVEDMODEL_INFO)


def write_arrays(path: Path, arrays: Arrays, note: str) -> None:
    """Writes named arrays and a text as a safetensors file, whole or not at all."""
    content = safetensors.numpy.save({name: np.asarray(array) for name, array in arrays.items()}, {"tfrsdet": note})
    write_bytes(path, content, durable=True)


def read_arrays(path: Path) -> tuple[Arrays, str]:
    """The inverse of ``write_arrays``."""
    limits.check(path, path.stat().st_size, limits.MODEL_BYTES, "bytes")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata()["tfrsdet"]  # noqa: SIM118
    except safetensors.SafetensorError, KeyError, TypeError:
        raise InputError(f"{path}: is damaged, or was not written by tfrsdet") from None


def _parse_info(text: str, path: Path) -> ModelInfo:
    try:
        values = json.loads(text)
        version = values["version"]
        info = ModelInfo.model_validate(_migrated(values)) if version <= MODEL_VERSION else None
    except ValueError, KeyError, TypeError, RecursionError:
        raise InputError(f"{path}: is not a tfrsdet model") from None
    if info is None:
        raise InputError(f"{path}: a model of format {version} needs a newer tfrsdet")
    return info


def _migrated(values: dict[str, Any]) -> dict[str, Any]:
    """Format 3 knew one resolution instead of a range, and its split by likeness. What else it lacks has defaults."""
    if resolution := values.get("resolution"):
        values = {**values, "predict": {"resolutions": (resolution, resolution)}}
    if held_out := values.get("held_out"):
        values = {**values, "our_split": split_of_0_3(held_out, values["trained_on"])}
    return {**values, "version": MODEL_VERSION}
