"""Judges: models that score stored captions. No speaker and no training imports them."""
