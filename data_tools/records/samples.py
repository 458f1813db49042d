"""What a folder of records holds: samples, and the manifest that describes them."""

from pathlib import Path
from typing import NamedTuple

import pydantic

from data_tools.boxes import Bools, Floats, Ints
from data_tools.errors import InputError
from data_tools.files.texts import read_json
from data_tools.files.writing import checksum
from data_tools.raster.input_spec import InputSpec
from data_tools.records.held_out import SplitScene, split_of_0_3

MANIFEST = "records.json"
RECORDS_VERSION = 2

# A record is its length, that length's checksum, the example, and the example's checksum.
HEADER_BYTES, FOOTER_BYTES = 12, 4


class Sample(NamedTuple):
    """One tile or whole image, and its objects.

    Attributes:
        scene: The name of the scene that it comes from.
        image: JPEG bytes.
        placement: (x, y, sx, sy): a point of the scene is scaled by (sx, sy), turned, and moved by -(x, y).
        visible: The share of each object that lies in the sample.
        headings: Of each object whose first edge may be its front, and NaN for the others.
        ignored: [m, 5] boxes around what is neither object nor background.
        unlabelled: The classes that its source does not label.
        turn: Degrees about the origin, in the sense of a box's angle.
        mask: If asked for, PNG bytes: 0 for background, or one more than the label of the object at each pixel.
    """

    scene: str
    image: bytes
    placement: Floats
    boxes: Floats
    labels: Ints
    difficult: Bools
    visible: Floats
    headings: Floats
    ignored: Floats
    unlabelled: Ints
    turn: float = 0.0
    mask: bytes = b""


class Shard(pydantic.BaseModel, frozen=True):
    """One TFRecord file. Its name ends in a digest of its content.

    Attributes:
        scales: For each scene, the network's pixels per pixel of the scene.
        resolutions: For each scene where it is known, the metres per pixel of the network.
        scenes: The names of its scenes.
        likenesses: Of those scenes, by which a model knows what it was trained on.
        made_from: A digest of the images, labels and settings that went into it.
        former_file: The shard of format 1 that it was made again from, by whose name runs still know it.
    """

    file: str
    split: str
    samples: int
    objects: int
    scales: tuple[float, ...]
    resolutions: tuple[float, ...]
    scenes: tuple[str, ...] = ()
    likenesses: tuple[str, ...] = ()
    made_from: str = ""
    checksum: str = ""
    former_file: str = ""

    def is_whole(self, folder: Path) -> bool:
        """Whether the file is there as it was written. Format 1 has no checksums, so its samples are counted."""
        path = folder / self.file
        if not path.is_file():
            return False
        return checksum(path) == self.checksum if self.checksum else _count_records(path) == self.samples


class Manifest(pydantic.BaseModel, frozen=True):
    """``records.json``. It is written last, so records without it are unfinished.

    Attributes:
        our_split: If the source had no split, the one that ``convert`` made.
        headings: The classes whose first edge was said to be their front.
    """

    version: int = RECORDS_VERSION
    classes: tuple[str, ...]
    framing: InputSpec
    longest_side: int
    shards: tuple[Shard, ...]
    masks: bool = False
    our_split: tuple[SplitScene, ...] = ()
    headings: tuple[str, ...] = ()

    def shards_of(self, *splits: str) -> list[Shard]:
        """The shards of the given splits that are not empty."""
        return [shard for shard in self.shards if shard.split in splits and shard.samples]

    def splits(self) -> list[str]:
        """The splits that have samples."""
        return sorted({shard.split for shard in self.shards if shard.samples})


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a finished folder of records."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder}: no finished records here ({MANIFEST} is missing); make them with tfrsdet convert")
    values = read_json(path)
    if isinstance(values, dict) and values.get("version") not in range(1, RECORDS_VERSION + 1):
        raise InputError(f"{path}: records of format {values.get('version')} need a newer tfrsdet")
    try:
        manifest = Manifest.model_validate(values)
        if held_out := values.get("held_out"):
            trained_on = [likeness for shard in manifest.shards_of("train") for likeness in shard.likenesses]
            return manifest.model_copy(update={"our_split": split_of_0_3(held_out, trained_on)})
    except ValueError, TypeError:
        raise InputError(f"{path}: not a manifest of tfrsdet records") from None
    return manifest


def _count_records(path: Path) -> int | None:
    """None if the file ends within a record."""
    count, end = 0, path.stat().st_size
    with path.open("rb") as file:
        while (start := file.tell()) < end:
            length = HEADER_BYTES + int.from_bytes(file.read(8), "little") + FOOTER_BYTES
            if start + length > end:
                return None
            file.seek(start + length)
            count += 1
    return count
