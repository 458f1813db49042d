"""The one error that users are meant to see."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

# The exit status after Ctrl-C.
INTERRUPTED = 130

_BAD_PATH = {
    *(errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ELOOP),
}


class InputError(ValueError):
    """A file, folder or setting cannot be used. The message names it and says why."""


@contextmanager
def refusing_bad_paths() -> Iterator[None]:
    """Makes a path that cannot be used an ``InputError``. Other errors of the system, such as a full disk, pass."""
    try:
        yield
    except OSError as error:
        if error.errno not in _BAD_PATH or not error.filename:
            raise
        raise InputError(f"{error.filename}: {error.strerror}") from None


def missing(path: Path, wanted: str) -> InputError:
    """The error for a path that does not hold what is wanted. If it cannot be looked up, this raises the reason."""
    with refusing_bad_paths(), suppress(FileNotFoundError, NotADirectoryError, ValueError):
        path.stat()
    return InputError(f"{path}: no such {wanted}")


def raise_all(errors: Sequence[InputError], outcome: str) -> None:
    """If there are any errors, raises one that has a line for each and ends with the outcome."""
    if errors:
        raise InputError("\n".join([*sorted(map(str, errors)), outcome]))
