# For your own data, and the default: the light network, with the scale, tiles and steps that suit the data.
base: dota_light
data: {adapt: true}
augment: {crop: 376, scale: [0.7, 1.3], focus: 0.6, mosaic: 0.3}
train: {balance: true, rate: 2.0e-3, warmup: 50, validate_every: 1000}
