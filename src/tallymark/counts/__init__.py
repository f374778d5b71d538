"""Labelled counts: the confusion matrix, the ways to fill one, and the metrics read off it."""
