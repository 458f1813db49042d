"""Files to arrays and back: label formats, rasters, tiles and TFRecords. Never imports ``tfrsdet``."""
