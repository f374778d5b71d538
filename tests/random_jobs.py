"""Random jobs for `score`, with synthetic rows as dirty as those that people bring."""

import random
from typing import NamedTuple

CLASSES = ["cat", "dog", "owl"], ["0", "1", "2"], ["0", "1"], ["cat", "dog"]
DIRT = None, "NA", "None", "Cat", "1.0", "stray", "3+", "void", "9"
SITES = ["x", "y"], ["1", "2"], ["x", "y", "X"], ["1", "2", "NA"], ["x", "NA", None], ["1", "1.0"]
NUMBERS = "w", "p"
"""What the names of the columns of numbers start with. Every other column holds text."""


class RandomJob(NamedTuple):
    """The columns of some rows, and the keywords to score them with."""

    table: dict
    options: dict


def random_job(seed):
    chance = random.Random(seed)
    kind = chance.choice(["labels", "labels", "both", "one score", "all scores", "sets"])
    classes, rows = chance.choice(CLASSES), chance.choice([12, 60, 150])
    models = ["old", "new", "next"][: chance.randint(1, 3)]
    truth = chance.choices(classes, k=rows)
    table, options = {"truth": truth}, {"spelling": chance.choice(["ask", "merge", "keep"])}

    def answers(skill):
        return [x if chance.random() < skill else chance.choice(classes) for x in truth]

    if kind in ("labels", "both", "sets"):
        table |= {f"by_{name}": answers(chance.random()) for name in models}
        options["predicted"] = [f"by_{name}" for name in models]
    written = list(table)
    if kind == "sets":
        options["multilabel"] = "|"
        for name in written:
            table[name] = [f"{x}|tag" if chance.random() < 0.4 else x for x in table[name]]
    if kind in ("both", "one score", "all scores"):
        scored = classes if kind == "all scores" else classes[1:2]
        options["scores"] = {x: [f"p{x}_{name}" for name in models] for x in scored}
        for label, names in options["scores"].items():
            for name in names:
                table[name] = [round(chance.uniform(0, 0.7) + 0.3 * (x == label), 2) for x in truth]
                if chance.random() < 0.1:
                    table[name][chance.randrange(rows)] = None
    if kind == "one score" and chance.random() < 0.5:
        options["threshold"] = 0.4

    for dirt in chance.sample(DIRT, chance.choice([0, 1, 1, 2, 3])):
        if dirt is not None or kind != "sets":  # an empty cell of a CSV file is an empty set
            for _ in range(chance.randint(1, 3)):
                table[chance.choice(written)][chance.randrange(rows)] = dirt

    extras = {
        "by": ("site", chance.choices(chance.choice(SITES), k=rows)),
        "weights": ("w", chance.choices([0.0, 0.5, 1.0, 1.0, 2.0, 3.25], k=rows)),
        "clusters": ("case", [f"c{chance.randrange(rows // 3)}" for _ in range(rows)]),
    }
    for option, (name, column) in extras.items():
        if chance.random() < 0.3:
            options[option], table[name] = name, column
    choices = {
        "missing": ["drop", "drop", "drop", "wrong", None],
        "ignore": ["void", "9", None, None, None, None],
        "labels": [classes[::-1], [*classes, "NA"], *[None] * 6] if kind != "sets" else [None],
        "unlisted": ["wrong", None, None, None] if kind != "sets" else [None],
        "missing_group": ["other", None] if "by" in options else [None],
        "metric": ["macro_f1", None] if "predicted" in options else [None],
    }
    for option, values in choices.items():
        if (value := chance.choice(values)) is not None:
            options[option] = value

    metric = "macro_f1" if "predicted" in options else "roc_auc"
    rules = [f"{metric}>=0.6", f"interval({metric})>=0.5"]
    rules += [f"delta({metric})>=-0.2"] * (len(models) > 1)
    rules += [f"gap({metric})<=0.2"] * ("by" in options)
    return _as_a_log(RandomJob(table, options | {"require": rules}), random.Random(-seed))


def _as_a_log(job, chance):
    """Sometimes rows are filtered, stand for several, or are only right or wrong."""
    table, options = job
    rows = len(table["truth"])
    if chance.random() < 0.25:
        table["split"] = chance.choices(["test", "test", "Test ", "train", None], k=rows)
        options["where"] = {"split": "test"}
    if chance.random() < 0.25:
        table["w_rows"] = chance.choices([0.0, 1.0, 1.0, 2.0, 7.0], k=rows)
        options["counts"] = "w_rows"
    if "predicted" in options and chance.random() < 0.2:
        right, wrong, suffix = chance.choice(
            [("1", "0", ""), ("True", "0.0", ""), ("C", "I", "=C")]
        )
        models = options.pop("predicted")
        for name in models:
            pairs = zip(table["truth"], table[name], strict=True)
            table[name] = [said and (right if said == true else wrong) for true, said in pairs]
        for option in ("scores", "multilabel", "labels", "ignore", "metric"):
            options.pop(option, None)
        options["correct"] = [name + suffix for name in models]
        options["require"] = [rule.replace("macro_f1", "accuracy") for rule in options["require"]]
    return job
