"""Load a model by its name or from a file, and save one as JSON. Nothing is pickled."""

import hashlib
import json
import os
import re
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, ModelError, quoted
from tallymark.files.atomic import write_text
from tallymark.files.formats import reading_json
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.documents import FORMAT, checked_document, parse_json
from tallymark.inputs.labels import read_labels
from tallymark.models.dataset import Dataset
from tallymark.models.protocol import Model, describe, inputs_of, name_of
from tallymark.models.registry import build_model, entries_for

_ROWS_TO_TRY = 10_000


class Training(NamedTuple):
    """The rows that a saved model was fitted on."""

    rows: object
    fingerprint: object


# A model is the user's own object and may be frozen, so what we know of it is kept beside it.
_entry_by_class: dict[type, str] = {}
_training_by_id: dict[int, Training] = {}
_kept_alive: list[Model] = []


def load_model(name: str | os.PathLike[str], /, **parameters: object) -> Model:
    """Build an installed model, or read a saved one.

    Args:
        name: An installed model's name, that name with parameters as in `"ratio:t_land=0.85"`,
            or the path of a file that `save_model` wrote.
        **parameters: What to build an installed model with.

    Returns:
        The model.

    >>> load_model("ratio", t_land=0.85) == load_model("ratio:t_land=0.85")
    True
    """
    spec = os.fspath(name)
    entry, _, settings = spec.partition(":")
    if not is_saved(name):
        return _build_and_remember(entry, _parse_parameters(spec, settings) | parameters)
    if parameters:
        raise InputError(f"{spec} has its parameters already. Pass no more.")
    with reading_json(spec) as content:
        document = checked_document(content, "a saved model", "model", "parameters")
        saved_entry, saved_parameters = document["model"], document["parameters"]
        if not (isinstance(saved_entry, str) and isinstance(saved_parameters, dict)):
            raise InputError('"model" must be a name, and "parameters" an object.')
        model = _build_and_remember(saved_entry, saved_parameters)
    if "fingerprint" in document:
        _training_by_id[id(model)] = Training(document.get("rows"), document["fingerprint"])
        try:
            weakref.finalize(model, _training_by_id.pop, id(model), None)
        except TypeError:  # it takes no weak reference, and its id must not pass to another object
            _kept_alive.append(model)
    return model


def is_saved(name: str | os.PathLike[str]) -> bool:
    """Whether what `load_model` is given names a file, and not an installed model."""
    if not isinstance(name, str):
        return True
    is_json = name.lower().endswith(".json") and "=" not in name.partition(":")[2]
    return is_json or ("." in name and Path(name[:4000]).is_file())


def _build_and_remember(entry: str, parameters: dict[str, object]) -> Model:
    """Build a model, and remember its entry point for when it is saved."""
    model = build_model(entry, parameters)
    _entry_by_class[type(model)] = entry
    return model


def _parse_parameters(spec: str, settings: str) -> dict[str, object]:
    """The parameters in the `settings`, which are the part of the `spec` after its colon."""
    parameters: dict[str, object] = {}
    if not settings:
        return parameters
    for setting in re.split(r",\s*(?=\w+\s*=)", settings):
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or key in parameters:
            raise InputError(
                f"In {quoted(spec)}, write each parameter once, as in "
                "ratio:t_land=0.85,t_port=1.15."
            )
        parameters[key] = _parse_value(value)
    return parameters


def _parse_value(text: str) -> object:
    """A parameter's value: JSON if it parses, or else a list of texts in brackets, or text."""
    words = {"True": "true", "False": "false", "None": "null"}
    with suppress(InputError):
        return parse_json(words.get(text, re.sub(r"^\.(?=\d+$)", "0.", text)))
    bracketed = re.fullmatch(r"\[(.*)\]", text)
    return [item.strip() for item in bracketed[1].split(",")] if bracketed else text


def save_model(model: Model, path: str | os.PathLike[str], name: str | None = None) -> None:
    """Write a model as JSON, once it is shown to be rebuilt from its `parameters`.

    Args:
        model: A model of an installed entry point, fitted or not.
        path: The file to replace.
        name: The entry point's name, where the model's class does not show it.

    >>> save_model(load_model("ratio", t_land=0.85), "model.json")
    >>> load_model("model.json").t_land
    0.85
    """
    describe(model)
    check_can_be_saved(model)
    write_model(model, path, name or entry_of(model))


def check_can_be_saved(model: Model) -> None:
    """Refuse a model that could not be saved, even once it is fitted."""
    if not (hasattr(type(model), "parameters") or hasattr(model, "parameters")):
        raise ModelError(f"{name_of(model)} cannot be saved: it has no `parameters`.")


def entry_of(model: Model) -> str:
    """The name by which a model is built again."""
    if type(model) in _entry_by_class:
        return _entry_by_class[type(model)]
    if names := entries_for(type(model)):
        return names[0]
    raise ModelError(
        f"{name_of(model)} cannot be saved: no entry point of 'tallymark.models' is known to build "
        "it. Register one, or pass its name."
    )


def write_model(
    model: Model, path: str | os.PathLike[str], entry: str, rows: Dataset | None = None
) -> None:
    """Save a model, with the fingerprint of the `rows` that it was fitted on if they are known."""
    training = training_of(model)
    if rows is not None:
        training = Training(len(rows), _fingerprint([row_digests(rows, model)]))
    try:
        document = {"format": FORMAT, "model": entry, "parameters": dict(model.parameters)}  # type: ignore[attr-defined]
        document |= training._asdict() if training else {}
        text = json.dumps(document, indent=1, allow_nan=False)
    except Exception as error:
        raise ModelError(
            f"The parameters of {quoted(entry)} are not plain JSON: {error}"
        ) from error
    rebuilt = build_model(entry, json.loads(text)["parameters"])
    if rows is None:
        alike = type(rebuilt) is type(model)
    else:
        sample = rows.first(_ROWS_TO_TRY)
        alike = np.array_equal(sample.predict(rebuilt).keys, sample.predict(model).keys)
    if not alike or describe(rebuilt) != describe(model):
        raise ModelError(
            f"{quoted(entry)} predicts otherwise when it is rebuilt from its parameters."
        )
    write_text(path, text + "\n")


def training_of(model: Model) -> Training | None:
    """What a saved model knows of the rows that it was fitted on."""
    return _training_by_id.get(id(model))


def was_fitted_on(model: Model, digests: Sequence[Array]) -> bool:
    """Whether a model was saved after fitting on the very rows that have these digests."""
    training = training_of(model)
    return training is not None and training.fingerprint == _fingerprint(digests)


def _fingerprint(digests: Sequence[Array]) -> str:
    """A digest of some rows' digests, whatever their order."""
    return hashlib.sha256(np.sort(np.concatenate(digests)).astype("<u8").tobytes()).hexdigest()


def row_digests(rows: Dataset, model: Model) -> Array:
    """A digest of each row's features and truth, whatever the file's format."""
    digests = _text_digests(Distinct.of(rows.truth))
    for feature in inputs_of(model, rows.features).values():
        if feature.dtype.kind in "biuf":
            # Equal values must have equal bits, so -0.0 becomes 0.0 and every NaN the same NaN.
            numbers = feature.astype(np.float64) + 0.0
            words = np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)
            if words.ndim != 1:
                words = _digests(row.tobytes() for row in words)
        elif any(isinstance(cell, bytes) for cell in feature):
            words = _digests(cell or b"None" for cell in feature)
        else:
            words = _text_digests(Distinct.of(read_labels(feature, "A feature")))
        digests = (digests ^ words) * np.uint64(0x9E3779B97F4A7C15)
        digests ^= digests >> np.uint64(29)
    return digests


def _text_digests(column: Distinct) -> Array:
    return column.spread(_digests(str(label).encode(errors="replace") for label in column.labels))


def _digests(cells: Iterable[bytes]) -> Array:
    digests = b"".join(hashlib.blake2b(cell, digest_size=8).digest() for cell in cells)
    return np.frombuffer(digests, "<u8").astype(np.uint64)
