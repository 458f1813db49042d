# The full run for `aerial`: 1,000,000 views. The shipped model has had about a third of them; see docs/models.md.
base: hrsc_light
data:
  mode: tile
  size: 768
  overlap: 256
  reduced: 0.4
  classes: [plane, ship, storage-tank, baseball-diamond, tennis-court, basketball-court, ground-track-field, harbor,
            bridge, large-vehicle, small-vehicle, helicopter, roundabout, soccer-ball-field, swimming-pool]
  incomplete: {nwpu: [ship]}
  headings: [plane, ship, large-vehicle, small-vehicle, helicopter]
augment: {crop: 320, scale: [0.55, 1.5], shift: 0.05, colour: 0.25, focus: 0.7, mosaic: 0.6, weather: 0.05, sensor: 0.35}
train: {steps: 62500, batch: 16, balance: 0.6, rate: 3.0e-3, warmup: 50, validate_every: 5000, validate_images: 2000}
predict: {tile: 1024, overlap: 128, reduced: 0.4, resolutions: [0.1, 0.4]}
