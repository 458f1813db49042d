"""Writes samples as TFRecords of ``tf.train.Example``; ``records`` parses them.

Importing TensorFlow takes longer than converting a small data set, and each worker would have to. So the two wire
formats are spelt out here, and a test holds them to TensorFlow's own bytes.
"""

import struct
from collections.abc import Iterable

import google_crc32c
import numpy as np
from numpy.typing import ArrayLike

from data_tools.records.samples import Sample


def to_record(sample: Sample) -> bytes:
    """One record. A TFRecord file is any number of them, end to end."""
    features = {
        "image/encoded": _bytes(sample.image),
        "image/ignored/rbox": _floats(sample.ignored) if len(sample.ignored) else b"",
        "image/mask": sample.mask and _bytes(sample.mask),
        "image/object/class/label": _integers(sample.labels.tolist()),
        "image/object/difficult": _integers(sample.difficult.tolist()),
        "image/object/heading": b"" if np.isnan(sample.headings).all() else _floats(sample.headings),
        "image/object/rbox": _floats(sample.boxes),
        "image/object/visible": _floats(sample.visible),
        "image/placement": _floats(sample.placement),
        "image/source_id": _bytes(sample.scene.encode()),
        "image/turn": _floats(sample.turn) if sample.turn else b"",
        "image/unlabelled": _integers(sample.unlabelled.tolist()) if len(sample.unlabelled) else b"",
    }
    entries = (_field(1, _field(1, key.encode()) + _field(2, value)) for key, value in features.items() if value)
    example = _field(1, b"".join(entries))
    length = struct.pack("<Q", len(example))
    return b"".join([length, _checksum(length), example, _checksum(example)])


def _bytes(value: bytes) -> bytes:
    return _field(1, _field(1, value))


def _floats(values: ArrayLike) -> bytes:
    return _field(2, _packed(np.asarray(values, "<f4").tobytes()))


def _integers(values: Iterable[int]) -> bytes:
    return _field(3, _packed(b"".join(map(_varint, values))))


def _packed(values: bytes) -> bytes:
    return values and _field(1, values)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
