# YOLOv2 on a small pretrained backbone and small views: practical on a CPU.
base: yolov2
data: {turn: null}
network: {backbone: mobilenetv4_small, width: 128}
augment: {crop: 192, rotate: 0.6, focus: 0.7, shift: 0.05}
train: {steps: 2000, batch: 28, accumulate: 1, warmup: 30, optimizer: muon, rate: 3.0e-3, pretrained: true}
