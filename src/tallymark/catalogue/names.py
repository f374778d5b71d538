"""From a name to a metric: ours, or one that the `tallymark.metrics` entry points offer."""

import copyreg
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import attrs

from tallymark.catalogue.metric import (
    KnownMetric,
    KnownScoreMetric,
    Metric,
    MetricError,
    ScoreMetric,
)
from tallymark.catalogue.of_counts import (
    AVERAGES,
    METRICS,
    OVERALL,
    RATES,
    UNAVERAGED,
    find_rate,
    support_of,
)
from tallymark.catalogue.of_scores import FAMILIES, OF_ONE_CLASS, SCORE_METRICS, of_class
from tallymark.errors import InputError, UnknownKeyError, line_of, listed, quoted

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "tallymark.metrics"
_BRACKETS = re.compile(r"([^\[]+)\[(.*)\]", re.DOTALL)
_OTHER_NAMES = {
    "accuracy": "acc top1 top_1 pixel_accuracy",
    "average_precision": "ap map auprc aupr pr_auc auc_pr prauc mean_average_precision",
    "balanced_accuracy": "bacc uar",
    "brier_score": "brier brier_score_loss",
    "expected_calibration_error": "ece calibration_error",
    "f1": "dice f_score fscore f_measure f1score sorensen dsc",
    "false_negative_rate": "fnr miss_rate",
    "false_positive_rate": "fpr fallout fall_out",
    "geometric_mean": "gmean g_mean",
    "jaccard": "iou intersection_over_union jaccard_index",
    "kappa": "cohen_kappa cohens_kappa",
    "log_loss": "logloss cross_entropy nll",
    "macro_jaccard": "miou",
    "mcc": "matthews matthews_corrcoef matthews_correlation phi",
    "negative_likelihood_ratio": "lr_ nlr lr_minus",
    "negative_predictive_value": "npv",
    "positive_likelihood_ratio": "lr+ plr lr_plus likelihood_ratio",
    "precision": "ppv positive_predictive_value",
    "precision_at_k": "precision_at p_at_k",
    "quadratic_kappa": "qwk quadratic_weighted_kappa",
    "recall": "sensitivity tpr true_positive_rate hit_rate",
    "recall_at_fpr": "tpr_at_fpr sensitivity_at_fpr",
    "roc_auc": "auc auroc auc_roc rocauc roc_auc_ovr",
    "roc_auc_one_vs_one": "roc_auc_ovo",
    "specificity": "tnr true_negative_rate selectivity",
    "top_k_accuracy": "top_k topk topk_accuracy",
    "youden_j": "youden youdens_j youden_index j_index informedness",
}
_OUR_NAME_FOR = {other: ours for ours, others in _OTHER_NAMES.items() for other in others.split()}


def find_metric(spec: str | Metric | ScoreMetric) -> Metric | ScoreMetric:
    """The metric of a name. It needs no data, so a misspelt name is refused before any work.

    Args:
        spec: One of our names, such as `"mcc"`, `"recall[cat]"` or `"recall_at_fpr[0.01]"`; the
            name of an installed metric, alone or as `distribution/name`; or a metric itself.

    Returns:
        The metric, with its direction and range. Call it on a matrix or on curves.

    >>> metric = find_metric("false_positive_rate[cat]")
    >>> metric.label, metric.higher_is_better, metric.low, metric.high
    ('cat', False, 0, 1)
    """
    if isinstance(spec, str):
        return _find_builtin(spec) or _find_installed(spec)
    if not isinstance(spec, Metric | ScoreMetric):
        raise InputError(
            f"A metric is named by text, such as 'macro_f1', not by {quoted(spec)}. For a function "
            "of your own, pass Metric(name, function) or ScoreMetric(name, function)."
        )
    ours = _find_builtin(spec.name)
    if ours and not (isinstance(spec, KnownMetric | KnownScoreMetric) and spec == ours):
        raise spec._broken("has the name of one of tallymark's own. Give it another.")
    return spec


def find_count_metric(spec: str | Metric | ScoreMetric) -> Metric:
    """`find_metric` where there are only predicted labels."""
    metric = find_metric(spec)
    if isinstance(metric, ScoreMetric):
        raise InputError(
            f"{metric.name} is a metric of scores, and this takes one of predicted labels, such "
            "as 'macro_f1'."
        )
    return metric


def find_score_metric(spec: str | Metric | ScoreMetric) -> ScoreMetric:
    """`find_metric` where there are only scores."""
    metric = find_metric(spec)
    if isinstance(metric, Metric):
        raise InputError(
            f"{metric.name} is a metric of predicted labels, and this takes one of scores, such "
            "as 'roc_auc'. Cut the scores at a threshold first."
        )
    return metric


@lru_cache(maxsize=1024)
def _find_builtin(name: str) -> Metric | ScoreMetric | None:
    """Our own metric of this name, if there is one."""
    if metric := METRICS.get(name) or SCORE_METRICS.get(name):
        return metric
    if match := _BRACKETS.fullmatch(name):
        base, text = match.groups()
        if base in FAMILIES:
            return FAMILIES[base].member(base, text)
        if base in OF_ONE_CLASS:
            return of_class(SCORE_METRICS[base], text)
        if rate := find_rate(base):
            return rate.of_class(text)
        return support_of(text) if base == "support" else None
    average, _, rest = name.partition("_")
    if average in AVERAGES and rest not in UNAVERAGED and (rate := find_rate(rest)):
        return rate.averaged(average)
    return None


def _find_installed(name: str) -> Metric | ScoreMetric:
    """The metric of this name among the entry points. It is an error if there is not just one."""
    from importlib.metadata import entry_points

    offered = {
        f"{entry.dist.name}/{entry.name}": entry
        for entry in entry_points(group=GROUP)
        if entry.dist is not None
    }
    matches = sorted(full for full, entry in offered.items() if name in (full, entry.name))
    if len(matches) > 1:
        raise MetricError(
            f"Several distributions offer a metric {quoted(name)}. "
            f"Ask for one of {listed(matches)}."
        )
    if not matches:
        raise UnknownKeyError(_advice(name, sorted({entry.name for entry in offered.values()})))
    return _load_entry_point(offered[matches[0]], name)


def _load_entry_point(entry: "EntryPoint", name: str) -> Metric | ScoreMetric:
    distribution = f"{entry.dist.name} {entry.dist.version}" if entry.dist else ""
    origin = f"The metric {quoted(entry.name)} from {distribution}"
    if _find_builtin(entry.name):
        raise MetricError(f"{origin} has the name of one of tallymark's own. It needs another.")
    try:
        declared = entry.load()
    except (Exception, SystemExit) as error:
        raise MetricError(f"{origin} failed to import: {error!r}{line_of(error)}") from error
    if not isinstance(declared, Metric | ScoreMetric):
        raise MetricError(f"{origin} is {quoted(declared)}, not a tallymark.Metric or ScoreMetric.")
    metric = attrs.evolve(declared, name=name)
    object.__setattr__(metric, "_distribution", distribution)
    return metric


def _advice(name: str, installed: list[str]) -> str:
    """What to write instead of a name that is not ours."""
    if find_rate(name):
        return f"{name} has a value for each class. {_advice_for_rate(name)}"
    missing = f"There is no metric {quoted(name)}."
    for prefix, stem, brackets in _readings(name):
        candidate = prefix + stem + brackets
        if _find_builtin(candidate):
            return f"{missing} Here it is called {quoted(candidate)}."
        if stem in FAMILIES:
            return f"{missing} Give it a number, as in '{stem}[{FAMILIES[stem].example}]'."
        if find_rate(stem):
            return (
                f"{missing} Here it is called {stem}, and is of a class. {_advice_for_rate(stem)}"
            )
    families = [f"{base}[{family.letter}]" for base, family in FAMILIES.items()]
    return (
        f"{missing} Choose {', '.join(metric.name for metric in OVERALL)}, support[LABEL], "
        f"{', '.join(f'{rate}[LABEL]' for rate in UNAVERAGED)}, RATE[LABEL], macro_RATE, "
        f"micro_RATE or weighted_RATE, where RATE is {', '.join(RATES)}, or an F-beta such as f2. "
        f"For scores, choose {', '.join([*SCORE_METRICS, *families])}."
    ) + (f" Also installed: {listed(installed, 30)}." if installed else "")


def _readings(name: str) -> Iterator[tuple[str, str, str]]:
    """What another library's name could mean, best first: an average, our word, and brackets."""
    match = _BRACKETS.fullmatch(name)
    base, brackets = (match[1], f"[{match[2]}]") if match else (name, "")
    base = re.sub(r"[\s-]", "_", base.strip().lower())
    if top := re.fullmatch(r"top_?(\d+)(?:_acc(?:uracy)?)?", base):
        base, brackets = "top_k_accuracy", f"[{top[1]}]"
    elif top := re.fullmatch(r"(?:p|precision)(?:@|_at_)(\d+)", base):
        base, brackets = "precision_at_k", f"[{top[1]}]"
    words = base.split("_")
    averages = [word for word in words if word in (*AVERAGES, "mean")]
    rest = "_".join(word for word in words if word not in averages)
    prefix = f"{averages[0].replace('mean', 'macro')}_" if averages else ""
    # The name as it stands, then with its average in front, then without a macro average.
    for start, stem in (("", base), (prefix, rest), ("", rest if prefix == "macro_" else base)):
        if stem not in _OUR_NAME_FOR:
            stem = stem.removesuffix("_score").removeprefix("neg_")
        yield start, _OUR_NAME_FOR.get(stem, stem), brackets


def _advice_for_rate(rate: str) -> str:
    averages = f", or an average: 'macro_{rate}', 'micro_{rate}' or 'weighted_{rate}'"
    return f"Name a class, as in '{rate}[LABEL]'{'' if rate in UNAVERAGED else averages}."


# Our own metrics hold functions that cannot be pickled, so they travel by name.
for _kind in (KnownMetric, KnownScoreMetric):
    copyreg.pickle(_kind, lambda metric: (find_metric, (metric.name,)))
