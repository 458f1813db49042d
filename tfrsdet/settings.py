"""Experiments: every setting, its default, and how a YAML file and ``--set`` change them."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from data_tools.errors import InputError
from data_tools.files import read_yaml
from data_tools.framing import Colouring

Window = Literal["gaussian", "triangle"]
Percentile = Annotated[float, Field(ge=0, le=100)]
Precision = Literal["auto", "float32", "mixed_float16", "mixed_bfloat16"]


class Settings(pydantic.BaseModel):
    """An immutable group of settings in which a misspelt key is an error."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataSettings(Settings):
    """How scenes become network inputs."""

    mode: Literal["tile", "resize"] = "tile"
    size: int = Field(default=600, ge=64)
    overlap: NonNegativeInt = 150
    scales: tuple[PositiveFloat, ...] = Field(default=(1.0,), min_length=1)
    classes: tuple[str, ...] | None = None
    stretch: tuple[Percentile, Percentile] = Colouring().stretch

    @pydantic.model_validator(mode="after")
    def _tiles_advance(self) -> Self:
        if self.mode == "tile" and self.overlap >= self.size:
            raise ValueError(f"the overlap ({self.overlap}) must be less than the tile size ({self.size})")
        return self


class NetworkSettings(Settings):
    """The shape of the rotated detector. The defaults are the paper's network."""

    backbone: Literal["resnet50", "resnet18", "mobilenetv4_small"] = "resnet50"
    width: PositiveInt = 256
    top_level: int = Field(default=7, ge=5, le=7)
    batch_norm: bool = False
    attention: Literal["mfsm", "mfsm_light"] = "mfsm"
    share_attention: bool = True
    subnet_depth: PositiveInt = 4
    share_subnets: bool = True
    separable_p3: bool = False
    output_kernel: Literal[1, 3] = 3
    objective: Literal["aligned", "paper"] = "aligned"
    csl_window: Window = "gaussian"
    csl_radius: int = Field(default=6, ge=1, le=44)
    nms_iou: float = Field(default=0.3, gt=0, le=1)

    @pydantic.model_validator(mode="after")
    def _shared_subnets_are_alike(self) -> Self:
        if self.share_subnets and (self.separable_p3 or self.batch_norm):
            raise ValueError("separable_p3 and batch_norm need share_subnets: false")
        return self


class AugmentSettings(Settings):
    """The ranges that each training sample's random view is drawn from."""

    crop: int | None = Field(default=None, ge=64)
    rotate: float = Field(default=0.6, ge=0, le=1)
    quarter_turns: bool = True
    flip: bool = True
    scale: tuple[PositiveFloat, PositiveFloat] = (0.64, 1.42)
    shift: NonNegativeFloat = 0.15
    colour: float = Field(default=0.3, ge=0, lt=1)


class TrainSettings(Settings):
    """The schedule and the optimizer."""

    splits: tuple[str, ...] = Field(default=("train",), min_length=1)
    steps: PositiveInt = 60_000
    batch: PositiveInt = 4
    accumulate: PositiveInt = 1
    optimizer: Literal["adamw", "muon"] = "adamw"
    rate: PositiveFloat = 2e-4
    warmup: NonNegativeInt = 200
    weight_decay: NonNegativeFloat = 0.05
    clip_norm: PositiveFloat = 10.0
    average: float = Field(default=0.998, ge=0, lt=1)
    pretrained: bool | str = True
    freeze_backbone_norm: bool = True
    freeze_stages: NonNegativeInt = 2
    precision: Precision = "auto"
    xla: bool | Literal["auto"] = "auto"
    seed: NonNegativeInt = 0
    checkpoint_every: PositiveInt = 200
    validate_every: NonNegativeInt = 2000
    validate_images: PositiveInt = 500


class Experiment(Settings):
    """Everything that a run depends on, apart from its data."""

    data: DataSettings = DataSettings()
    network: NetworkSettings = NetworkSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()


def named_experiments() -> dict[str, Path]:
    """The experiments installed with the package, by name."""
    folder = Path(str(resources.files("tfrsdet.experiments")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_experiment(name: str, overrides: Sequence[str] = ()) -> Experiment:
    """Reads a named experiment or a YAML file, then applies ``section.key=value`` overrides."""
    path = _locate(name, Path())
    values = _read_with_bases(path, ())
    for override in overrides:
        values = _merged(values, _parse_override(override))
    try:
        return Experiment.model_validate(values)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        keys = [str(part) for part in problem["loc"]]
        setting = ".".join(keys[:2])
        given = [text for text in overrides if f"{text.partition('=')[0]}.".startswith(f"{setting}.")]
        where = f"--set {given[-1]}" if given else f"{path}:{_line_of(path, keys)}"
        raise InputError(f"{where}: {_explain(problem['type'], problem['msg'], keys)}") from None


def _explain(kind: str, message: str, keys: list[str]) -> str:
    if kind != "extra_forbidden":
        return f"{'.'.join(keys[:2])}: {message.removeprefix('Value error, ')}"
    group = Experiment() if len(keys) == 1 else getattr(Experiment(), keys[0])
    return f"unknown setting {'.'.join(keys)!r}; choose from {', '.join(type(group).model_fields)}"


def _locate(name: str, folder: Path) -> Path:
    named = named_experiments()
    if name in named:
        return named[name]
    if (folder / name).is_file():
        return folder / name
    raise InputError(f"{name}: no such experiment; give a YAML file or one of {', '.join(named)}")


def _read_with_bases(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path}: the experiment is its own base")
    values = read_yaml(path)
    if "base" not in values:
        return values
    base = _locate(str(values.pop("base")), path.parent)
    return _merged(_read_with_bases(base, (*children, path.resolve())), values)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_groups else value
    return merged


def _parse_override(text: str) -> dict[str, Any]:
    name, equals, value = text.partition("=")
    section, dot, key = name.partition(".")
    if not (equals and dot):
        raise InputError(f"--set {text}: expected section.key=value, such as train.batch=8")
    try:
        return {section: {key: yaml.safe_load(value)}}
    except yaml.YAMLError:
        raise InputError(f"--set {text}: the value is not valid YAML") from None


def _line_of(path: Path, keys: list[str]) -> int:
    """The line of the deepest of the nested ``keys`` that the file spells out."""
    node, line = yaml.compose(path.read_bytes(), yaml.SafeLoader), 1
    for key in keys:
        for name, child in node.value if isinstance(node, yaml.MappingNode) else ():
            if name.value == key:
                node, line = child, name.start_mark.line + 1
    return line
