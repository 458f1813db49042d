# The light network at half size on a short schedule, so that make ablate ends within an hour on a CPU.
base: hrsc_light
data: {size: 320}
augment: {crop: 224, scale: [0.75, 1.33], focus: 0.5}
train: {steps: 600, warmup: 60, validate_every: 0}
