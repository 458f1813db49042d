# The last two stages of the shipped model `aerial`: the light network on 1024 px tiles. See docs/models.md.
base: hrsc_light
data: {mode: tile, size: 1024, overlap: 256}
augment: {crop: 352, scale: [0.6, 1.25], shift: 0.05, focus: 0.7, mosaic: 0.4, weather: 0.1}
train: {steps: 2400, batch: 16, balance: true, rate: 1.2e-3, warmup: 50, validate_every: 800}
