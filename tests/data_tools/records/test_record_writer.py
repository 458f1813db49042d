import numpy as np
import pytest
import tensorflow as tf

from data_tools.records.samples import Sample
from data_tools.records.writer import to_record


@pytest.mark.parametrize(("count", "turn", "mask"), [(0, 0, b""), (3, 15.0, b"mask"), (5000, 0, b"")])
def test_a_record_has_tensorflows_own_bytes(tmp_path, count, turn, mask):
    random = np.random.default_rng(count)
    objects = (
        random.random((count, 5)),
        random.integers(0, 9999, count),
        random.random(count) < 0.5,
        random.random(count),
    )
    extras = (random.random(count), random.random((2, 5)), np.array([1, 300]))
    extras = extras if turn else (np.full(count, np.nan), np.empty((0, 5)), np.empty(0, int))
    sample = Sample("港 1", random.bytes(50 + 9 * count), random.random(4), *objects, *extras, turn, mask)
    example = tf.train.Example()
    feature = example.features.feature
    feature["image/source_id"].bytes_list.value.append(sample.scene.encode())
    feature["image/encoded"].bytes_list.value.append(sample.image)
    feature["image/placement"].float_list.value.extend(sample.placement)
    feature["image/object/rbox"].float_list.value.extend(sample.boxes.ravel())
    feature["image/object/class/label"].int64_list.value.extend(sample.labels)
    feature["image/object/difficult"].int64_list.value.extend(sample.difficult.astype(int))
    feature["image/object/visible"].float_list.value.extend(sample.visible)
    if turn:
        feature["image/turn"].float_list.value.append(turn)
        feature["image/mask"].bytes_list.value.append(mask)
        feature["image/object/heading"].float_list.value.extend(sample.headings)
        feature["image/ignored/rbox"].float_list.value.extend(sample.ignored.ravel())
        feature["image/unlabelled"].int64_list.value.extend(sample.unlabelled)
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        writer.write(example.SerializeToString(deterministic=True))
    assert to_record(sample) == (tmp_path / "theirs").read_bytes()
