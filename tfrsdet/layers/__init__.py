"""The network's parts, as plain Keras layers."""
