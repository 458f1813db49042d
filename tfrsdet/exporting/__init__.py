"""Writes a model for other runtimes."""
