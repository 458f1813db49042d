"""What is trained on when. The answer depends only on the seed and the position, so a resumed run is exact."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from data_tools.boxes import Ints

ANY_CLASS, NO_SAMPLE = -1, -1
# Balanced batches give one place in so many to a sample that holds no object, if there are such.
BACKGROUND_EVERY = 8
MOST_CLOUD, MOST_HAZE = 0.7, 0.5
# How many random numbers decide the geometry and colours of a mosaic half, and the sensor of a crop.
HALF_DRAWS, SENSOR_DRAWS = 14, 12


class Pick(NamedTuple):
    """A sample's index, and the class that it was drawn for."""

    sample: int
    label: int


class Order:
    """Endless shuffled passes over the samples or, with a ``balance``, over each class's samples in turn.

    Args:
        labels: Each sample's labels.
        balance: A class's turns follow its number of samples to the power ``1 - balance``. At 1, any run of picks
            that is a seventh longer than the number of classes holds every class.
    """

    def __init__(self, labels: Sequence[Ints], balance: float, seed: int) -> None:
        self.seed = seed
        classes = np.unique(np.concatenate(labels)).tolist() if balance else []
        self.pools = [(label, np.flatnonzero([label in held for held in labels])) for label in classes]
        self.background = np.flatnonzero([not len(held) for held in labels] if classes else [])
        self.pools = self.pools or [(ANY_CLASS, np.arange(len(labels)))]
        weights = np.array([len(pool) for _, pool in self.pools]) ** (1.0 - balance)
        self.turns = np.rint(weights / weights.min()).astype(int).tolist()
        # A round has each pool's turns evenly spread, as (when, pool, turn).
        self.round = sorted(((n + 0.5) / turns, pool, n) for pool, turns in enumerate(self.turns) for n in range(turns))

    def __getitem__(self, position: int) -> Pick:
        if len(self.background):
            earlier, place = divmod(position, BACKGROUND_EVERY)
            if place == BACKGROUND_EVERY - 1:
                return self._from(ANY_CLASS, self.background, earlier)
            position -= earlier
        rounds, place = divmod(position, len(self.round))
        _, pool, turn = self.round[place]
        return self._from(*self.pools[pool], rounds * self.turns[pool] + turn)

    def _from(self, label: int, pool: Ints, turn: int) -> Pick:
        epoch, place = divmod(turn, len(pool))
        return Pick(int(pool[_shuffled(len(pool), (self.seed, label + 1, epoch))[place]]), label)


class Plan(NamedTuple):
    """All the random choices of one crop. Fields that start with [2] describe the two halves of a mosaic.

    Attributes:
        samples: [2] indices; the second is ``NO_SAMPLE`` unless the crop is a mosaic.
        labels: [2], the class that each was drawn for.
        windows: [2, 4], the (left, top, right, bottom) of the crop that each fills.
        draws: [2, HALF_DRAWS] random numbers from 0 to 1.
        weather: (cloud cover, haze).
        sensor: [SENSOR_DRAWS] random numbers, or zeros if the crop stays as its own sensor saw it.
    """

    samples: Any
    labels: Any
    windows: Any
    draws: Any
    weather: Any
    sensor: Any
    seed: Any


def plan_crop(position: int, order: Order, size: int, mosaic: float, weather: float, sensor: float) -> Plan:
    """The crop at a position of the run. The last three arguments are the shares of crops that get each effect."""
    seed = (order.seed, position)
    rng = np.random.default_rng(seed)
    picks, windows = [order[position], Pick(NO_SAMPLE, ANY_CLASS)], np.array([[0, 0, size, size]] * 2, np.float32)
    if rng.random() < mosaic:
        axis, picks[1] = rng.integers(2), order[int(rng.integers(2**31))]
        windows[0, 2 + axis] = windows[1, axis] = round(size * rng.uniform(0.3, 0.7))
    veil = rng.random(2) * (MOST_CLOUD, MOST_HAZE) * (rng.random() < weather)
    draws = rng.random((2, HALF_DRAWS), np.float32)
    rendering = rng.random(SENSOR_DRAWS, np.float32) * (rng.random() < sensor)
    samples, labels = np.array(picks, np.int32).T
    return Plan(samples, labels, windows, draws, veil.astype(np.float32), rendering, seed)


@lru_cache(maxsize=1024)
def _shuffled(count: int, seed: tuple[int, ...]) -> Ints:
    return np.random.default_rng(seed).permutation(count)
