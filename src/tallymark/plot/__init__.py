"""Plots. Each draws on matplotlib axes that you may pass, and returns them."""

from tallymark.errors import needs_extra

with needs_extra("plot"):
    from tallymark.plot.matrices import confusion_matrix
    from tallymark.plot.paintings import side_by_side
    from tallymark.plot.scores import precision_recall, reliability, roc, threshold_metrics
    from tallymark.plot.thresholds import threshold_map

__all__ = [
    "confusion_matrix",
    "precision_recall",
    "reliability",
    "roc",
    "side_by_side",
    "threshold_map",
    "threshold_metrics",
]
