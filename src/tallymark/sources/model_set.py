"""The models of one job, by name, and how they reach the workers of a cluster."""

import os
import pathlib
import pickle
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

from tallymark.errors import InputError, ModelError, quoted
from tallymark.models.protocol import Model, describe, kind_of
from tallymark.models.saving import is_saved, load_model
from tallymark.sources.options import Path
from tallymark.sources.secrets import redact_text

Models: TypeAlias = Mapping[str, Model | Path] | Sequence[Model | Path] | Model | Path
"""Models by name, a list of them, or one. Each may be anything that `load_model` takes."""
_loading = threading.Lock()


class _Recipe(NamedTuple):
    """How a worker gets a model: what `load_model` takes, or else a pickle."""

    name: str
    source: Path | bytes
    description: object


class ModelSet:
    """Models by name. A worker's copy loads them when they are first needed, once for each job."""

    def __init__(self, models: Mapping[str, Model], sources: Mapping[str, Path]) -> None:
        self._loaded = dict(models), threading.Lock()
        self._sources = sources
        self._job = os.urandom(16)

    @classmethod
    def of(cls, models: Models) -> "ModelSet":
        pairs: list[tuple[str, Any]]
        if isinstance(models, Mapping):
            pairs = [(str(name), model) for name, model in models.items()]
        else:
            several: Sequence[Any] = models if isinstance(models, list | tuple) else [models]
            pairs = [
                (redact_text(os.fspath(model)) if _is_name(model) else kind_of(model), model)
                for model in several
            ]
        if not pairs:
            raise InputError("There is no model.")
        name, uses = Counter(name for name, _ in pairs).most_common(1)[0]
        if uses > 1:
            raise InputError(
                f"The name {quoted(name)} is given twice. Name each model in a mapping."
            )
        sources = {name: model for name, model in pairs if _is_name(model)}
        loaded = {name: load_model(model) if name in sources else model for name, model in pairs}
        return cls(loaded, sources)

    @property
    def models(self) -> Mapping[str, Model]:
        return self._loaded[0]

    @property
    def only(self) -> Model:
        """The model of a job that takes one."""
        if len(self.models) > 1:
            raise InputError(f"This takes one model, not {len(self.models)}.")
        return next(iter(self.models.values()))

    @property
    def lock(self) -> threading.Lock:
        """The lock that keeps a worker's threads from calling the models at the same time."""
        return self._loaded[1]

    @property
    def files(self) -> list[str]:
        """The saved models that were read."""
        return [os.fspath(source) for source in self._sources.values() if is_saved(source)]

    def check_can_be_sent(self) -> None:
        """Refuse a model that cannot be pickled, before Dask would do so in its own words."""
        _ = self._recipes

    @cached_property
    def _recipes(self) -> tuple[_Recipe, ...]:
        """What the workers are sent."""
        return tuple(
            _Recipe(name, self._source(name), describe(model))
            for name, model in self.models.items()
        )

    def _source(self, name: str) -> Path | bytes:
        if (source := self._sources.get(name)) is not None:
            return pathlib.Path(source).absolute() if is_saved(source) else source
        import cloudpickle

        try:
            return bytes(cloudpickle.dumps(self.models[name]))
        except Exception as error:
            raise ModelError(
                f"{quoted(name)} cannot be pickled for the workers ({error!r}). Register it as a "
                "plugin, install that on each worker, and pass its name."
            ) from error

    @cached_property
    def _loaded(self) -> tuple[dict[str, Model], threading.Lock]:
        """The models and their lock. Only a worker runs this, since `__init__` sets the value."""
        with _loading:
            return _load_on_worker(self._job, self._recipes)

    def __getstate__(self) -> dict[str, object]:
        return {"_job": self._job, "_recipes": self._recipes}

    def __dask_tokenize__(self) -> bytes:
        return self._job


def _is_name(model: object) -> bool:
    return isinstance(model, str | os.PathLike)


@lru_cache(maxsize=2)
def _load_on_worker(
    job: bytes, recipes: Sequence[_Recipe]
) -> tuple[dict[str, Model], threading.Lock]:
    """Load a job's models once in this process. `job` is there only as the cache's key."""
    models = {}
    for name, source, description in recipes:
        try:
            # These bytes come from the client's own process, as all that Dask runs does.
            models[name] = pickle.loads(source) if isinstance(source, bytes) else load_model(source)
        except (InputError, ImportError, AttributeError) as error:
            raise ModelError(
                f"A worker of the cluster cannot load {quoted(name)}: {str(error).rstrip('.')}. "
                "Install its plugin on every worker, and start them again."
            ) from None
        if describe(models[name]) != description:
            raise ModelError(
                f"On a worker of the cluster, {quoted(name)} has other features or labels than "
                "here. Install the same version of its plugin everywhere."
            )
    return models, threading.Lock()
