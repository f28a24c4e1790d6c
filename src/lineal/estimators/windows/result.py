"""The fits of all the windows of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.data.batch import ColumnType
from lineal.design.groups import Groups, StoredType
from lineal.errors import counted, printable
from lineal.estimators.windows.spans import microseconds
from lineal.execution.threads import ordered_map
from lineal.inference.distributions import t_multipliers, t_p_values
from lineal.linalg.arrays import Array, Floats, Ints
from lineal.notes import Note

if TYPE_CHECKING:
    import polars as pl

    from lineal.estimators.overview import Overview

_PIECE_LINES = 1 << 18
_MOST_SHOWN = 20  # terms


def _series_of_numbers(values: Floats) -> "pl.Series":
    import polars as pl

    known = np.isfinite(values)
    series = pl.Series(np.where(known, values, np.nan), nan_to_null=True)
    whole = (values[known] % 1 == 0) & (np.abs(values[known]) < 2**53)
    return series.cast(pl.Int64) if whole.all() else series


@dataclass(frozen=True)
class Times:
    """Each row's time."""

    name: str
    values: Floats  # of dates, in days since 1970
    dated: bool
    zone: str | None  # in which to show them; UTC if they came with offsets, and no zone

    def series(self) -> "pl.Series":
        import polars as pl

        if not self.dated:
            return _series_of_numbers(self.values)
        known = np.isfinite(self.values)
        days = np.where(known, self.values, 0.0)
        series = pl.Series(microseconds(days)).scatter(np.flatnonzero(~known), None)
        series = series.cast(pl.Datetime("us", self.zone))
        return series if self.zone or (days % 1).any() else series.cast(pl.Date)


@dataclass(frozen=True)
class Panels:
    """Each row's panel."""

    name: str
    codes: Ints  # into `values`, or -1
    values: Sequence[Any] | Array
    kind: ColumnType
    stored: StoredType | None = None  # the type in which the column came

    def distinct(self) -> "pl.Series":
        import polars as pl

        if self.stored:  # as the keys of `fit_each` are
            values = (
                self.values if isinstance(self.values, np.ndarray) else pl.Series([*self.values])
            )
            each = np.arange(len(values))
            return Groups(("",), (self.kind,), (values,), (each,), (self.stored,)).columns[0]
        if not isinstance(self.values, np.ndarray):
            return pl.Series(list(self.values), strict=False)
        if self.kind.kind == "date":
            return Times(self.name, self.values, True, None).series()
        series = _series_of_numbers(self.values)
        return series.cast(pl.Boolean) if self.kind.kind == "boolean" else series

    def series(self) -> "pl.Series":
        import polars as pl

        codes = pl.Series(self.codes).scatter(np.flatnonzero(self.codes < 0), None)
        return self.distinct().gather(codes)


@dataclass(frozen=True, eq=False, repr=False)
class Windows:
    """A fit for the window that ends at each row, as `lineal.rolling` returns them.

    Every array has a row for each input row, in the input's order.

    Attributes:
        formula: The formula.
        window: The window, in words.
        min_rows: The fewest usable rows with which a window is fitted.
        terms: The name of each column of `coef`.
        coef: The coefficients, of shape (rows, terms). They are NaN where the window is too short,
            or cannot estimate the term.
        se: Their standard errors.
        n: The number of usable rows in each window.
        df_resid: Each window's residual degrees of freedom.
        sigma: Each window's residual standard deviation.
        r2: Each window's R².
        forecast: Each row's prediction from the window before its own, on the formula's scale.
    """

    formula: str
    window: str  # in words
    min_rows: int
    terms: list[str]
    coef: Floats
    se: Floats
    n: Ints
    df_resid: Ints
    sigma: Floats
    r2: Floats
    forecast: Floats
    coded_notes: tuple[Note, ...]
    times: Times | None
    panels: Panels | None

    @property
    def notes(self) -> list[str]:
        """Sentences on dropped rows, and on windows that are short or have collinear terms."""
        return [note.text for note in self.coded_notes]

    def __repr__(self) -> str:
        return self._overview().text()

    def _repr_html_(self) -> str:
        return self._overview().html()

    def _overview(self) -> "Overview":
        """Returns the range of each coefficient over the windows, and its latest value."""
        from lineal.estimators.overview import Overview
        from lineal.formatting import Column, Remark, Row, Table, number

        fitted = np.flatnonzero(self.n >= self.min_rows)
        within = f" within {self.panels.name}" if self.panels else ""
        heading = (
            f"{self.formula}: windows of {self.window}{within}, fitted at {len(fitted):,} of "
            f"{counted(len(self.n), 'row')}"
        )
        names, last = ["Lowest", "Median", "Highest"], []
        if len(fitted) and not self.panels:
            names.append("Latest")
            last.append(fitted[self.times.values[fitted].argmax() if self.times else -1])
        rows: list[Row] = []
        for term, coef in zip(self.terms[:_MOST_SHOWN], self.coef.T, strict=False):
            if len(known := coef[np.isfinite(coef)]):
                values = *np.quantile(known, [0, 0.5, 1]), *coef[last]
                rows.append([printable(term), *map(number, values)])
            else:
                rows.append(Remark(printable(term), "no estimate"))
        if more := self.terms[_MOST_SHOWN:]:
            rows.append(Remark("...", f"{len(more):,} more, in table()"))
        columns = [Column("Term"), *(Column(name, "point") for name in names)]
        return Overview(heading, Table(columns, rows), self.notes)

    @np.errstate(all="ignore")
    def limits(self, level: float = 0.95, rows: Any = slice(None)) -> tuple[Floats, Floats]:
        """Return the lower and upper ends of the confidence intervals, for all or some `rows`."""
        reach = t_multipliers(level, self.df_resid[rows])[..., None] * self.se[rows]
        return self.coef[rows] - reach, self.coef[rows] + reach

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """Return all the coefficients as a Polars frame, with confidence intervals at `level`.

        Returns:
            A line for each input row and term: `row` (from 0), the panel, the time, `term`, `coef`,
            `se`, `t`, `p`, `lower`, `upper`, `n`, `sigma`, `r2` and `forecast`. A panel or a time
            with one of these names gains a `_`.
        """
        import polars as pl

        return pl.concat(self.pieces(level))

    def pieces(self, level: float = 0.95) -> Iterator["pl.DataFrame"]:
        """Yield `table()` a part at a time, to write it out in little memory."""
        import polars as pl

        keys = [(key.name, key.series()) for key in (self.panels, self.times) if key]
        width, terms = len(self.terms), pl.Series(self.terms)
        step = _PIECE_LINES // width + 1

        def piece(start: int) -> "pl.DataFrame":
            rows = slice(start, start + step)
            coef, se, (lower, upper) = self.coef[rows], self.se[rows], self.limits(level, rows)
            with np.errstate(all="ignore"):
                t = coef / np.where(se > 0, se, np.nan)
            p = t_p_values(t, self.df_resid[rows, None])
            by_term = {"coef": coef, "se": se, "t": t, "p": p, "lower": lower, "upper": upper}
            row, term = np.divmod(np.arange(start * width, start * width + coef.size), width)
            columns: dict[str, Any] = {"term": terms.gather(term)}
            columns |= {name: values.ravel() for name, values in by_term.items()}
            columns |= {name: getattr(self, name)[row] for name in ("n", "sigma", "r2", "forecast")}
            labels: dict[str, Any] = {"row": row}
            for name, values in keys:
                while name in columns or name in labels:
                    name += "_"
                labels[name] = values.gather(row)
            return pl.DataFrame(labels | columns)

        return ordered_map(piece, range(0, len(self.n), step))
