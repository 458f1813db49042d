"""From a trained model to boxes: graphs, runtimes, tiling, seams and output folders."""
