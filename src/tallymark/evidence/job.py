"""`Job`: the options that give counted values their meaning. They are stored with the counts."""

from collections.abc import Sequence

import attrs

from tallymark.errors import InputError, Option, quoted
from tallymark.evidence.tidying import Spelling
from tallymark.inputs.policy import Missing, Unlisted
from tallymark.inputs.values import Label

_MUST_AGREE = (
    "missing",
    "ignore",
    "unlisted",
    "missing_group",
    "scores",
    "threshold",
    "logits",
    "correct",
)


@attrs.frozen
class Job:
    """The options of one job. Most are keywords of `score`, as the user gave them.

    Attributes:
        scores: The classes that have scores.
        labels_of_parts: If merged parts listed different `labels`, all of those. `labels` is
            then None.
        threshold: The threshold as text, since JSON has no infinity.
        spelling: None if labels are taken as they are, as those of tables in memory are.
        from_scores: Whether the predictions are made from the scores.
        known: For models that are run, their own labels, which settle how classes are spelled.
        names: What the truth and the predictions are called in their own files.
        header: Whether those names are a header, which may have been repeated among the rows.
        correct: For each model, the mark of a right row, if there is no truth.
    """

    labels: tuple[Label, ...] | None = None
    missing: Missing = "raise"
    ignore: tuple[Label, ...] = ()
    unlisted: Unlisted = "raise"
    missing_group: Label | None = None
    scores: tuple[Label, ...] = ()
    threshold: str | None = None
    logits: bool | None = None
    multilabel: str | None = None
    spelling: Spelling | None = None
    max_classes: int | None = None
    exact: bool = False
    from_scores: bool = False
    known: tuple[Label, ...] = ()
    names: tuple[str, ...] = ()
    header: bool = False
    labels_of_parts: tuple[Label, ...] = ()
    correct: tuple[str, ...] = ()

    @property
    def named(self) -> tuple[Label, ...]:
        """The classes that the user named."""
        return (*(self.labels or self.labels_of_parts), *self.scores)

    @property
    def cut(self) -> float:
        """The score from which one column predicts its class."""
        return float(self.threshold or (0.0 if self.logits else 0.5))

    @staticmethod
    def of_sum(jobs: Sequence["Job"], spelling: Spelling | None = None) -> "Job":
        """The job that would have scored all the parts in one call, if there is one."""
        first = jobs[0]
        for job in jobs:
            for name in _MUST_AGREE:
                _require_same(name, getattr(first, name), getattr(job, name))
            if first.unlisted == "wrong":
                _require_same("labels", first.labels, job.labels)
            _require_same("predicted", not first.from_scores, not job.from_scores)
            if first.scores:  # rows were called positive by their spelling, as they were counted
                keeps_spellings = (spelling or first.spelling) == "keep"
                _require_same("spelling", keeps_spellings, job.spelling == "keep")
        # Parts that did without these options are read as the others were.
        separators = [job.multilabel for job in jobs if job.multilabel]
        spellings = [
            job.spelling for job in jobs if job.spelling in ("merge", "keep") and not spelling
        ]
        for name, values in (("multilabel", separators), ("spelling", spellings)):
            for value in values:
                _require_same(name, values[0], value)
        asked = [job.spelling for job in jobs]
        if any(_texts(job.labels) != _texts(first.labels) or job.labels_of_parts for job in jobs):
            listed = (label for job in jobs for label in job.labels or job.labels_of_parts)
            first = attrs.evolve(first, labels=None, labels_of_parts=tuple(dict.fromkeys(listed)))
        return attrs.evolve(
            first,
            multilabel=next(iter(separators), None),
            spelling=next(filter(None, [spelling, *spellings, *asked]), None),
            max_classes=max(job.max_classes or 0 for job in jobs) or None,
            exact=any(job.exact for job in jobs),
            known=tuple(dict.fromkeys(label for job in jobs for label in job.known)),
        )


def _texts(option: object) -> object:
    """The command gives labels as text, so options are compared as text."""
    return list(map(str, option)) if isinstance(option, tuple) else str(option)


def _require_same(name: str, one: object, other: object) -> None:
    if _texts(one) != _texts(other):
        values = "" if isinstance(one, bool) else f" ({quoted(one)} and {quoted(other)})"
        raise InputError(
            "The parts were scored with different values of ",
            Option(name),
            f"{values}, so no one call would give their sum. Score them alike.",
        )
