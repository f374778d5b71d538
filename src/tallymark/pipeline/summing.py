"""The sum of results that lack their rows: of their matrices, tallies and sets of labels."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, cast

import attrs

from tallymark.counts.by_group import ByGroup, Group
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel
from tallymark.errors import InputError, Option, quoted
from tallymark.files.spelling import Spelling
from tallymark.inputs.values import Label, codes_by_label
from tallymark.pipeline.labels import Speller
from tallymark.pipeline.results import Part, Result
from tallymark.pipeline.settings import Settings
from tallymark.pipeline.storing import Matrix, moved, own_classes, tallies_of
from tallymark.scores.tally import ScoreTally


def summed(
    name: str,
    shards: Sequence[Result],
    respell: Callable[[Label], Label],
    regroup: Callable[[Group], Group],
    settings: Settings,
) -> Result:
    """The sum of what one model's results keep: matrices, tallies of scores, or sets of labels."""
    matrix, groups = None, None
    if all(x.matrix for x in shards):
        matrix, groups = _summed_matrices(shards, respell, regroup)
    keys = [(group, i) for i, shard in enumerate(shards) for group in shard.group_names]
    members: dict[Group | None, list[tuple[Group | None, int]]] = {
        None: [(None, i) for i in range(len(shards))]
    }
    for group, i in sorted(keys, key=lambda pair: _sorting(regroup(pair[0]))):
        members.setdefault(regroup(group), []).append((group, i))
    tallies, parts = [tallies_of(shard) for shard in shards], {}
    scored = _added([some.get(None) for some in tallies]) is not None
    for key, pairs in members.items():
        tally = _added([tallies[i].get(group) for group, i in pairs]) if scored else None
        tags = [x for group, i in pairs if (x := shards[i].multilabel_of(group))]
        true = () if matrix else {x for group, i in pairs for x in shards[i]._true_classes(group)}
        lost = {respell(x) for group, i in pairs for x in shards[i]._lost_classes(group)}
        sets = None
        if len(tags) == len(pairs):
            sets = Multilabel.merged(_renamed(x, respell) for x in tags)
        parts[key] = Part(tally, sets, {respell(x) for x in true if x is not None}, lost)
    curves = tally.curves if (tally := parts[None].tally) else None
    if not (matrix or curves is not None or parts[None].multilabel):
        raise InputError(
            f"The result {quoted(name)} has no matrix, and nothing else that adds up. If one part "
            "has a single class, list both in ",
            Option("labels"),
            ".",
        )
    return Result(name, matrix, groups, curves, by=shards[0].by, settings=settings, parts=parts)


def _added(tallies: Sequence[ScoreTally[Any] | None]) -> ScoreTally[Any] | None:
    """The sum of tallies, unless one is lacking or was made with other options."""
    with suppress(InputError):
        return reduce(operator.add, tallies) if all(tallies) else None
    return None


def group_speller(groups: Sequence[Group], policy: Spelling | None) -> Callable[[Group], Group]:
    """A `respeller` for each column of the groups."""
    spellers = [
        respeller(column, policy) for column in zip(*map(group_values, groups), strict=True)
    ]

    def respell(group: Group) -> Group:
        if isinstance(group, tuple):
            return tuple(spell(x) for spell, x in zip(spellers, group, strict=True))
        return spellers[0](group)

    return respell


def group_values(group: Group) -> tuple[Label, ...]:
    return group if isinstance(group, tuple) else (group,)


def _sorting(group: Group) -> list[tuple[bool, Label]]:
    return [(isinstance(x, str), x) for x in group_values(group)]


def _summed_matrices(
    shards: Sequence[Result], respell: Callable[[Label], Label], regroup: Callable[[Group], Group]
) -> tuple[Matrix, ByGroup[Label] | None]:
    matrices = [cast(Matrix, shard.matrix) for shard in shards]
    overall = ConfusionMatrix.merged(_respelled(matrix, respell) for matrix in matrices)
    pairs = [pair for shard in shards for pair in (shard.groups or {}).items()]
    parts = defaultdict(list)
    for group, matrix in pairs:
        parts[regroup(group)].append(_respelled(own_classes(matrix), respell))
    groups = {group: ConfusionMatrix.merged(parts[group]) for group in sorted(parts, key=_sorting)}
    return overall, ByGroup._from_matrices(shards[0].by, groups, overall) if groups else None


def respeller(labels: Iterable[Label], policy: Spelling | None) -> Callable[[Label], Label]:
    """Files were spelled apart, so one has `1` where another has `"1"`, or `Cat` for `cat`."""
    if policy is None:
        return lambda label: label
    spell = Speller([labels], policy, classes=False, stored=True)
    return lambda label: label if (found := spell(label)) is None else found


def _renamed(tags: Multilabel[Label], respell: Callable[[Label], Label]) -> Multilabel[Label]:
    labels = tuple(map(respell, tags.labels))
    if len(set(labels)) < len(labels):  # a row may have had both, and the counts do not say
        problem = "Two labels of one result can only be made one by scoring it again with "
        raise InputError(problem, Option("spelling", "merge"), ".")
    return attrs.evolve(tags, labels=labels)


def _respelled(matrix: Matrix, respell: Callable[[Label], Label]) -> Matrix:
    spelled = list(map(respell, matrix.labels))
    codes = codes_by_label(dict.fromkeys(spelled))
    return moved(matrix, [codes[label] for label in spelled], tuple(codes))
