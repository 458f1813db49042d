"""From a trained model to boxes: graphs, export, tiling, seams and output folders."""
