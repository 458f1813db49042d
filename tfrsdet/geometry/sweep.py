"""Finds the horizontal boxes that meet, by sorting them from left to right.

Unlike a tree, it costs almost nothing to build or to thin out, which NMS does again and again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_tools.boxes import Bools, Floats, Ints

# So many boxes at a time are compared with all the others in their stretch of x.
_CHUNK = 64
# Groups lie this far apart along x, so that a stretch seldom holds two of them.
_GROUP_SPACING = 2.0**20


class Sweep(NamedTuple):
    """Boxes in the order of their group and left side.

    Attributes:
        indices: [n], where each box was before sorting.
        groups: [n].
        spans: [2, n]: left and right, with each group moved apart.
        bounds: [4, n]: left, top, right and bottom. Rounding to float32 never parts two boxes that meet.
    """

    indices: Ints
    groups: Ints
    spans: Floats
    bounds: NDArray[np.float32]

    @classmethod
    def of(cls, bounds: Floats, groups: Ints) -> Sweep:
        """From [4, n] bounds and [n] groups."""
        spans = bounds[::2] + groups * _GROUP_SPACING
        order = np.argsort(spans[0])
        return cls(order, groups[order], spans.take(order, 1), bounds.astype(np.float32).take(order, 1))

    def take(self, chosen: Bools) -> Sweep:
        """Only the marked boxes."""
        places = np.flatnonzero(chosen)
        return Sweep._make(field.take(places, -1) for field in self)

    def pairs(self, other: Sweep) -> tuple[Ints, Ints]:
        """The ``indices`` of these boxes and of the others, for each pair of one group that meets."""
        starts = np.arange(0, len(self.indices), _CHUNK)
        firsts = np.searchsorted(np.maximum.accumulate(other.spans[1]), self.spans[0, starts])
        ends = np.searchsorted(other.spans[0], np.maximum.reduceat(self.spans[1], starts), "right")
        found = [np.empty((2, 0), np.int64)]
        for start, first, end in zip(starts.tolist(), firsts.tolist(), ends.tolist(), strict=True):
            if first < end:
                left, top, right, bottom = self.bounds[:, start : start + _CHUNK, None]
                lefts, tops, rights, bottoms = other.bounds[:, first:end]
                meeting = np.flatnonzero((lefts <= right) & (rights >= left) & (tops <= bottom) & (bottoms >= top))
                rows = meeting // (end - first)
                found.append(np.array([rows + start, meeting - rows * (end - first) + first]))
        rows, columns = np.concatenate(found, 1)
        alike = self.groups[rows] == other.groups[columns]
        return self.indices[rows[alike]], other.indices[columns[alike]]
