"""Every setting of an experiment, and its default."""

from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from data_tools.limits import LARGEST_TILE
from data_tools.raster.input_spec import BandSelection
from tfrsdet.config.own_parts import OwnPart

# The scanning network's output for a pixel depends on this many more on each side: 19 of window and 4 of contrast.
SCAN_MARGIN = 23

Window = Literal["gaussian", "triangle"]
Percentile = Annotated[float, Field(ge=0, le=100)]
Width = Annotated[int, Field(gt=0, le=2048)]
Anchors = Annotated[tuple[tuple[PositiveFloat, PositiveFloat], ...], Field(max_length=100)]
Overlap = Annotated[float, Field(gt=0, le=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Architecture = Literal["resnet50", "resnet18", "mobilenetv4_small", "darknet19"]
Precision = Literal["auto", "float32", "mixed_float16", "mixed_bfloat16"]


class Settings(pydantic.BaseModel):
    """An immutable group of settings in which a misspelt key is an error."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class DataSettings(Settings):
    """How scenes become network inputs."""

    mode: Literal["tile", "resize"] = "tile"
    size: int = Field(default=600, ge=64, le=LARGEST_TILE)
    overlap: NonNegativeInt = 150
    scales: tuple[Annotated[float, Field(gt=0, le=64)], ...] = Field(default=(1.0,), min_length=1)
    reduced: float | None = Field(default=None, gt=0, lt=1)
    adapt: bool = False
    classes: tuple[str, ...] | None = None
    headings: tuple[str, ...] | None = None
    incomplete: dict[str, tuple[str, ...]] = {}
    stretch: tuple[Percentile, Percentile] = BandSelection().stretch
    masks: bool = False
    fit: PositiveInt | None = None
    turn: float | None = Field(default=None, ge=1, le=360)
    seed: NonNegativeInt = 0

    @pydantic.model_validator(mode="after")
    def _tiles_advance(self) -> Self:
        if self.mode == "tile" and self.overlap >= self.size:
            raise ValueError(f"the overlap ({self.overlap}) must be less than the tile size ({self.size})")
        if self.mode != "tile" and (self.fit or self.turn or self.reduced):
            raise ValueError("fit, turn and reduced need mode: tile")
        return self


class Family(Settings):
    """The settings of a family of models. They also tell the rest of the package what its models can do.

    Attributes:
        per_pixel: It gives every pixel a class, and learns from masks.
        overlap: The one overlap that its tiles must have, if it is not free.
        steps: The distances between the pixels that it can be asked to look at.
        joins_views: What it finds in mirror images and at several zooms can be joined.
    """

    per_pixel: ClassVar[bool] = False
    learns_headings: ClassVar[bool] = False
    overlap: ClassVar[int | None] = None
    steps: ClassVar[tuple[int, ...]] = (1,)
    joins_views: ClassVar[bool] = True

    @property
    def horizontal(self) -> bool:
        """Whether all its boxes are horizontal."""
        return False


class RotatedSettings(Family):
    """The shape of the rotated detector. The defaults are the paper's network."""

    learns_headings: ClassVar[bool] = True

    kind: Literal["rotated"] = "rotated"
    backbone: Architecture | OwnPart = "resnet50"
    width: Width = 256
    fusion: Literal["fpn", "bidirectional"] | OwnPart = "bidirectional"
    first_level: int = Field(default=3, ge=2, le=3)
    top_level: int = Field(default=7, ge=5, le=7)
    batch_norm: bool = False
    attention: Literal["none", "se", "cbam", "mfsm", "mfsm_light"] | OwnPart = "mfsm"
    share_attention: bool = True
    subnet_depth: int = Field(default=4, ge=1, le=16)
    share_subnets: bool = True
    separable_p3: bool = False
    separable_p4: bool = False
    separable_fusion: bool = False
    output_kernel: Literal[1, 3] = 3
    objective: Literal["aligned", "paper"] = "aligned"
    anchors: Anchors = ()
    angle: Literal["regression", "csl"] = "csl"
    csl_window: Window = "gaussian"
    csl_radius: int = Field(default=6, ge=1, le=44)
    csl_weight: PositiveFloat = 0.08
    headings: bool = False
    nms_iou: Overlap = 0.3

    @pydantic.model_validator(mode="after")
    def _choices_go_together(self) -> Self:
        if self.share_subnets and (self.separable_p3 or self.separable_p4 or self.batch_norm):
            raise ValueError("separable_p3, separable_p4 and batch_norm need share_subnets: false")
        if self.anchors and self.objective != "paper":
            raise ValueError("anchors need objective: paper; the aligned objective has none")
        return self

    @property
    def levels(self) -> range:
        """The pyramid's levels; level ``n`` has the stride 2^n."""
        return range(self.first_level, self.top_level + 1)


class YoloSettings(Family):
    """YOLOv2. ``anchors`` are widths and heights in pixels; without any, training clusters five from its records."""

    kind: Literal["yolov2"]
    backbone: Architecture | OwnPart = "darknet19"
    width: Width = 1024
    anchors: Anchors = ()
    nms_iou: Overlap = 0.45

    @property
    def horizontal(self) -> bool:
        return True


class ScanSettings(Family):
    """The scanning network: the feature maps of its three 6 x 6 convolutions, and its dropout."""

    per_pixel: ClassVar[bool] = True
    overlap: ClassVar[int | None] = 2 * SCAN_MARGIN  # Just enough for every pixel to have its window in some tile.
    steps: ClassVar[tuple[int, ...]] = (1, 2, 4)
    joins_views: ClassVar[bool] = False
    nms_iou: ClassVar[float] = 1.0  # Its regions are never suppressed.

    kind: Literal["scan"]
    maps: tuple[Width, Width, Width] = (136, 272, 544)
    dropout: float = Field(default=0.05, ge=0, lt=1)


def kind_of(values: Any) -> str:
    """Which network some settings, parsed or not, describe."""
    return str(values.get("kind", "rotated") if isinstance(values, dict) else getattr(values, "kind", "rotated"))


Rotated = Annotated[RotatedSettings, pydantic.Tag("rotated")]
Yolo = Annotated[YoloSettings, pydantic.Tag("yolov2")]
Scan = Annotated[ScanSettings, pydantic.Tag("scan")]
NetworkSettings = Annotated[Rotated | Yolo | Scan, pydantic.Discriminator(kind_of)]


class AugmentSettings(Settings):
    """The ranges that each training sample's random crop is drawn from."""

    crop: int | None = Field(default=None, ge=64)
    rotate: Share = 0.6
    quarter_turns: bool = True
    flip: bool = True
    scale: tuple[PositiveFloat, PositiveFloat] = (0.64, 1.42)
    shift: NonNegativeFloat = 0.15
    colour: float = Field(default=0.3, ge=0, lt=1)
    focus: Share = 0.0
    mosaic: Share = 0.0
    weather: Share = 0.0
    sensor: Share = 0.0


class TrainSettings(Settings):
    """The schedule and the optimizer. Unless ``steps`` is stated, the data decide it, and the default is the most."""

    splits: tuple[str, ...] = Field(default=("train",), min_length=1)
    steps: PositiveInt = 60_000
    batch: int = Field(default=4, gt=0, le=4096)
    accumulate: int = Field(default=1, gt=0, le=4096)
    balance: Share = 0.0
    loss: OwnPart | None = None
    optimizer: Literal["adamw", "muon"] = "adamw"
    rate: PositiveFloat = 2e-4
    final_rate: Share = 0.01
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


class PredictSettings(Settings):
    """How the trained model searches a scene unless it is told otherwise. What is not stated follows from the records.

    Attributes:
        reduced: A copy that is shrunk by this factor is searched too, for objects that are too large for a view.
        resolutions: The least and greatest metres per pixel at which a georeferenced scene is searched.
    """

    tile: int | None = Field(default=None, ge=64, le=LARGEST_TILE)
    overlap: NonNegativeInt | None = None
    reduced: float | None = Field(default=None, gt=0, lt=1)
    resolutions: tuple[PositiveFloat, PositiveFloat] | None = None

    @pydantic.model_validator(mode="after")
    def _resolutions_rise(self) -> Self:
        if self.resolutions and self.resolutions[0] > self.resolutions[1]:
            raise ValueError("resolutions are the finest and then the coarsest, in metres per pixel")
        return self


class Experiment(Settings):
    """Everything that a run depends on, apart from its data."""

    data: DataSettings = DataSettings()
    network: NetworkSettings = RotatedSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()
    predict: PredictSettings = PredictSettings()

    def flat(self) -> dict[str, Any]:
        """Every setting, by a name such as ``train.batch``."""
        return {f"{group}.{key}": value for group, values in self.model_dump().items() for key, value in values.items()}

    @pydantic.model_validator(mode="after")
    def _scanning_needs_tiles(self) -> Self:
        if self.network.per_pixel and not (self.data.mode == "tile" and self.data.masks):
            raise ValueError("the scanning network needs data.mode: tile and data.masks: true")
        return self
