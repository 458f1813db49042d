"""The input pipeline, augmentation, the step, the loop and the run folder."""
