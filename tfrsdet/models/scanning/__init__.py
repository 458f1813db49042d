"""The scanning network, which classifies every pixel."""
