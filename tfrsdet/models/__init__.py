"""Whole networks, and trained models as stored data."""
