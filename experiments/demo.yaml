# The light network from random weights, on the demo's drawn scenes.
base: hrsc_light
data: {mode: tile, size: 256, overlap: 96}
network: {top_level: 5, width: 48}
augment: {crop: 128, scale: [0.85, 1.2], shift: 0.0, colour: 0.1}
train: {steps: 400, batch: 16, warmup: 50, rate: 8.0e-3, pretrained: false, validate_every: 0}
