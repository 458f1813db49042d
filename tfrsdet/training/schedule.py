"""How long to train, and at what rate."""

import math

import tensorflow as tf

from tfrsdet.config.settings import TrainSettings

FINAL_RATE = 0.01
# Training takes this many views, times the number of objects to the power 2/3. A trained model needs a third as many.
VIEWS_FROM_SCRATCH, VIEWS_FROM_A_MODEL = 600, 200
FEWEST_STEPS = 200


def suited_steps(objects: int, settings: TrainSettings, fine_tuning: bool) -> int:
    """The steps for an experiment that states none: more with more objects, up to the default."""
    views = (VIEWS_FROM_A_MODEL if fine_tuning else VIEWS_FROM_SCRATCH) * objects ** (2 / 3)
    return min(max(50 * round(views / (settings.batch * settings.accumulate) / 50), FEWEST_STEPS), settings.steps)


def learning_rate(step: tf.Tensor, settings: TrainSettings) -> tf.Tensor:
    """A linear warm-up, then a cosine down to a hundredth of the peak. Steps count from 0."""
    step = tf.cast(step, tf.float32)
    warmup = min(settings.warmup, settings.steps // 4)
    progress = tf.clip_by_value((step - warmup) / (settings.steps - warmup), 0.0, 1.0)
    cosine = FINAL_RATE + (1 - FINAL_RATE) * (1 + tf.cos(math.pi * progress)) / 2
    return settings.rate * tf.minimum((step + 1) / (warmup + 1), 1.0) * cosine
