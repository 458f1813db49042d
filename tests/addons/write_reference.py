"""Writes inputs and tensorflow-addons' answers to them. Runs under TensorFlow 2.15, without this project."""

import sys

import numpy as np
import tensorflow_addons as tfa

random = np.random.default_rng(0)
logits = random.normal(0, 3, (500, 1)).astype(np.float32)
labels = np.concatenate([random.integers(0, 2, (250, 1)), random.uniform(size=(250, 1))]).astype(np.float32)
image = random.integers(0, 256, (64, 64, 3)).astype(np.uint8)
degrees = np.array([0, 7.5, 30, 90, 133, -61], np.float32)
fill = 114.0

np.savez(
    sys.argv[1],
    logits=logits,
    labels=labels,
    focal=tfa.losses.sigmoid_focal_crossentropy(labels, logits, alpha=0.25, gamma=2.0, from_logits=True).numpy(),
    image=image,
    degrees=degrees,
    # The add-on turns anticlockwise on the screen; our angles are clockwise.
    rotated=[
        tfa.image.rotate(image.astype(np.float32), -np.radians(turn), "bilinear", fill_value=fill).numpy()
        for turn in degrees
    ],
)
