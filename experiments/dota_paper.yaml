# The paper to the letter: 21 anchors, Eq. 11, and an MFSM for each level.
base: dota
network: {objective: paper, share_attention: false}
train: {batch: 2, accumulate: 4}
