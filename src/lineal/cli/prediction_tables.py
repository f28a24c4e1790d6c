"""The tables that `lineal predict` writes. Each function adds to `warnings` after its last."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from lineal.data.options import File
from lineal.design.design import Design
from lineal.errors import LinealError, counted
from lineal.fitted.names import plain_name
from lineal.fitted.scales import Scale, inverse_of
from lineal.model import Model
from lineal.models.intervals import LIMITS, limits_of
from lineal.models.models import Models
from lineal.prediction.each import request_for
from lineal.prediction.new_data import Request, map_new_rows
from lineal.prediction.new_rows import NewRows
from lineal.prediction.predict import with_kept
from lineal.prediction.predictor import Predictor, Shortfall, withheld_limits


def _endings(models: Models, own_units: bool) -> list[str]:
    """Names each target by what is predicted: price for log(price), unless two would be alike."""
    keys = list(map(str, models.target_keys))
    names = [
        plain_name(target.parts[0]) if own_units and inverse_of(target) else key
        for key, target in zip(keys, map(models.target_of, range(models.width)), strict=True)
    ]
    counts = Counter(names)
    return [
        f"_{name}" if counts[name] == 1 or name == key else f"_{name}_from_{key}"
        for name, key in zip(names, keys, strict=True)
    ]


@dataclass
class Prediction:
    """What the command was asked for."""

    data: File
    client: Any
    keep: Sequence[str]
    scale: Scale
    level: float
    weights: str | None
    warnings: list[str] = field(default_factory=list)

    def with_intervals(self, model: Model) -> Iterator[pl.DataFrame]:
        """Yields predictions with their limits and notes."""
        refused = doubtful = 0
        usual = withheld_limits(model)  # every row has this note, which casts no doubt on it
        for table in model.stream_intervals(
            self.data,
            self.level,
            self.scale,
            weights=self.weights,
            keep=self.keep,
            client=self.client,
        ):
            refused += int(table["prediction"].is_nan().sum())
            noted = table["note"].is_not_null() & table["note"].ne_missing(usual)
            doubtful += int((noted & table["prediction"].is_not_nan()).sum())
            yield table
        if refused:
            rows = counted(refused, "row")
            self.warnings.append(f"{rows} could not be predicted; the note column says why.")
        if doubtful:
            rows = counted(doubtful, "prediction")
            self.warnings.append(f"See the note column before you rely on {rows}.")

    def bare(self, model: Model) -> Iterator[pl.DataFrame]:
        """Yields the kept columns and the predictions."""
        predictor, own_units = Predictor(model), self.scale == "target"

        def table_of(rows: NewRows) -> pl.DataFrame:
            return pl.DataFrame({"prediction": predictor.predict(rows, own_units)[0]})

        request = Request(keep=self.keep, client=self.client)
        advice = " Without --no-intervals, each row has a note."
        return self._tables(model.design, request, table_of, advice)

    def of_many(self, models: Models, limits: bool, notes: bool) -> Iterator[pl.DataFrame]:
        """Yields the kept columns, each target's predictions with any limits, and any notes."""
        if models.groups and models.groups.beside:
            raise LinealError(
                "These groups were given as an array, so no column names them. Fit by a column, "
                "or use models.predict(data, by=labels) in Python."
            )
        predictor, own_units, level = models.predictor, self.scale == "target", self.level
        endings = [""] if models.targets is None else _endings(models, own_units)
        names = ["prediction", *(LIMITS if limits else ())]

        def table_of(rows: NewRows) -> pl.DataFrame:
            values = predictor(rows, own_units).values
            found = [values]
            if limits:
                found += list(limits_of(models, rows, values, level, own_units).transpose(2, 0, 1))
            table = pl.DataFrame(
                {
                    name + ending: each[:, target]
                    for target, ending in enumerate(endings)
                    for name, each in zip(names, found, strict=True)
                }
            )
            return table.with_columns(rows.notes.series()) if notes else table

        request = request_for(models, self.keep, self.client)
        if limits:
            request = replace(request, weighted=models.weighted, weights=self.weights)
        return self._tables(models.design, request, table_of, "")

    def _tables(
        self,
        design: Design,
        request: Request,
        table_of: Callable[[NewRows], pl.DataFrame],
        advice: str,
    ) -> Iterator[pl.DataFrame]:
        def run(rows: NewRows) -> tuple[pl.DataFrame, Shortfall]:
            return with_kept(table_of(rows), rows), Shortfall.of(rows)

        found = []
        for table, shortfall in map_new_rows(design, self.data, run, request):
            found.append(shortfall)
            yield table
        for kind, text in (
            ([each.refused for each in found], "{} could not be predicted"),
            ([each.doubtful for each in found], "Check the values and units in {}"),
        ):
            if count := sum(count for count, _ in kind):
                first = next(note for count, note in kind if count)
                rows = counted(count, "row")
                self.warnings.append(f"{text.format(rows)} (the first: {first}).{advice}")
        if averaged := sum(each.averaged for each in found):
            rows = counted(averaged, "row")
            self.warnings.append(f"{rows} with an unseen level took the average of the levels.")
