"""`tallymark models`."""

import argparse

from tallymark.cli.terminal import show
from tallymark.inputs.documents import FORMAT, to_json
from tallymark.models.registry import available_models
from tallymark.render.tables import Table

_HEADER = ("name", "distribution", "version", "target")


def run(options: argparse.Namespace) -> int:
    rows = [[name, i.distribution, i.version, i.target] for name, i in available_models().items()]
    if options.json:
        print(
            to_json(
                {"format": FORMAT, "models": [dict(zip(_HEADER, row, strict=True)) for row in rows]}
            )
        )
    else:
        show([Table(_HEADER, rows, labelled=len(_HEADER), widest=200)])
    return 0
