"""The input pipeline, augmentation, assignment, losses, the step and the loop."""
