"""Box coding and CSL in TensorFlow; rotated IoU and NMS, on the host and in the graph."""
