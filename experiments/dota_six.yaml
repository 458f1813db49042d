# The protocol of the paper's Tables 1 to 4: six classes of DOTA in 600 px tiles, and its own objective.
base: dota_paper
data:
  classes: [plane, ship, bridge, small-vehicle, large-vehicle, storage-tank]
