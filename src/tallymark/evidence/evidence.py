"""`Evidence`: all that a job ever adds, sends or stores.

It keeps one law: the evidence of some rows plus that of others is the evidence of them all. So no
batch, thread, worker, shard or stored copy can change a number, a verdict or a refusal.
"""

import sys
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tallymark.errors import InputError, Option, listed
from tallymark.evidence.batch import RawBatch
from tallymark.evidence.checks import run_checks
from tallymark.evidence.count_table import LACKING_SCORE, TRUTH, CountTable, Role
from tallymark.evidence.job import Job
from tallymark.evidence.resolve import Group, Resolved, resolve
from tallymark.evidence.score_table import CAPACITY, FEWEST_POOLS, ScoreTable
from tallymark.evidence.spelling import Spell, Speller, scored_classes
from tallymark.evidence.strata import BELOW, Strata, Stratum, columns_to_count, strata_of
from tallymark.evidence.tidying import Spelling
from tallymark.inputs.column import Order
from tallymark.inputs.set_text import is_set_text
from tallymark.inputs.values import Label, as_labels

MOST_CLASSES = 1_000_000
_MOST_POOLS_OF_A_GROUP = 1 << 14
_MOST_SCORES_WRITTEN_OUT = 200_000_000
_FEWEST_SCORES_TO_POOL = 1 << 12
"""Fewer scores take less room as they are than their pools and sums would."""


class ResolvedEvidence(NamedTuple):
    """Evidence once its values have been given their meaning.

    Attributes:
        counts: The resolved table. A model whose scores predict no label has no column in it.
        named: The classes that the user named.
        scored: The class of each column of scores.
        scores: Each model's scores of the kept rows, by group. Those of all rows are under None.
    """

    job: Job
    models: Sequence[str]
    scored_models: Sequence[str]
    counts: Resolved
    named: tuple[Label, ...]
    scored: tuple[Label, ...]
    scores: dict[Group | None, dict[str, ScoreTable]]


class Evidence(NamedTuple):
    """The values of some rows as they were written, counted, and the scores of those rows.

    Attributes:
        scored_models: The models that have scores.
    """

    job: Job
    counts: CountTable
    scored_models: tuple[str, ...] = ()
    scores: Strata = {}  # noqa: RUF012

    @classmethod
    def of(cls, batch: RawBatch, job: Job) -> "Evidence":
        if batch.scores and batch.repeats is not None:  # scores are held row by row
            if batch.repeats.sum() > _MOST_SCORES_WRITTEN_OUT:
                problem = f"With scores, a table stands for up to {_MOST_SCORES_WRITTEN_OUT:,} rows"
                raise InputError(problem, ". Pass larger counts as ", Option("weights"), ".")
            parts = (cls.of(part, job) for part in batch.written_out())
            return reduce(lambda *both: cls.sum(both), parts)
        columns = columns_to_count(batch, job)
        counts = CountTable.of(columns, batch.weights, batch.clusters, repeats=batch.repeats)
        counts = counts._replace(ignored=batch.chosen.ignored if batch.chosen else 0)
        if not batch.scores:
            return cls(job, counts)
        strata = strata_of(batch, job, columns[LACKING_SCORE].keys != 0)
        return cls(job, counts, tuple(batch.scores), strata)

    @classmethod
    def sum(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """The evidence of all the rows of some parts of one job."""
        job = parts[0].job
        counts = CountTable.sum([part.counts for part in parts])
        _refuse_too_many(counts, job)
        strata: dict[Stratum, dict[str, ScoreTable]] = {
            stratum: {} for part in parts for stratum in part.scores
        }
        capacities = _capacities(strata, CAPACITY)
        for part in parts:
            for stratum, tables in part.scores.items():
                _add_scores(strata[stratum], tables, capacities[stratum])
        total = cls(job, counts, parts[0].scored_models, strata)
        return total if job.exact else total.within(CAPACITY)

    @classmethod
    def of_jobs(cls, parts: Sequence["Evidence"], spelling: Spelling | None = None) -> "Evidence":
        """`sum` for parts that were scored apart, if one call could have scored them all."""
        first = parts[0]
        for part in parts:
            if lacking := set(first.scored_models).symmetric_difference(part.scored_models):
                problem = (
                    f"Only some parts have scores for {listed(sorted(lacking))}. Give all the same "
                )
                raise InputError(problem, Option("scores"), ".")
            for option in ("weights", "clusters"):
                first_lacks_it = getattr(first.counts, option) is None
                if (getattr(part.counts, option) is None) != first_lacks_it:
                    raise InputError("Only some parts have ", Option(option), ". Score them alike.")
        job = Job.of_sum([part.job for part in parts], spelling)
        return cls.sum([part._in_job(job) for part in parts])

    def _in_job(self, job: Job) -> "Evidence":
        """This part as evidence of the merged job.

        Classes that only this part listed become its truth's categories, and so stay classes.
        """
        columns = dict(self.counts.columns)
        if self.job.labels and job.labels is None:
            orders = (Order(self.job.labels, declared=True),)
            columns[TRUTH] = columns[TRUTH]._replace(orders=orders)
        return self._replace(job=job, counts=self.counts._replace(columns=columns))

    @property
    def size(self) -> int:
        """About how many entries and scores it holds."""
        held = (table.held for tables in self.scores.values() for table in tables.values())
        return self.counts.size + min(sum(held), CAPACITY // 4)

    @property
    def rows(self) -> int:
        """How many rows it stands for, with those that `where` left out."""
        return self.counts.rows_in() + self.counts.ignored

    def within(self, capacity: int, *, settled: bool = False) -> "Evidence":
        """The evidence with its scores pooled, if a model has more than twice the capacity.

        If `settled`, no table is left with some rows held and others pooled.
        """
        overall = [tables for stratum, tables in self.scores.items() if stratum.group is None]
        rows = sum(next(iter(tables.values())).rows for tables in overall)
        too_many = rows * len(self.job.scores) > 2 * capacity

        def bounded(table: ScoreTable, room: int) -> ScoreTable:
            if too_many and table.rows * table.columns > min(_FEWEST_SCORES_TO_POOL, capacity):
                table = table.within(room)
            return table.settled(room) if settled else table

        strata = {
            stratum: {model: bounded(table, room) for model, table in self.scores[stratum].items()}
            for stratum, room in _capacities(self.scores, capacity).items()
        }
        return self._replace(scores=strata)

    def resolve(self) -> ResolvedEvidence:
        """Check the values, and decide what is missing, what is a class and how it is spelled.

        A refusal of some rows is a `RowError` whose `rows` mark the entries of `counts`.
        """
        job = self.job
        table = self.counts
        speller = Speller(job, table.columns)
        _refuse_too_many(table, job)
        if speller.sets and (job.scores or "wrong" in (job.missing, job.unlisted)):
            single = Option("scores"), ", ", Option("unlisted"), " or ", Option("missing", "wrong")
            raise InputError("Rows of several labels each do not take ", single, ".")
        run_checks(table, speller)
        scored = as_labels(speller.named(job.scores), "scores")
        if void := speller.policy.ignore.intersection(scored):
            options = Option("scores"), " and ", Option("ignore")
            raise InputError(f"{listed(void)} is in both ", options, ".")
        if job.from_scores and len(scored) == 1:
            counts = _cut_at_threshold(table, speller, scored[0])
        else:
            counts = resolve(table, speller.policy, speller.spelled)
        if len(scored) > 1:
            true_labels = counts.labels_in(counts.kept.columns[TRUTH])
            scored = scored_classes(scored, true_labels, true_labels)
        named = tuple(dict.fromkeys((*speller.named(job.labels or job.labels_of_parts), *scored)))
        models = [name for _, name in table.of_kind("predicted")]
        return ResolvedEvidence(
            job,
            models,
            self.scored_models,
            counts,
            named,
            scored,
            self._kept_scores(speller.spellings),
        )

    def _kept_scores(
        self, spellings: Mapping[Role, Spell]
    ) -> dict[Group | None, dict[str, ScoreTable]]:
        """Add up the strata whose rows are kept, by group. Those of all rows go under None."""
        roles = list(self.counts.of_kind("group"))

        def label(role: Role, value: object) -> Any:
            spelled = spellings[role](value) if role in spellings else value
            return self.job.missing_group if spelled is None and role in roles else spelled

        by_group: dict[Group | None, dict[str, ScoreTable]] = {None: {}}
        settled = self.within(sys.maxsize if self.job.exact else CAPACITY, settled=True)
        for (doubts, written_group), tables in settled.scores.items():
            if any(label(*doubt) is None for doubt in doubts):
                continue
            group: Any = None
            if written_group:
                labels = tuple(map(label, roles, written_group))
                group = labels[0] if len(roles) == 1 else labels
            _add_scores(by_group.setdefault(group, {}), tables, CAPACITY)
        # A group may have few enough clusters to keep apart, where all the rows have too many.
        pooled = self.counts.clusters and self.counts.clusters.pooled
        for totals in by_group.values():
            for model, table in totals.items():
                totals[model] = (table.with_pooled_clusters() if pooled else table).settled()
        return by_group


def _refuse_too_many(table: CountTable, job: Job) -> None:
    """Refuse a file's column that is past the limit, before it fills the memory."""
    if not job.spelling:
        return
    free_text = job.multilabel or job.unlisted == "wrong" or job.known
    limit = job.max_classes or (sys.maxsize if free_text else MOST_CLASSES)
    for column in table.columns.values():
        values = column.values
        too_many = len(values) > limit and len(set(values) - {None, ""}) > limit
        if too_many and not any(map(is_set_text, values)):  # each row may have a set of its own
            raise InputError(
                f"{column.name} has more than {limit:,} different values, such as "
                f"{listed(values[:2])}. If those are ids, name another column, and if they are "
                "scores, pass them with ",
                Option("scores"),
                ". If there really are so many classes, pass ",
                Option("max_classes"),
                " with their number.",
            )


def _add_scores(
    totals: dict[str, ScoreTable], tables: Mapping[str, ScoreTable], capacity: int
) -> None:
    """Add each model's table to its total."""
    for model, table in tables.items():
        totals[model] = totals[model].plus(table, capacity) if model in totals else table


def _capacities(strata: Collection[Stratum], capacity: int) -> dict[Stratum, int]:
    """The groups share twice the capacity, so that memory does not follow their number."""
    groups = len({stratum.group for stratum in strata})
    of_a_group = max(min(2 * capacity // max(groups, 1), _MOST_POOLS_OF_A_GROUP), FEWEST_POOLS)
    return {stratum: capacity if stratum.group is None else of_a_group for stratum in strata}


def _cut_at_threshold(table: CountTable, speller: Speller, positive: Label) -> Resolved:
    """`resolve` for predictions that come from one column of scores.

    A score below the threshold predicts the other class. Only all the rows together show which
    class that is, so the truth is resolved first.
    """
    policy = speller.policy
    columns = table.of_kind("truth", "group", "scores")
    truth_only = resolve(table._replace(columns=columns), policy, speller.spelled)
    others = [label for label in truth_only.classes().labels if label != positive]
    if len(others) > 1 and speller.job.threshold is not None:
        problem = f" needs two classes, and the truth has {listed(truth_only.classes().labels)}."
        raise InputError(Option("threshold"), problem)
    if len(others) == 1:
        for role, column in table.of_kind("predicted").items():
            counted = column._replace(
                codes=column.codes[~(truth_only.dropped | truth_only.ignored)]
            )
            if {0, BELOW}.issuperset(counted.pruned().values):
                columns[role] = column.mapped(lambda below: others[0] if below else positive)
    return resolve(table._replace(columns=columns), policy, speller.spelled)
