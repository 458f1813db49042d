"""Reading rasters: their bands, georeference and tiles."""
