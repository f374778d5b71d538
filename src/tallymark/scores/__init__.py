"""Scores: curves, thresholds and calibration, all from one sort."""
