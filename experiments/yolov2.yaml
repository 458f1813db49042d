# The second paper's YOLOv2: Darknet-19 from random weights, on turned 832 px fragments, 28 a step.
data: {mode: tile, size: 832, overlap: 208, turn: 15}
network: {kind: yolov2}
augment: {rotate: 0, scale: [0.8, 1.25]}
train:
  steps: 20000
  batch: 4
  accumulate: 7
  balance: true
  rate: 1.0e-3
  pretrained: false
  freeze_backbone_norm: false
  freeze_stages: 0
