"""Measures, claims, figures and reports, all computed from stored tables."""
