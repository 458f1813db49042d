"""Reads detections back from files, ours or other tools', for the scenes of a labelled data set."""
