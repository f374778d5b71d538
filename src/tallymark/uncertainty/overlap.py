"""How the values of groups or samples go up and down together, where they share clusters."""

from collections.abc import Sequence

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark.evidence.clusters import MOST_CLUSTERS, Clusters
from tallymark.uncertainty.bounds import Interval, Intervals


@attrs.frozen
class OfClusters:
    """`Intervals`, with the key of each cluster and, if known, what leaving it out does."""

    intervals: Intervals
    keys: Array
    moves: Floats | None

    def __call__(self, level: float) -> Interval:
        return self.intervals(level)


def correlations(found: Sequence[Intervals]) -> Floats:
    """Between each two of the values or, where the clusters' moves are unknown, the least."""
    known = [x for x in found if isinstance(x, OfClusters)]
    if len(known) < len(found):
        return np.zeros((len(found), len(found)))
    keys = np.concatenate([x.keys for x in known])
    if keys.min() > MOST_CLUSTERS and len(np.unique(keys)) == len(keys):
        return np.zeros((len(found), len(found)))
    joined = Clusters.of_keys(keys)  # which pools them all if some are pools
    places = np.split(joined.codes, np.cumsum([len(x.keys) for x in known])[:-1])
    moves = np.zeros((len(known), len(joined.keys)))
    for row, codes, side in zip(moves, places, known, strict=True):
        row += np.bincount(codes, side.moves, len(row))
        row /= np.linalg.norm(row) or 1
    products: Floats = moves @ moves.T
    if any(x.moves is None for x in known):
        return -np.sqrt(products)
    # What an interval allows for unseen clusters need not be shared, so not all of it may cancel.
    return np.minimum(products, products * 0.9)
