# The paper's DOTA-GF protocol: its six classes, from DOTA plus one's own scenes.
#   make convert EXP=dota_gf SRC="DOTA my-scenes"
base: dota
data:
  classes: [plane, ship, bridge, small-vehicle, large-vehicle, storage-tank]
