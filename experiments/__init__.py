"""One YAML file an experiment, installed as ``tfrsdet.experiments``."""
