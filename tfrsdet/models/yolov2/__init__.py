"""YOLOv2: its network, anchors and region loss."""
