"""How large an input may be. Each limit is far above real use, and is checked before the work that it would cost."""

from data_tools.errors import InputError

LONGEST_SIDE = 500_000
MOST_PIXELS = 40_000_000_000
# Of an image that cannot be read in strips, and of one block of a file, such as a TIFF that is a single strip.
WHOLE_PIXELS, BLOCK_BYTES = 500_000_000, 2_000_000_000
LARGEST_TILE = 8192
MOST_PAGES = 1000

OBJECTS_IN_AN_IMAGE, FEATURES_IN_A_LAYER = 500_000, 5_000_000
MOST_CLASSES = 10_000
LONGEST_CLASS_NAME = 200
LARGEST_COORDINATE = 1e7

YAML_BYTES, LABEL_BYTES, COLLECTION_BYTES, RESULTS_BYTES = 1_000_000, 100_000_000, 1_000_000_000, 1_000_000_000
MODEL_BYTES = 4_000_000_000
# An alias counts as all that it stands for.
YAML_VALUES = 100_000
DEEPEST_NESTING = 50


def check(where: object, amount: float, limit: float, what: str) -> None:
    """Refuses an input that has more of ``what`` than the limit."""
    if amount > limit:
        raise InputError(f"{where}: has {amount:,.0f} {what}, over the limit of {limit:,.0f}")
