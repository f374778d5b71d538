"""Timings and simulations. Run them through nox; none of them is a test."""
