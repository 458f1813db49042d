# The light network with a stride-4 level, for crowds of objects less than 8 px wide.
base: dota_light
network: {first_level: 2}
augment: {crop: 312, focus: 0.7}
train: {balance: true}
