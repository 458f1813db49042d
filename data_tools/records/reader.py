"""The TFRecord schema, parsed. This is the only module of ``data_tools`` that imports TensorFlow."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from data_tools.boxes import Floats, Ints
from data_tools.records.samples import FOOTER_BYTES, HEADER_BYTES

_SCHEMA = {
    "image/source_id": tf.io.FixedLenFeature([], tf.string),
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/placement": tf.io.FixedLenFeature([4], tf.float32),
    "image/object/rbox": tf.io.FixedLenSequenceFeature([5], tf.float32, allow_missing=True),
    "image/object/class/label": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
    "image/object/difficult": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
    "image/object/visible": tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
    "image/object/heading": tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
    "image/ignored/rbox": tf.io.FixedLenSequenceFeature([5], tf.float32, allow_missing=True),
    "image/unlabelled": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
    "image/mask": tf.io.FixedLenFeature([], tf.string, default_value=""),
}


class Record(NamedTuple):
    """A ``Sample`` as tensors, with its image decoded to [height, width, 3] RGB. The mask stays encoded."""

    scene: tf.Tensor
    image: tf.Tensor
    placement: tf.Tensor
    boxes: tf.Tensor
    labels: tf.Tensor
    difficult: tf.Tensor
    visible: tf.Tensor
    headings: tf.Tensor
    ignored: tf.Tensor
    unlabelled: tf.Tensor
    mask: tf.Tensor


def parse(serialised: tf.Tensor) -> Record:
    """Decodes one example."""
    values = tf.io.parse_single_example(serialised, _SCHEMA)
    headings, count = values["image/object/heading"], tf.size(values["image/object/class/label"])
    return Record(
        values["image/source_id"],
        tf.io.decode_jpeg(values["image/encoded"], 3, dct_method="INTEGER_ACCURATE"),
        values["image/placement"],
        values["image/object/rbox"],
        tf.cast(values["image/object/class/label"], tf.int32),
        values["image/object/difficult"] > 0,
        values["image/object/visible"],
        tf.pad(headings, [[0, count - tf.size(headings)]], constant_values=np.nan),
        values["image/ignored/rbox"],
        tf.cast(values["image/unlabelled"], tf.int32),
        values["image/mask"],
    )


def read_shards(paths: Iterable[Path], every: int = 1) -> tf.data.Dataset:
    """The ``Record``s of some TFRecord files, in order; with ``every``, only each n-th."""
    return tf.data.TFRecordDataset([str(path) for path in paths]).shard(every, 0).map(parse)


class Index:
    """Reads the examples of some TFRecord files in any order. Making it reads and checks each file once.

    Attributes:
        labels: The labels of each example's objects.
        boxes: Their boxes.
        with_headings: The labels of which some object has a heading.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.labels: list[Ints] = []
        self.boxes: list[Floats] = []
        self.with_headings: set[int] = set()
        places = []
        for number, path in enumerate(paths):
            start, end = HEADER_BYTES, path.stat().st_size
            for example in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
                places.append((number, len(example), start, end - start - len(example)))
                start += len(example) + FOOTER_BYTES + HEADER_BYTES
                feature = tf.train.Example.FromString(example).features.feature
                self.labels.append(np.array(feature["image/object/class/label"].int64_list.value, np.int64))
                self.boxes.append(np.reshape(feature["image/object/rbox"].float_list.value, (-1, 5)))
                known = np.flatnonzero(np.isfinite(feature["image/object/heading"].float_list.value))
                self.with_headings.update(self.labels[-1][known].tolist())
        self._paths, self._places = tf.constant(list(map(str, paths))), tf.constant(places, tf.int64)

    def read(self, number: tf.Tensor) -> tf.Tensor:
        """One serialised example: its file is read as a single record between a long header and a long footer."""
        file, length, before, after = tf.unstack(tf.gather(self._places, number))
        return tf.data.FixedLengthRecordDataset(
            tf.gather(self._paths, file), length, before, after
        ).get_single_element()
