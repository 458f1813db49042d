"""Each object's own cells, against a test of every cell in every object."""

import numpy as np
import pytest
import shapely
import tensorflow as tf

from data_tools.boxes import to_polygons
from tests.support import random_boxes
from tfrsdet.models.rotated.cells import fold_cells
from tfrsdet.models.targets import IGNORED, PADDING, Targets
from tfrsdet.ops.coding import Pyramid

BATCH, OBJECTS = 3, 40
# Of a 100 x 168 px view, whose sides are no multiples of the strides.
GRIDS, STRIDES = [(13, 21), (7, 11), (4, 6)], [8.0, 16.0, 32.0]
CENTRES = np.vstack([(np.argwhere(np.ones(g))[:, ::-1] + 0.5) * s for g, s in zip(GRIDS, STRIDES, strict=True)])


@tf.function(jit_compile=True)
def visits(targets):
    """[batch, cells, objects]: how often each cell was met inside each object."""

    def update(counts, pairs):
        places = tf.where(pairs.inside, pairs.cells * OBJECTS + pairs.objects, -1)
        return counts + tf.math.unsorted_segment_sum(tf.ones_like(places), places, counts.shape[0])

    shape, pyramid = tf.TensorShape([BATCH, len(CENTRES)]), Pyramid(tf.constant(GRIDS), tf.constant(STRIDES))
    counts = fold_cells(targets, pyramid, shape, tf.zeros(shape.num_elements() * OBJECTS, tf.int32), update)
    return tf.reshape(counts, [*shape, OBJECTS])


@pytest.mark.parametrize(
    ("seed", "longest", "padding"), [(0, 12, 0.3), (1, 80, 0.3), (2, 900, 0), (3, 80, 0.95), (4, 9, 1)]
)
def test_every_object_meets_each_cell_inside_it_once(seed, longest, padding):
    random = np.random.default_rng(seed)
    # Some lie partly or wholly outside the view, and the longest cover all of it.
    boxes = (random_boxes(seed, BATCH * OBJECTS, 240, longest) - [40, 60, 0, 0, 0]).astype(np.float32)
    labels = np.where(random.random(len(boxes)) < padding, PADDING, random.choice([0, 1, IGNORED], len(boxes)))
    widened = shapely.polygons(to_polygons(np.maximum(boxes, [-np.inf, -np.inf, 16, 16, -np.inf])))
    inside = shapely.intersects_xy(widened[:, None], CENTRES) & (labels != PADDING)[:, None]
    fields = (
        boxes.reshape(BATCH, OBJECTS, 5),
        labels.astype(np.int32).reshape(BATCH, -1),
        boxes[:, 0].reshape(BATCH, -1),
    )
    met = visits(Targets(*map(tf.constant, fields))).numpy()
    np.testing.assert_array_equal(met.transpose(0, 2, 1).reshape(inside.shape), inside)
    assert inside.any() == (padding < 1)
