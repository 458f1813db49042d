"""Which sample is trained on when. The answer depends only on the seed and the position, so a resume is exact."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from data_tools.boxes import Ints

ANY_CLASS = -1
# Balanced batches give one place in so many to a sample that holds no object, if there are such.
BACKGROUND_EVERY = 8


class Pick(NamedTuple):
    """A sample's index, and the class that it was drawn for."""

    sample: int
    label: int


class Order:
    """Endless shuffled passes over the samples or, if ``balanced``, over each class's samples with the classes in turn.

    Any run of balanced picks that is a seventh longer than the number of classes holds every class.

    Args:
        labels: Each sample's labels.
    """

    def __init__(self, labels: Sequence[Ints], balanced: bool, seed: int) -> None:
        self.seed = seed
        classes = np.unique(np.concatenate(labels)).tolist() if balanced else []
        self.pools = [(label, np.flatnonzero([label in held for held in labels])) for label in classes]
        self.background = np.flatnonzero([not len(held) for held in labels] if classes else [])
        self.pools = self.pools or [(ANY_CLASS, np.arange(len(labels)))]

    def __getitem__(self, position: int) -> Pick:
        if len(self.background):
            earlier, place = divmod(position, BACKGROUND_EVERY)
            if place == BACKGROUND_EVERY - 1:
                return self._from(ANY_CLASS, self.background, earlier)
            position -= earlier
        turn, pool = divmod(position, len(self.pools))
        return self._from(*self.pools[pool], turn)

    def _from(self, label: int, pool: Ints, turn: int) -> Pick:
        epoch, place = divmod(turn, len(pool))
        return Pick(int(pool[_shuffled(len(pool), (self.seed, label + 1, epoch))[place]]), label)


@lru_cache(maxsize=1024)
def _shuffled(count: int, seed: tuple[int, ...]) -> Ints:
    return np.random.default_rng(seed).permutation(count)
