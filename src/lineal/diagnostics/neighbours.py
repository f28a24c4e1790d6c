"""Which residuals are neighbours, by the model's time and panel, and which share a cluster."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lineal.data.batch import Labels
from lineal.data.texts import Texts
from lineal.errors import option
from lineal.estimators.choice import conflicts
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.prediction.new_rows import NewRows

Keys = Mapping[str, Floats | Labels]

_MOST_UNORDERED_ROWS = 1 << 20  # that are held only to tell which neighbours share a cluster
_CENTRED = 1e-10  # of the squared residuals, in the squared sums of the panels


def cluster_columns(model: Fitted) -> list[str]:
    covariance = model.estimated.covariance
    return [name for name, _ in covariance.ways] if covariance else []


def key_columns(model: Fitted) -> list[str]:
    """The columns to read beside the model's own, where the data has them."""
    names = model.design.time, model.design.panel, *cluster_columns(model)
    return [name for name in dict.fromkeys(names) if name and name in model.design.types]


def in_use(labels: Labels) -> Labels:
    """Drops the values that no row has from very many, before any becomes a Python string."""
    if not isinstance(labels.values, Texts):
        return labels
    present = np.unique(labels.codes[labels.codes >= 0])
    codes = np.where(labels.codes < 0, -1, present.searchsorted(labels.codes))
    return Labels(codes, labels.values.take(present))


def _effect_key(index: int) -> str:
    return f"\0effect {index}"


def keys_of(model: Fitted, rows: NewRows, used: Ints) -> Keys:
    """Returns the used rows' times, panels, clusters and absorbed levels."""
    batch = rows.batch
    found: dict[str, Floats | Labels] = {
        _effect_key(index): levels[used].astype(float) for index, levels in enumerate(rows.levels)
    }
    for name in key_columns(model):
        if name in batch.labels:
            found[name] = model.design.matchable(in_use(batch.labels[name].take(used)))
        elif name in batch.numbers:
            found[name] = batch.numbers[name][used]
    return found


class Pairs(NamedTuple):
    """Each two consecutive rows of a series."""

    earlier: Ints
    later: Ints
    bias: Floats  # their correlation under independent noise, which a panel's own effect lowers

    def take(self, chosen: Mask) -> "Pairs":
        return Pairs(self.earlier[chosen], self.later[chosen], self.bias[chosen])

    @np.errstate(all="ignore")
    def correlation(self, residuals: Floats) -> tuple[float, float]:
        """Returns the correlation, apart from the bias, with a two-sided p-value."""
        a, b = residuals[self.earlier], residuals[self.later]
        if not len(a):
            return math.nan, math.nan
        squares = a * a + b * b
        excess = float((2 * a @ b - self.bias @ squares) / squares.sum())
        return excess, math.erfc(abs(excess) * math.sqrt(len(a) / 2))


class Neighbours:
    """Holds each row's keys, as numbers."""

    def __init__(self, model: Fitted) -> None:
        self._model, self.rows = model, 0
        self._parts: dict[str, list[Floats]] = {}
        self._numbers: dict[str, dict[str, int]] = {}

    def add(self, keys: Keys) -> bool:
        """Returns whether these rows are held."""
        ordering = {self._model.design.time, self._model.design.panel}
        if ordering.isdisjoint(keys) and self.rows >= _MOST_UNORDERED_ROWS:
            return False
        for name, values in keys.items():
            if isinstance(values, Labels):
                known = self._numbers.setdefault(name, {})
                numbers = [known.setdefault(label, len(known)) for label in values.values]
                values = np.array([*numbers, np.nan])[values.codes]
            self._parts.setdefault(name, []).append(values)
        self.rows += len(values)
        return True

    def _column(self, name: str | None) -> Floats | None:
        return np.concatenate(self._parts[name]) if name in self._parts else None

    def order(self) -> tuple[Ints, Floats | None, str | None]:
        """Returns the rows in order, their panels if there are several, and words for that order.

        Times that repeat within a series give no order, and the rows' own stands in.
        """
        design = self._model.design
        time, panel = self._column(design.time), self._column(design.panel)
        rows, words = np.arange(self.rows), []
        if panel is not None:
            rows, words = rows[~np.isnan(panel)], [f"within {design.panel}"]
        series = np.zeros(self.rows) if panel is None else panel
        order = rows[np.argsort(series[rows], kind="stable")]
        if time is not None and design.time not in self._numbers:
            rows = rows[~np.isnan(time[rows])]
            timed = rows[np.lexsort((time[rows], series[rows]))]
            if ((np.diff(time[timed]) != 0) | (np.diff(series[timed]) != 0)).all():
                order, words = timed, [f"by {design.time}", *words]
        several = len(order) and series[order[0]] != series[order[-1]]
        return order, series[order] if several else None, " ".join(words) or None

    def pairs(self, order: Ints, panels: Floats | None, weighed: Floats) -> Pairs:
        """Pairs consecutive rows of each panel. `weighed` is the residuals times the weights."""
        pairs = Pairs(order[:-1], order[1:], np.zeros(len(order[1:])))
        if panels is None:
            return pairs
        same = panels[1:] == panels[:-1]
        owners = np.append(0, np.cumsum(~same))
        if np.square(np.bincount(owners, weighed[order])).sum() < _CENTRED * (weighed @ weighed):
            pairs = pairs._replace(bias=-1 / (np.bincount(owners)[owners[1:]] - 1).clip(1))
        return pairs.take(same)

    def within_effects(self, pairs: Pairs, roots: Floats) -> Pairs:
        """Adds the bias of two rows in one level of an absorbed effect, whose residuals sum to 0.

        `roots` holds the root of each row's weight.
        """
        bias, shared = pairs.bias, np.zeros(len(pairs.bias), bool)
        a, b = roots[pairs.earlier], roots[pairs.later]
        for index in range(len(self._model.design.absorbed)):
            levels = np.concatenate(self._parts[_effect_key(index)]).astype(np.intp)
            own = levels[pairs.earlier]
            shared |= (same := own == levels[pairs.later])
            rest = 2 * np.bincount(levels, roots * roots)[own] - a * a - b * b
            bias = np.minimum(bias, np.divide(-2 * a * b, rest, np.zeros(len(a)), where=same))
        pairs = pairs._replace(bias=bias)
        # If the rows run level by level, two that straddle a border are not neighbours.
        return pairs.take(shared) if 2 * shared.sum() >= len(shared) else pairs

    def unclustered(self, pairs: Pairs) -> Pairs | None:
        """Returns the pairs that share no cluster, or None if the clusters are unknown."""
        found = [self._column(name) for name in cluster_columns(self._model)]
        if not (columns := [column for column in found if column is not None]):
            return None
        return pairs.take(np.all([c[pairs.earlier] != c[pairs.later] for c in columns], axis=0))


def errors_on_offer(model: Fitted, ordered: bool) -> str:
    """The end of a sentence, which offers the errors that this fit could take."""
    design, clustered = model.design, model.se_type == "cluster"
    if conflicts("se", model.estimated.settings):
        return ""
    instead = f" in place of {option('cluster')}" if clustered else ""
    hac, kraay = option("se", "hac") + instead, option("se", "driscoll-kraay")
    if design.panel and ordered:
        across = f"; {kraay} also allows for shocks that the series share" if design.time else ""
        return f", or allow for it with {option('cluster', design.panel)} or {hac}{across}"
    if ordered:
        return f", or allow for it with {hac}"
    if design.time:  # which repeats
        return f", or allow for it with {kraay}{instead}"
    groups = "" if clustered else f"; if they come in groups, name those with {option('cluster')}"
    return f", or allow for it with {hac}{groups}; for a panel, there is also {kraay}"
