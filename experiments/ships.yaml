# The last stage of the shipped model `ships`: HRSC2016, with NWPU VHR-10 for small ships and empty ground. See docs/models.md.
base: hrsc_light
data: {size: 576, classes: [ship]}
augment: {scale: [0.611, 1.5], colour: 0.4, focus: 0.4, mosaic: 0.6, weather: 0.15}
train: {steps: 2400, balance: true, rate: 2.0e-3, warmup: 50, weight_decay: 0.1, validate_every: 600}
