"""Many models in order, and which of them cannot be told from the best."""

from collections.abc import Sequence
from math import comb, isnan

from tallymark.catalogue import MetricError
from tallymark.errors import InputError
from tallymark.pipeline.results import Result
from tallymark.pipeline.schema import Place
from tallymark.pipeline.settings import AnyMetric


def rank(results: Sequence[Result], metric: AnyMetric) -> tuple[Place, ...]:
    """The models from best to worst, each tested against the best.

    The best was picked on these very rows, so any pair of models could have been the one that is
    tested. Each p-value is therefore multiplied by the number of pairs (Bonferroni).
    """
    found, level = results[0]._settings.find(metric), results[0]._settings.level
    sign = -1 if found.higher_is_better else 1
    values = {result: result.value(found) for result in results if result.has(found)}
    fair = {x: values[x] if (y := x._unflattered(found, None)) is None else y for x in values}
    order = sorted(fair, key=lambda x: (fair[x] != fair[x], sign * fair[x]))
    places = []
    for result in order:
        p_value = None
        try:
            if result is not order[0]:
                test = result.difference(found, against=order[0].name)
                p_value = min(1.0, test.p_value * comb(len(order), 2))
        except MetricError:
            raise
        except InputError:  # no test is possible, so nothing is shown
            pass
        worse = p_value is not None and p_value < 1 - level
        value = None if isnan(values[result]) else values[result]
        places.append(Place(result.name, value, result.intervals[found.name], p_value, worse))
    return tuple(places)
