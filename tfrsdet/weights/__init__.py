"""The shipped models. Each has a model card under ``docs``."""
