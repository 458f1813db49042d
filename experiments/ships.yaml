# The shipped model `ships`: `aerial`, fine-tuned on HRSC2016, with NWPU VHR-10 for small ships and empty ground.
base: hrsc_light
data: {size: 576, classes: [ship]}
augment: {crop: 512, scale: [0.6, 1.5], colour: 0.4, focus: 0.4, mosaic: 0.6, weather: 0.1, sensor: 0.15}
train: {steps: 5000, batch: 32, balance: true, rate: 1.5e-3, warmup: 100, weight_decay: 0.1, validate_every: 1000}
