"""A user's program. mypy checks it, and `assert_type` fails on `Any`."""

from typing import Literal, Self, assert_type

import numpy as np
from numpy.typing import NDArray

import tallymark
from tallymark import ConfusionMatrix, Label, metrics
from tallymark.sklearn import classification_report, f1_score, roc_auc_score


class Mine:
    features = ("width",)
    labels = ("narrow", "wide")

    def predict_codes(self, data: tallymark.Columns) -> NDArray[np.intp]:
        return (data["width"] > 500).astype(np.intp)

    def fitted(
        self,
        data: tallymark.Columns,
        truth_codes: NDArray[np.intp],
        *,
        weights: NDArray[np.float64],
    ) -> Self:
        return type(self)()


words = tallymark.confusion(["a", "b"], ["a", "a"])
assert_type(words, ConfusionMatrix[str])
assert_type(words.top_confusions(1), list[tuple[str, str, float]])
assert_type((words + words).labels, tuple[str, ...])
assert_type(
    (words.accuracy, words.recall["a"], words.f1.without("a").macro), tuple[float, float, float]
)
assert_type(words.normalized(), NDArray[np.float64])
assert_type(words.counts, NDArray[np.int64 | np.float64])
assert_type(ConfusionMatrix.merged([words]), ConfusionMatrix[str])
assert_type(ConfusionMatrix.from_counts([[1]], [1]), ConfusionMatrix[int])
assert_type(ConfusionMatrix.from_json(words.to_json()), ConfusionMatrix[Label])

codes = np.array([0, 1])
assert_type(tallymark.confusion(codes, codes), ConfusionMatrix[Label])
assert_type(metrics.recall(metrics.confusion_matrix(codes, codes, 2)), NDArray[np.float64])
assert_type(tallymark.Tally().matrix, ConfusionMatrix[Label])
assert_type(tallymark.confusion_by(codes, codes, codes).gap("mcc").value, float)
assert_type(tallymark.interval(words, "mcc").low, float)
assert_type(
    tallymark.compare(codes, codes, codes).verdict, Literal["better", "worse", "inconclusive"]
)
assert_type(tallymark.compare(codes, codes, {"new": codes})["new"].p_value, float)
assert_type(tallymark.curves(codes, codes).at(0.5), ConfusionMatrix[Label])
assert_type(tallymark.curves_by_class(codes, {0: codes, 1: codes}).roc_auc.macro, float)

table = {"width": [1.0, 900.0], "label": ["narrow", "wide"]}
mine: tallymark.Fittable = Mine()
assert_type(tallymark.fit(Mine(), table), Mine)
assert_type(
    tallymark.evaluate(tallymark.load_model("ratio", t_land=0.9), table), ConfusionMatrix[Label]
)
assert_type(tallymark.split(codes).test, NDArray[np.intp])
assert_type(tallymark.cross_validate(mine, table).matrix.mcc, float)

assert_type(f1_score(codes, codes, average="macro"), float)
assert_type(f1_score(codes, codes, average=None), NDArray[np.float64])
assert_type(classification_report(codes, codes), str)
assert_type(roc_auc_score(codes, codes), float)
