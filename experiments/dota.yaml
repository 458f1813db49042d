# The paper's network (ResNet50) with the aligned objective, on 600 px tiles. Sized for a 6 GB GPU.
data: {mode: tile, size: 600, overlap: 150}
network: {backbone: resnet50, objective: aligned}
augment: {scale: [0.75, 1.33]}
train: {batch: 4, accumulate: 2, rate: 2.0e-4}
