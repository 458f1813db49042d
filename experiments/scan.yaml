# The second paper's scanning network. Choose its classes with convert --classes.
data: {mode: tile, size: 320, overlap: 46, masks: true, fit: 39}
network: {kind: scan}
augment: {crop: 78, scale: [0.8, 1.25], shift: 0.3, focus: 0.4}
train: {steps: 3000, batch: 16, balance: true, rate: 3.0e-4, warmup: 50, weight_decay: 0.01, validate_every: 0}
