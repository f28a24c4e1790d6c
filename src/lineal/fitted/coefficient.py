"""One coefficient, looked up by its name."""

from collections.abc import Iterable
from typing import NamedTuple

from lineal.errors import LinealError, printable, quoted
from lineal.fitted.hypotheses import baseline_names
from lineal.fitted.statistics import Fitted
from lineal.formatting import Column, Table, for_notebook, number, p_value
from lineal.inference.restrictions import no_such_term


class Coefficient(NamedTuple):
    """One coefficient, as `model["age"]` returns it.

    Attributes:
        term: Its name.
        coef: The estimate.
        se: The standard error.
        t: The t statistic.
        p: The two-sided p-value.
        lower: The lower end of the 95% confidence interval.
        upper: The upper end of that interval.
    """

    term: str
    coef: float
    se: float
    t: float
    p: float
    lower: float
    upper: float

    def _table(self) -> Table:
        cells = [number(self.coef), number(self.se), number(self.t), p_value(self.p)]
        row = [printable(self.term), *cells, number(self.lower), number(self.upper)]
        return Table([Column("term"), *(Column(name, "right") for name in self._fields[1:])], [row])

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return for_notebook(self._table().html())


def coefficients(model: Fitted, places: Iterable[int], level: float = 0.95) -> list[Coefficient]:
    """Returns the rows of the terms at some places."""
    columns = model.coef, model.se, model.t_values, model.p_values, *model.limits(level)
    names = model.design.names
    return [Coefficient(names[i], *(float(column[i]) for column in columns)) for i in places]


def coefficient(model: Fitted, name: object) -> Coefficient:
    """Returns a term's row, with 95% limits, or raises if the model has no such term."""
    names = model.design.names
    if not isinstance(name, str):
        raise LinealError(
            f"A model is indexed by one name from `terms`, and not by {quoted(name)}. "
            "For places or several terms, use `coef` or table()."
        )
    if name not in names:
        if name in baseline_names(model.design):
            raise LinealError(
                f"{quoted(name)} has no coefficient: it is a baseline, from which the other "
                "levels are measured. It counts as 0 in estimate() and test()."
            )
        raise no_such_term(name, names)
    return coefficients(model, [names.index(name)])[0]
