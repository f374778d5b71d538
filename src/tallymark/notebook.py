"""A Jupyter widget for exploring the ratio model's two thresholds."""

import os
from collections.abc import Mapping
from typing import Any

import attrs

from tallymark.errors import needs_extra
from tallymark.inputs.tables import Table
from tallymark.models.dataset import Dataset, Objective
from tallymark.paintings.ratio import RatioModel
from tallymark.paintings.sample import sample_paintings
from tallymark.pipeline.single_model import held_rows

with needs_extra("notebook"):
    import ipywidgets

    from tallymark.paintings.drawing import LivePicture

_STEP = 0.001


class Explorer:
    """What `explore` returns. It shows itself as the last value of a cell.

    Args:
        rows: The paintings, as `explore` has read them.
        objective: What the button's fit makes as large as it can.

    Attributes:
        t_land: The slider of the landscape threshold.
        t_port: The slider of the portrait threshold.
        fit_button: Moves both sliders to the fitted pair.
        model: The ratio model that the sliders stand for. They show it to three decimals.
        matrix: That model's confusion matrix.
        widget: All of it, to place in a layout of your own.

    >>> explorer = explore()
    >>> explorer.t_port.value = 1.5
    >>> explorer.model.t_port, explorer.matrix.labels
    (1.5, ('landscape', 'portrait', 'other'))
    """

    def __init__(self, rows: Dataset, objective: Objective) -> None:
        self._rows = rows
        self.model = RatioModel()
        self._fitted = rows.fit(self.model, objective)
        # The ranges hold the fitted pair from the start, or a browser would clip the jump to it.
        lowest = min(0.2, self._fitted.t_land)
        highest = max(2.5, self._fitted.t_port)
        self._drawing = LivePicture(rows, self.model)
        slider_options = {"step": _STEP, "readout_format": ".3f", "continuous_update": True}
        self.t_land = ipywidgets.FloatSlider(
            self.model.t_land, min=lowest, max=1, description="t_land", **slider_options
        )
        self.t_port = ipywidgets.FloatSlider(
            self.model.t_port, min=1, max=highest, description="t_port", **slider_options
        )
        self.fit_button = ipywidgets.Button(
            description="Jump to fitted", tooltip=f"The best {objective} on these rows"
        )
        self.picture = ipywidgets.Image(
            format="png", layout={"max_width": "100%", "width": "820px"}
        )
        self.tables = ipywidgets.HTML()
        controls = ipywidgets.HBox(
            [self.t_land, self.t_port, self.fit_button], layout={"flex_flow": "row wrap"}
        )
        self.widget = ipywidgets.VBox([controls, self.picture, self.tables])
        for slider in (self.t_land, self.t_port):
            slider.observe(self._follow_sliders, "value")
        self.fit_button.on_click(self._jump_to_fitted)
        self._redraw()

    def _jump_to_fitted(self, _: object) -> None:
        self.model = self._fitted
        self.t_land.value, self.t_port.value = self._fitted.t_land, self._fitted.t_port
        self._redraw()

    def _follow_sliders(self, change: Mapping[str, Any]) -> None:
        name, position = change["owner"].description, change["new"]
        # A browser rounds a slider to its step and reports that as a move. The model stays exact.
        if abs(position - getattr(self.model, name)) > 0.51 * _STEP:
            self.model = attrs.evolve(self.model, **{name: position})
            self._redraw()

    def _redraw(self) -> None:
        predicted = self._rows.predict(self.model)
        self.matrix = self._rows.score(self.model, predicted)
        self.picture.value = self._drawing.png(self.model, predicted)
        self.tables.value = f"{_STYLE}<div class='tallymark-row'>{self.matrix._repr_html_()}</div>"

    def _repr_mimebundle_(self, **options: object) -> object:
        return self.widget._repr_mimebundle_(**options)


_STYLE = (
    "<style>.tallymark-row {display: flex; flex-wrap: wrap; gap: 0 2em}"
    ".tallymark-row :is(td, th) {padding: 0 .6em; text-align: right}</style>"
)


def explore(
    table: Table | str | os.PathLike[str] | None = None,
    truth: str = "label",
    objective: Objective = "balanced_accuracy",
) -> Explorer:
    """Sliders for both thresholds, over a plot and a confusion matrix that follow as they move.

    Args:
        table: A table or a file of `width`, `height` and true labels. By default, a synthetic one.
        truth: The name of the column of true labels.
        objective: What the button's fit makes as large as it can.

    Returns:
        An `Explorer`, which shows itself as the last value of a cell.

    >>> explore(sample_paintings(300)).matrix.total
    300
    """
    data = sample_paintings() if table is None else table
    with held_rows(RatioModel(), data, {"truth": truth}) as (rows, _):
        return Explorer(rows, objective)
