"""Every kind of result can be printed, drawn and stored under each kind of metric."""

import numpy as np
import pytest

from tallymark import Report, score

RANDOM = np.random.default_rng(0)
CHANCES = RANDOM.dirichlet([1, 1, 1], 240)
TABLE = {
    "truth": np.arange(240) % 3,
    "site": np.arange(240) // 120,
    "w": RANDOM.random(240),
    "patient": np.arange(240) % 40,
    **dict(zip("abc", CHANCES.T, strict=True)),
}


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss", "top_k_accuracy[2]", "macro_f1"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"clusters": "patient"}])
def test_groups_of_several_scores_say_what_they_are_out_of(metric, options):
    report = score(TABLE, scores=dict(enumerate("abc")), by="site", metric=metric, **options)
    sizes = np.bincount(TABLE["site"], TABLE["w"] if "weights" in options else None)
    (result,) = report.results.values()
    assert [*result.by_group(metric).denominators.values()] == pytest.approx(sizes)
    stored = Report.from_json(report.to_json())
    for each in (report, stored, stored + stored):
        assert "out of" in str(each)
        assert "out of" in each.to_html()
