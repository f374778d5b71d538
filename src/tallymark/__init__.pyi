from . import dask, metrics, notebook, plot, report, sklearn, testing
from ._engine.ranking import Ranked
from .catalogue import Metric, MetricError, ScoreMetric, cost_metric, find_metric
from .counts.by_group import ByGroup, Gap, PerGroup, confusion_by
from .counts.confusion import confusion
from .counts.label_sets import multilabel
from .counts.matrix import ConfusionMatrix
from .counts.multilabel import Multilabel, MultilabelRate
from .counts.per_class import PerClass, PerClassRate
from .counts.tally import Tally
from .errors import InputError, ModelError, TallymarkError, TooFewRowsError
from .evidence.resolve import Group
from .evidence.tidying import Spelling
from .inputs.containers import Column
from .inputs.policy import Ignore, Missing, Unlisted
from .inputs.tables import FeatureType, Table
from .inputs.values import Label
from .metrics.cells import Cells
from .metrics.formulas import Outcomes
from .models.dataset import Objective
from .models.estimator import from_estimator
from .models.folds import CrossValidation
from .models.protocol import Columns, Fittable, Model, Probabilistic
from .models.registry import ModelInfo, available_models
from .models.saving import load_model, save_model
from .models.splits import Split, split
from .paintings.sample import sample_paintings
from .pipeline.benchmark import benchmark, demo, save_fitted
from .pipeline.merge import merge
from .pipeline.origin import Origin
from .pipeline.report import Report
from .pipeline.reporter import ReportOptions
from .pipeline.requirements import Checks
from .pipeline.results import Result
from .pipeline.save_predictions import save_predictions
from .pipeline.schema import Check, Place, RowCounts, Run
from .pipeline.score import score
from .pipeline.single_model import cross_validate, evaluate, fit, predict, predict_scores
from .scores.by_class import CurvesByClass, curves_by_class
from .scores.calibration import Binning, Reliability
from .scores.curves import Curves, PrecisionRecallCurve, RocCurve, curves
from .scores.multilabel import MultilabelCurves, multilabel_curves
from .scores.pooling import value_range
from .scores.tally import ScoreTally
from .slices.conditions import Slice
from .sources.model_set import Models
from .sources.options import Data, DataOptions, Progress, ReadOptions
from .uncertainty.bounds import Interval, Unseen
from .uncertainty.comparison import compare, compare_auc
from .uncertainty.difference import Comparison, Difference, Verdict
from .uncertainty.intervals import interval
from .uncertainty.samples import compare_samples
from .uncertainty.thresholds import safe_threshold

__version__: str
__all__ = [
    "Binning",
    "ByGroup",
    "Cells",
    "Check",
    "Checks",
    "Column",
    "Columns",
    "Comparison",
    "ConfusionMatrix",
    "CrossValidation",
    "Curves",
    "CurvesByClass",
    "Data",
    "DataOptions",
    "Difference",
    "FeatureType",
    "Fittable",
    "Gap",
    "Group",
    "Ignore",
    "InputError",
    "Interval",
    "Label",
    "Metric",
    "MetricError",
    "Missing",
    "Model",
    "ModelError",
    "ModelInfo",
    "Models",
    "Multilabel",
    "MultilabelCurves",
    "MultilabelRate",
    "Objective",
    "Origin",
    "Outcomes",
    "PerClass",
    "PerClassRate",
    "PerGroup",
    "Place",
    "PrecisionRecallCurve",
    "Probabilistic",
    "Progress",
    "Ranked",
    "ReadOptions",
    "Reliability",
    "Report",
    "ReportOptions",
    "Result",
    "RocCurve",
    "RowCounts",
    "Run",
    "ScoreMetric",
    "ScoreTally",
    "Slice",
    "Spelling",
    "Split",
    "Table",
    "Tally",
    "TallymarkError",
    "TooFewRowsError",
    "Unlisted",
    "Unseen",
    "Verdict",
    "available_models",
    "benchmark",
    "compare",
    "compare_auc",
    "compare_samples",
    "confusion",
    "confusion_by",
    "cost_metric",
    "cross_validate",
    "curves",
    "curves_by_class",
    "dask",
    "demo",
    "evaluate",
    "find_metric",
    "fit",
    "from_estimator",
    "interval",
    "load_model",
    "merge",
    "metrics",
    "multilabel",
    "multilabel_curves",
    "notebook",
    "plot",
    "predict",
    "predict_scores",
    "report",
    "safe_threshold",
    "sample_paintings",
    "save_fitted",
    "save_model",
    "save_predictions",
    "score",
    "sklearn",
    "split",
    "testing",
    "value_range",
]
