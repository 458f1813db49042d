"""What a runtime answers for one image."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

# Boxes, scores, labels and headings before NMS; or the scanning network's [height, width, 1 + classes] scores.
Answer = list[NDArray[Any]]


def split_answer(fields: Sequence[NDArray[Any]], count: int) -> list[Answer]:
    """The graph's outputs for a batch -> those of its first ``count`` images."""
    if len(fields) == 1:
        return [[scores] for scores in fields[0][:count]]
    return [[field[fields[-1] == index] for field in fields[:-1]] for index in range(count)]
