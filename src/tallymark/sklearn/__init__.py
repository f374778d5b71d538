"""scikit-learn's classification metrics, with its names, arguments and results.

Change `from sklearn.metrics import ...` to `from tallymark.sklearn import ...`. A name that is not
ours is passed on to scikit-learn, which is imported only then. The docs page "Coming from
scikit-learn" lists the differences.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__all__ = [
    "UndefinedMetricWarning",
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "class_likelihood_ratios",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "f1_score",
    "fbeta_score",
    "hamming_loss",
    "jaccard_score",
    "log_loss",
    "matthews_corrcoef",
    "metric_at_thresholds",
    "multilabel_confusion_matrix",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "top_k_accuracy_score",
    "zero_one_loss",
]
_MODULES = "arguments", "rates", "agreement", "curves", "losses"

if TYPE_CHECKING:
    from tallymark.sklearn.agreement import (
        accuracy_score,
        balanced_accuracy_score,
        class_likelihood_ratios,
        cohen_kappa_score,
        confusion_matrix,
        hamming_loss,
        matthews_corrcoef,
        multilabel_confusion_matrix,
        zero_one_loss,
    )
    from tallymark.sklearn.arguments import UndefinedMetricWarning
    from tallymark.sklearn.curves import (
        auc,
        average_precision_score,
        confusion_matrix_at_thresholds,
        det_curve,
        metric_at_thresholds,
        precision_recall_curve,
        roc_auc_score,
        roc_curve,
    )
    from tallymark.sklearn.losses import brier_score_loss, log_loss, top_k_accuracy_score
    from tallymark.sklearn.rates import (
        classification_report,
        f1_score,
        fbeta_score,
        jaccard_score,
        precision_recall_fscore_support,
        precision_score,
        recall_score,
    )

    def __getattr__(name: str) -> Any: ...  # any other name of sklearn.metrics

else:

    def __getattr__(name: str) -> object:
        """Modules are imported as they are needed, so that metrics of labels load no curves."""
        from tallymark.sklearn.passing import MetricFunction, passed_on

        if name in __all__:
            for module in _MODULES:
                if member := vars(import_module(f"{__name__}.{module}")).get(name):
                    ours = member if isinstance(member, type) else MetricFunction(member)
                    return globals().setdefault(name, ours)
        # Python asks here for one of this package's own modules before it imports it, and
        # `find_spec` keeps such a name from being passed on.
        if name.isidentifier() and name[0] != "_" and not find_spec(f".{name}", __name__):
            theirs = passed_on(name)
            if theirs is not None:
                return theirs
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
