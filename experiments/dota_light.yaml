# The light network on 600 px tiles: for a CPU, or for speed.
base: hrsc_light
data: {mode: tile, size: 600, overlap: 150}
augment: {crop: 408, scale: [0.75, 1.33]}
train: {steps: null, validate_every: 2000}
