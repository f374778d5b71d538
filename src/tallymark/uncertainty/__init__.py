"""Intervals, paired tests and thresholds that hold, at a cost that does not grow with the rows."""
