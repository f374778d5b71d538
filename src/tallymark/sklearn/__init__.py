"""scikit-learn's classification metrics, with its names, arguments and results.

Change `from sklearn.metrics import ...` to `from tallymark.sklearn import ...`. This package never
imports scikit-learn. The docs page "Coming from scikit-learn" lists the differences.
"""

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
from tallymark.sklearn.areas import auc, average_precision_score, roc_auc_score
from tallymark.sklearn.arguments import UndefinedMetricWarning
from tallymark.sklearn.curves import (
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from tallymark.sklearn.losses import brier_score_loss, log_loss, top_k_accuracy_score
from tallymark.sklearn.rates import (
    f1_score,
    fbeta_score,
    jaccard_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
)
from tallymark.sklearn.report import classification_report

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
