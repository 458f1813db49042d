"""Progress bars on standard error."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def progress[Item](items: Iterable[Item], total: int, unit: str, done: int = 0, shown: bool = True) -> tqdm[Item]:
    """The items, with a bar and the time left once they prove slow. A log file gets a line twice a minute."""
    terminal = sys.stderr.isatty()
    return tqdm(
        items,
        total=total,
        initial=done,
        unit=unit,
        disable=not shown or total < 2,
        leave=not terminal,
        delay=1 if terminal else 10,
        mininterval=0.2 if terminal else 30,
        maxinterval=60,
    )
