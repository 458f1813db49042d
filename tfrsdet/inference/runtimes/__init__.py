"""What runs a model's graph: TensorFlow or OpenVINO."""
