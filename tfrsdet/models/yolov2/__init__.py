"""YOLOv2: its network and its region loss."""
