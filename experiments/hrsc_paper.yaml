# The paper to the letter: 21 anchors, Eq. 11, and an MFSM for each level.
base: hrsc
network: {objective: paper, share_attention: false, nms_iou: 0.1}
train: {steps: 12000}
