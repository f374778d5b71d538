"""Paintings by width and height, the boundaries between them, and a map of the thresholds."""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from tallymark._engine.arrays import Array, Floats, Mask
from tallymark._engine.ranking import rank_by_class
from tallymark.catalogue import Metric, find_count_metric
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.tables import Table
from tallymark.inputs.values import Label
from tallymark.metrics.cells import Cells
from tallymark.models.batches import PredictOptions, complete_rows
from tallymark.models.dataset import Dataset
from tallymark.models.protocol import Model, declared_features
from tallymark.paintings.geometry import FEATURES, widths_and_ratios
from tallymark.paintings.ratio import RatioModel
from tallymark.render.axes import add_fonts, axes_or_new, literal, literals

_COLOURS = {"landscape": "#2e9e4f", "portrait": "#2563d6", "other": "#8c8c8c"}
_MORE_COLOURS = ("#e08a1e", "#a650c4", "#d1453b", "#17a2b0", "#8c5a3c")
_MOST_DOTS = 30_000
_MOST_LIVE_DOTS = 10_000
_MOST_NAMED = 8
_PIXELS = 320


def side_by_side(
    model: Model, table: Table, truth: str | Column = "label", axes: Sequence[Axes] | None = None
) -> tuple[Axes, Axes]:
    """The truth and a model's predictions on log-log axes of width and height.

    Portraits are blue, landscapes green and the others grey. A model that reads only width and
    height has its decision boundaries drawn on both sides.

    Args:
        model: The model, such as `load_model("ratio")`.
        table: A table of `width`, `height` and any other features of the model.
        truth: The name of the column of true labels, or the labels themselves.
        axes: Two axes to draw on. By default, those of a new figure.

    Returns:
        The axes of the truth, and those of the predictions.

    >>> import tallymark
    >>> left, right = side_by_side(tallymark.load_model("ratio"), tallymark.sample_paintings(200))
    >>> left.get_title(), right.get_title()
    ('truth', 'predicted')
    """
    rows = Dataset.read([*FEATURES, *declared_features(model)], table, truth)
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.figure(figsize=(10, 5), layout="constrained").subplots(1, 2)
    left, right = axes
    draw_paintings(left, rows, rows.truth, model, "truth")
    draw_paintings(right, rows, rows.predict(model), model, "predicted")
    return left, right


def draw_paintings(
    ax: Axes,
    rows: Dataset,
    column: LabelColumn,
    model: Model,
    title: str,
    *,
    boundaries: bool = True,
) -> None:
    """One panel: the rows in the colours of their labels in `column`."""
    if not len(rows):
        raise InputError("There are no rows to draw.")
    width, ratios = widths_and_ratios(rows.features)
    sizes = np.array([width, width * ratios])
    low, high = sizes.min() / 1.15, sizes.max() * 1.15
    distinct = Distinct.of(column)
    labels = list(dict.fromkeys((*model.labels, *distinct.order().labels)))
    codes = distinct.codes(labels)
    colours = _colours(labels, model)
    sizes, codes = sizes[:, codes >= 0], codes[codes >= 0]
    if len(codes) <= _MOST_DOTS:
        area = float(np.clip(30_000 / max(len(codes), 1), 3, 24))
        ax.scatter(
            sizes[0], sizes[1], s=area, c=colours[codes], alpha=0.65, linewidths=0, rasterized=True
        )
    else:
        _shade(ax, sizes, codes, colours, low, high)
    if boundaries and set(model.features) <= set(FEATURES):
        _draw_boundaries(ax, model, low, high)
    ax.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high), aspect="equal")
    ax.set(xlabel="width", ylabel="height", title=literal(title, 48))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        if high > 30 * low:
            axis.set_minor_formatter(NullFormatter())
    dots = [
        Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours[:_MOST_NAMED]
    ]
    legend_title = f"{len(dots)} of {len(labels):,} classes" if len(dots) < len(labels) else None
    ax.legend(
        dots, literals(labels[: len(dots)]), title=legend_title, loc="upper left", frameon=False
    )
    add_fonts(ax)


class LivePicture:
    """The truth beside a ratio model's predictions, quick enough to follow a slider.

    Axes and text take most of the time, so they are drawn once. Only dots and lines are redrawn.
    """

    def __init__(self, rows: Dataset, model: RatioModel) -> None:
        self._shown = rows_with_sizes(rows)
        self._shown &= np.random.default_rng(0).random(len(rows)) * len(rows) < _MOST_LIVE_DOTS
        sample = rows.rows(self._shown)
        self._colours = _colours(model.labels, model)
        title = "truth"
        if len(sample) < len(rows):
            title += f": a sample of {len(sample):,} of {len(rows):,} rows"
        self._canvas = cast(Any, FigureCanvasAgg(Figure((9, 4.4))))
        self._canvas.figure.subplots_adjust(0.08, 0.12, 0.99, 0.93)
        left, right = axes = self._canvas.figure.subplots(1, 2)
        draw_paintings(left, sample, sample.truth, model, title, boundaries=False)
        draw_paintings(right, sample, sample.predict(model), model, "predicted", boundaries=False)
        self._dots = right.collections[0]
        self._ends = np.array(right.get_xlim())
        self._lines = [ax.plot([], [], "k", linewidth=0.9)[0] for ax in axes for _ in range(2)]
        self._dots.set_animated(True)
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(self._canvas.figure.bbox)

    def png(self, model: RatioModel, predicted: LabelColumn) -> bytes:
        """The picture of a model, and of what it predicts for all the rows."""
        codes = Distinct.of(predicted.rows(self._shown)).codes(model.labels)
        self._dots.set_facecolor(self._colours[codes])
        for line, ratio in zip(self._lines, [model.t_land, model.t_port] * 2, strict=True):
            line.set_data(self._ends, ratio * self._ends)
        self._canvas.restore_region(self._background)
        for artist in (self._dots, *self._lines):
            self._canvas.figure.draw_artist(artist)
        pixels = np.asarray(self._canvas.buffer_rgba())
        png = io.BytesIO()
        imsave(png, pixels, format="png", pil_kwargs={"compress_level": 1})
        return png.getvalue()


def rows_with_sizes(rows: Dataset) -> Mask:
    """Which rows have a width and a height."""
    return complete_rows({name: rows.features[name] for name in FEATURES})


def _colours(labels: Sequence[Label], model: Model) -> Floats:
    named = [_COLOURS.get(str(label).lower()) for label in labels]
    if not any(named) and len(model.labels) == len(_COLOURS):  # the three classes, respelled
        named[: len(_COLOURS)] = _COLOURS.values()
    return to_rgba_array(
        [colour or _MORE_COLOURS[i % len(_MORE_COLOURS)] for i, colour in enumerate(named)]
    )


def _shade(ax: Axes, sizes: Floats, codes: Array, colours: Floats, low: float, high: float) -> None:
    """Too many dots would hide each other, so each pixel takes its rows' mean colour."""
    x, y = (np.log(sizes / low) * (_PIXELS / np.log(high / low))).astype(np.intp)
    pixels = y * _PIXELS + x
    rows = np.bincount(pixels, minlength=_PIXELS**2)
    mean = [
        np.bincount(pixels, channel[codes], len(rows)) / np.maximum(rows, 1)
        for channel in colours.T[:3]
    ]
    opacity = np.where(rows, 0.35 + 0.65 * np.log1p(rows) / np.log1p(rows.max()), 0)
    image = np.column_stack((*mean, opacity)).clip(0, 1).reshape(_PIXELS, _PIXELS, 4)
    edges = np.geomspace(low, high, _PIXELS + 1)
    ax.pcolormesh(edges, edges, image, rasterized=True)


def _draw_boundaries(ax: Axes, model: Model, low: float, high: float) -> None:
    """Ask the model about a fine grid, so that any model of shape can be drawn."""
    # The grid runs along the diagonal, as boundaries of ratio do, so they come out smooth.
    reach = min(high / low, 30)
    width, ratio = np.meshgrid(np.geomspace(low, high, 240), np.geomspace(1 / reach, reach, 1200))
    grid = {"width": width.ravel(), "height": (width * ratio).ravel()}
    codes = PredictOptions().answers(model, grid).predicted.keys.reshape(width.shape)
    for code in np.unique(codes)[:-1]:
        ax.contour(width, width * ratio, codes == code, [0.5], colors="black", linewidths=0.9)


def threshold_map(
    table: Table,
    truth: str | Column = "label",
    metric: str | Metric = "balanced_accuracy",
    model: Model | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A metric of the ratio model at every pair of thresholds.

    Args:
        table: A table of `width` and `height`.
        truth: The name of the column of true labels, or the labels themselves.
        metric: A metric of predicted labels, by name or as a `Metric`.
        model: A ratio model, whose labels are used and whose thresholds a dot marks.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes, on which a star marks the best pair of the grid.

    >>> import tallymark
    >>> threshold_map(tallymark.sample_paintings(200), metric="mcc").get_title()
    'mcc'
    """
    rows = Dataset.read(FEATURES, table, truth)
    return draw_threshold_map(axes_or_new(ax, (5.8, 4.4)), rows, metric, model)


def _cells_at(
    t_land: Floats, t_port: Floats, rows: Dataset, model: Model, classes: Sequence[Label]
) -> Cells:
    """The ratio model's cells at every pair of thresholds."""
    codes = rows.known_truth(model).codes(classes)
    size = len(classes)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    sized = rows_with_sizes(rows)
    missed = ~sized & (codes >= 0) & (rows.missing == "wrong")
    unanswered = np.bincount(codes[missed], weights[missed], size)
    ratios = widths_and_ratios(rows.rows(sized).features)[1]
    # A prediction that is no class, such as a void label, counts as none.
    predicted_codes = [classes.index(label) if label in classes else size for label in model.labels]
    columns, places = np.unique([*predicted_codes, size], return_inverse=True)
    counts = np.zeros((len(t_port), len(t_land), size, len(columns)))
    # Two searches in each class's sorted ratios give its row of the matrix for any pair.
    by_class = rank_by_class(ratios, codes[sized], size, weights[sized])
    for code, (class_ratios, class_weights) in enumerate(by_class):
        below = np.append(0, cast(Array, class_weights).cumsum())
        wide = below[class_ratios.searchsorted(t_land, "right")]
        not_tall = np.maximum(below[class_ratios.searchsorted(t_port), None], wide)
        tall = below[-1] - not_tall
        parts = wide, tall, not_tall - wide, unanswered[code]
        for place, part in zip(places, parts, strict=True):
            counts[:, :, code, place] += part
    truth, predicted = np.array(np.meshgrid(range(size), columns, indexing="ij"), np.int32)
    return Cells(size, truth.ravel(), predicted.ravel(), counts.reshape(-1, truth.size))


def draw_threshold_map(
    ax: Axes,
    rows: Dataset,
    spec: str | Metric,
    model: Model | None,
    classes: Sequence[Label] = (),
    *,
    mark: bool = True,
) -> Axes:
    """`threshold_map` for rows that have been read, over the `classes` of their matrix."""
    ratio_model = RatioModel() if model is None else RatioModel(labels=model.labels)
    classes = classes or ratio_model.labels
    t_land, t_port = np.linspace(0.4, 1, 121), np.linspace(1, 1.9, 121)
    cells = _cells_at(t_land, t_port, rows, ratio_model, classes)
    metric = find_count_metric(spec)
    form = metric._form(ConfusionMatrix.from_counts(np.eye(len(classes)), classes))
    values = form.of(cells, cells.outcomes()).reshape(len(t_port), len(t_land))
    if np.isnan(values).all():
        raise InputError(f"{metric.name} is undefined at every pair of thresholds.")
    sign = 1 if metric.higher_is_better else -1
    mesh = ax.pcolormesh(
        t_land, t_port, values, cmap="viridis" if sign > 0 else "viridis_r", rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax)
    row, column = np.unravel_index(np.nanargmax(sign * values), values.shape)
    best = f"best on the grid: {values[row, column]:.3f}"
    point = partial(ax.plot, clip_on=False)
    point(t_land[column], t_port[row], "*", color="white", mec="black", ms=14, label=best)
    if mark and isinstance(model, RatioModel):
        point(model.t_land, model.t_port, "o", color="#d1453b", mec="white", label="the model")
    weighted = "" if rows.weights is None else ", weighted"
    ax.set(xlabel="t_land", ylabel="t_port", title=literal(metric.name, 48) + weighted)
    ax.legend(loc="upper left" if row < len(t_port) // 2 else "center left", fontsize="small")
    add_fonts(ax)
    return ax
