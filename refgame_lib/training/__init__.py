"""Pretraining of the captioners."""
