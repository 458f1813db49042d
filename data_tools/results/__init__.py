"""The formats that detections are written in; ``outputs`` lists them."""
