"""The one error that users are meant to see."""

from collections.abc import Sequence

# The exit status after Ctrl-C.
INTERRUPTED = 130


class InputError(ValueError):
    """A file, folder or setting cannot be used. The message names it and says why."""


def raise_all(errors: Sequence[InputError], outcome: str) -> None:
    """If there are any errors, raises one that has a line for each and ends with the outcome."""
    if errors:
        raise InputError("\n".join([*sorted(map(str, errors)), outcome]))
