"""Rotated IoU and NMS in NumPy."""
