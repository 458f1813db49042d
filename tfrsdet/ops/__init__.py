"""Box coding, circular smooth labels and NMS in TensorFlow ops."""
