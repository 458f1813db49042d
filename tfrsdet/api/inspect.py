"""``tfrsdet.inspect``: what a data set holds."""

from typing import Literal

from data_tools import inspection
from tfrsdet.api.arguments import (
    Names,
    PathLike,
    Paths,
    Renames,
    checked,
    names_of,
)
from tfrsdet.api.datasets import read_dataset, read_options


@checked
def inspect(
    sources: Paths,
    *,
    format: str | None = None,
    classes: Names | None = None,
    rename: Renames = (),
    ignore: Names = (),
    images: PathLike | None = None,
    labels: str | None = None,
    level: Literal[1, 2, 3] = 1,
    class_field: str | None = None,
    area: PathLike | None = None,
) -> inspection.Inspection:
    """Counts a data set's images and objects, measures them, and lists anything suspect.

    Args:
        sources: One data set or several, as they were downloaded or exported.
        format: The labels' format. By default it is recognised.
        classes: Keep only these classes.
        rename: Each old class name and its new one. Classes that get the same name are merged.
        ignore: Classes whose objects count as neither objects nor background.
        images: The folder of the images, if they are not with the labels.
        labels: The version of DOTA's labels, such as ``"1.5"``. By default it is the oldest that is present.
        level: The level of HRSC2016's class tree.
        class_field: The attribute of a map layer that holds the class.
        area: A map layer with polygons around the ground that was labelled.

    Returns:
        The fields of ``tfrsdet inspect --json``. Images that cannot be read are listed in ``suspect``.

    Raises:
        InputError: The labels cannot be read, or an option is wrong.
    """
    options = read_options(format, images, labels, level, class_field, area, rename, ignore)
    return inspection.inspect(read_dataset(sources, options, names_of(classes)))
