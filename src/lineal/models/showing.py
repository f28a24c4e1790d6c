"""Many fits as a tidy table, and as a short summary."""

from typing import TYPE_CHECKING

import numpy as np

from lineal.errors import counted, listed, printable
from lineal.estimators.overview import Overview
from lineal.fitted.each import FittedEach
from lineal.fitted.statistics import Fitted
from lineal.formatting import Column, Remark, Row, Table, number
from lineal.inference.distributions import t_multipliers, t_p_values
from lineal.linalg.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

_MOST_FITS, _MOST_TERMS = 10, 6  # in a summary


def _testable_se(model: Fitted) -> Floats:
    se = model.se.copy()
    if covariance := model.estimated.covariance:
        se[list(covariance.withheld)] = np.nan
    return se


def _notes(models: FittedEach) -> "pl.Series":
    import polars as pl

    texts: list[str | None] = [None, *(note.text for note in models.fits.reasons)]
    codes = np.array(models.fits.reason)
    for fit in models.whole:
        warnings = [note.text for note in models.own_notes(fit) if note.severity == "warning"]
        codes[fit] = len(texts)
        texts.append("; ".join(text.removesuffix(".") for text in warnings) or None)
    return pl.Series("note", texts, pl.String).gather(codes)


@np.errstate(all="ignore")
def tidy_table(models: FittedEach, level: float) -> "pl.DataFrame":
    import polars as pl

    fits, terms = np.divmod(np.arange(models.coef.size), max(len(models.terms), 1))
    se = models.gathered(models.fits.se, _testable_se)
    t = models.coef / np.where(se > 0, se, np.nan)
    reach = t_multipliers(level, models.df_tests)[:, None] * se
    numbers = {"coef": models.coef, "se": models.se, "t": t}
    numbers |= {"p": t_p_values(t, models.df_tests[:, None])}
    numbers |= {"lower": models.coef - reach, "upper": models.coef + reach}
    columns = [
        pl.Series("term", models.terms, pl.String).gather(terms),
        *(pl.Series(name, values.ravel()) for name, values in numbers.items()),
        pl.Series("n", models.n[fits], pl.Int64),
        _notes(models).gather(fits),
    ]
    if models.targets is not None:
        columns.insert(0, pl.Series("target", models.target_keys).gather(fits % models.width))
    for key in reversed(models.groups.columns if models.groups else []):
        name = key.name
        while any(name == column.name for column in columns):
            name = f"input_{name}"
        columns.insert(0, key.alias("").gather(fits // models.width).alias(name))
    return pl.DataFrame(columns)


def _heading(models: FittedEach) -> str:
    names = [*models.groups.names] if models.groups else []
    names += ["target"] if models.targets is not None else []
    return f"{models.formula}: {counted(len(models), 'fit')}, by {listed(names)}"


def _coefficients(models: FittedEach) -> Table:
    terms = [printable(term) for term in models.terms[:_MOST_TERMS]]
    more = ["..."] if models.terms[_MOST_TERMS:] else []
    of_quantile = any(model.quantile for model in models.whole.values())
    shares = models.gathered(models.r2, lambda m: m.pseudo_r1) if of_quantile else models.r2
    measure = "Pseudo-R¹" if of_quantile else "R²"
    columns = [Column(""), Column("n", "right"), Column(measure, "point")]
    columns += [Column(term, "point") for term in (*terms, *more)]

    def row(fit: int) -> Row:
        key, n, r2 = printable(models.key_text(fit)), int(models.n[fit]), shares[fit]
        if np.isnan(r2) and np.isnan(models.coef[fit]).all():
            return Remark(key, f"no fit from {counted(n, 'usable row')}")
        cells = [key, f"{n:,}", "NaN" if np.isnan(r2) else f"{r2:.3f}"]
        return [*cells, *map(number, models.coef[fit, :_MOST_TERMS].tolist()), *more]

    count, half = len(models), _MOST_FITS // 2
    if count <= _MOST_FITS + 1:
        return Table(columns, list(map(row, range(count))))
    gap = Remark("...", f"{count - _MOST_FITS:,} more, in table()")
    return Table(columns, [*map(row, range(half)), gap, *map(row, range(count - half, count))])


def overview(models: FittedEach) -> Overview:
    return Overview(_heading(models), _coefficients(models), models.notes)
