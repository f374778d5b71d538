"""Find models through the `tallymark.models` entry points, importing only the one asked for."""

import sys
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import attrs

from tallymark.errors import ModelError, TallymarkError, line_of, listed, quoted
from tallymark.models.protocol import Model, describe
from tallymark.render.tables import Record

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "tallymark.models"


@attrs.frozen
class ModelInfo(Record):
    """What an installed distribution says of a model that it offers.

    Attributes:
        name: The name of its entry point.
        distribution: The distribution that has it.
        version: That distribution's version.
        target: What the entry point names, as `module:callable`.

    >>> available_models()["ratio"].full_name
    'tallymark/ratio'
    """

    name: str
    distribution: str
    version: str
    target: str
    _entry: "EntryPoint" = attrs.field(repr=False, eq=False)

    @property
    def full_name(self) -> str:
        """`distribution/name`, which no other model has."""
        return f"{self.distribution}/{self.name}"


def available_models() -> Mapping[str, ModelInfo]:
    """List the installed models, without importing any.

    Returns:
        Each by its name, or by `distribution/name` where two share a name.

    >>> available_models()["bumpy"].distribution
    'tallymark'
    """
    from importlib.metadata import entry_points

    installed = [
        ModelInfo(entry.name, entry.dist.name, entry.dist.version, entry.value, entry)
        for entry in entry_points(group=GROUP)
        if entry.dist is not None
    ]
    uses = Counter(info.name for info in installed)
    named = (
        (info.name if uses[info.name] == 1 else info.full_name, info) for info in set(installed)
    )
    return dict(sorted(named))


def entries_for(kind: type) -> list[str]:
    """The entry points that name a class. No plugin is imported to find out."""
    return [
        name
        for name, info in available_models().items()
        if (module := sys.modules.get(info._entry.module))
        and getattr(module, info._entry.attr or "", None) is kind
    ]


def build_model(name: str, parameters: Mapping[str, object]) -> Model:
    """Build the installed model of this name, passing it the parameters."""
    models = available_models()
    matches = [info for info in models.values() if name in (info.name, info.full_name)]
    if not matches:
        raise ModelError(f"There is no model {quoted(name)}. The models are {listed(models, 30)}.")
    if len(matches) > 1:
        choices = listed([info.full_name for info in matches])
        raise ModelError(
            f"Several distributions offer a model {quoted(name)}. Ask for one of {choices}."
        )
    (info,) = matches
    origin = f"The model {quoted(info.name)} from {info.distribution} {info.version}"
    try:
        build = info._entry.load()
    except (Exception, SystemExit) as error:
        raise ModelError(f"{origin} failed to import: {error!r}{line_of(error)}") from error
    try:
        model = build(**parameters)
        describe(model)
    except Exception as error:
        cause = error if isinstance(error, TallymarkError | TypeError) else repr(error)
        raise ModelError(f"{origin} could not be built: {cause}{line_of(error)}") from error
    return cast(Model, model)
