"""Comparisons that train, or score, many times over: the ablation, the ensemble and the stress test."""
