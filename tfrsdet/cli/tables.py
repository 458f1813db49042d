"""Plain-text tables on standard output."""

from collections.abc import Sequence


def print_table(header: Sequence[str], rows: Sequence[Sequence[str | int | float | None]], digits: int = 1) -> None:
    """The first column is aligned left and the rest right. Floats are shown as percentages."""

    def text(value: str | int | float | None) -> str:
        return f"{100 * value:.{digits}f}" if isinstance(value, float) else "" if value is None else str(value)

    lines = [list(header), *(list(map(text, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)]).rstrip())
