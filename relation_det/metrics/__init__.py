"""Scoring protocols, on NumPy alone."""
