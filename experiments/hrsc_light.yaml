# The light network on whole images. This is the first stage of the shipped models; see docs/models.md.
data: {mode: resize, size: 640}
network:
  backbone: mobilenetv4_small
  width: 64
  top_level: 6
  batch_norm: true
  attention: mfsm_light
  subnet_depth: 2
  share_subnets: false
  separable_p3: true
  output_kernel: 1
augment: {crop: 416, scale: [0.55, 1.35], shift: 0.08}
train:
  steps: 8000
  batch: 16
  optimizer: muon
  rate: 3.0e-3
  freeze_backbone_norm: false
  freeze_stages: 0
  validate_every: 1000
