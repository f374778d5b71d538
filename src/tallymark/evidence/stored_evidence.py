"""The stored form of `Evidence`."""

import msgspec

from tallymark.evidence import stored
from tallymark.evidence.count_table import TRUTH, Kind
from tallymark.evidence.evidence import Evidence
from tallymark.evidence.job import Job
from tallymark.evidence.strata import Stratum
from tallymark.inputs.values import Label

STORED_CAPACITY = 1 << 17
_MOST_STORED_BYTES = 1 << 26


class _StoredStratum(msgspec.Struct):
    doubts: list[tuple[tuple[Kind, str], Label | None]]
    group: tuple[Label | None, ...] | None
    scores: dict[str, stored.StoredScores]


class StoredEvidence(msgspec.Struct):
    job: Job
    counts: stored.StoredTable
    scored_models: tuple[str, ...]
    strata: list[_StoredStratum]
    ignored: int = 0


def store_evidence(evidence: Evidence) -> StoredEvidence | None:
    """None if the table is too large, as that of many models on many rows can be."""
    job, counts, scored_models, scores = evidence.within(STORED_CAPACITY, settled=True)
    if counts.size * (2 * len(counts.columns) + 8) > _MOST_STORED_BYTES:
        return None
    strata = [
        _StoredStratum(
            sorted(doubts, key=repr), group, {x: stored.store_scores(y) for x, y in own.items()}
        )
        for (doubts, group), own in scores.items()
    ]
    return StoredEvidence(job, stored.store_table(counts), scored_models, strata, counts.ignored)


def read_evidence(kept: StoredEvidence) -> Evidence:
    """Inside `stored.reading`."""
    job, counts = kept.job, stored.read_table(kept.counts)._replace(ignored=kept.ignored)
    stored.need(counts.rows is not None and TRUTH in counts.columns, "the counts")
    strata = {
        Stratum(frozenset(stratum.doubts), stratum.group): {
            model: stored.read_scores(stratum.scores[model], len(job.scores), bool(job.logits))
            for model in kept.scored_models
        }
        for stratum in kept.strata
    }
    return Evidence(job, counts, kept.scored_models, strata)
