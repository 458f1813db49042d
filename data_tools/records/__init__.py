"""From a data set to TFRecords: the split, the scale, the crops and the manifest."""
