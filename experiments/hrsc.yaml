# The paper's network (ResNet50) with the aligned objective, on whole images at 800 px. Sized for a 6 GB GPU.
data: {mode: resize, size: 800}
network: {backbone: resnet50, objective: aligned}
train: {steps: 4000, batch: 2, accumulate: 4, rate: 2.0e-4, validate_every: 500}
