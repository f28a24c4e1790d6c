"""Several models in one table, as a paper shows them."""

import math
import numbers
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lineal.design.design import title
from lineal.errors import LinealError, check_whole, counted, listed, quoted, suggestion, warn
from lineal.fitted.each import FittedEach
from lineal.fitted.hints import check_model
from lineal.fitted.names import effect_names, term_names
from lineal.fitted.statistics import Fitted
from lineal.formatting import number, significant
from lineal.report.paper_table import Cell, Number, PaperTable, Row

_STARS = (0.05, 0.01, 0.001)
_MOST_DECIMALS = 8
_WITHHELD = "(–)"
_MOST_NAMED = 4
_MOST_FITS = 100  # of a set
_SHORT_METHODS = {
    "least squares": "OLS",
    "two-stage least squares": "2SLS",
    "Huber regression": "Huber",
    "least absolute deviations": "LAD",
}


class _Line(NamedTuple):
    """A coefficient, and its place in each model that has it."""

    name: str
    places: dict[int, int]
    known_as: set[str]  # its own names and its whole term's, however the models order them


class SideBySide:
    """A table of models. It prints as text, and shows as HTML in a notebook."""

    def __init__(self, table: PaperTable, values: dict[str, Any]) -> None:
        self._table, self._values = table, values

    def __repr__(self) -> str:
        return self._table.text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_markdown(self) -> str:
        """Write a pipe table, as GitHub and Pandoc read it."""
        return self._table.markdown()

    def to_latex(self) -> str:
        """Write a `tabular` environment, which needs no package."""
        return self._table.latex()

    def to_html(self) -> str:
        """Write a `table` element that carries its own styles."""
        return self._table.html()

    def to_dict(self) -> dict[str, Any]:
        """Return `terms`, and for each of `models` its unrounded numbers and its facts."""
        return self._values


def side_by_side(
    models: Iterable[Fitted] | Mapping[Any, Fitted] | Fitted | FittedEach,
    names: Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    stars: bool | Sequence[float] = False,
    digits: int = 3,
) -> SideBySide:
    """Make a regression table for a paper, with a column for each model.

    Args:
        models: A list of models, a dict of them by heading, or the result of `fit_each`.
        names: The headings of the columns.
        keep: The coefficients or whole terms to show, in order. The default is all of them.
        stars: True marks p-values below 0.05, 0.01 and 0.001. A list gives other thresholds.
        digits: The significant digits of an estimate. It gets more if its standard error is small.

    Returns:
        The table, with each estimate above its standard error, and then the facts of each fit.
    """
    fits, headings = _named(models, names)
    thresholds = _thresholds(stars)
    check_whole("digits", digits, 1)
    lines = _lines(fits) if keep is None else _kept(_lines(fits), keep)
    values = [
        {"name": name, **_facts(model), **_numbers(model, index, lines)}
        for index, (name, model) in enumerate(zip(headings, fits, strict=True))
    ]
    estimates = list(_estimate_rows(lines, values, thresholds, min(digits, 17)))
    sections: list[list[Row]] = [[["", *headings]], estimates, list(_fact_rows(values))]
    table = PaperTable(list(filter(None, sections)), list(_notes(estimates, thresholds)))
    return SideBySide(table, {"terms": [line.name for line in lines], "models": values})


def _named(models: Any, names: Sequence[str] | None) -> tuple[list[Fitted], list[str]]:
    if isinstance(models, FittedEach):
        found = _of_a_set(models)
        keys = list(map(models.key_text, found))
        names, models = keys if names is None else names, found.values()
    elif isinstance(models, Mapping):
        names, models = list(models) if names is None else names, models.values()
    fits = list(models) if isinstance(models, Iterable) else [models]
    check_model(*fits)
    if not fits:
        raise LinealError("There are no models to show. Give a list or a dict of them.")
    if names is None:
        return fits, [f"({index + 1})" for index in range(len(fits))]
    headings = _as_texts(names)
    if len(headings) != len(fits):
        given = f"{counted(len(headings), 'name')} for {counted(len(fits), 'model')}"
        raise LinealError(f"Got {given}. Give a name for each.")
    return fits, headings


def _of_a_set(models: FittedEach) -> dict[int, Fitted]:
    """Returns the fits by their numbers, and warns of any that could not be made."""
    if len(models) > _MOST_FITS:
        raise LinealError(
            f"The set has {len(models):,} fits, and a table has room for {_MOST_FITS}. Choose "
            "some, as in {key: models[key] for key in keys}, or list all with table() (--table)."
        )
    if absent := [quoted(models.key_text(i)) for i in range(len(models)) if not models.has_fit(i)]:
        warn(f"The table leaves out {listed(absent)}, which could not be fitted.")
    return {i: models.fitted(i) for i in range(len(models)) if models.has_fit(i)}


def _as_texts(given: Any) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(map(str, given)) if several else [str(given)]


def _thresholds(stars: Any) -> list[float]:
    if stars is None or isinstance(stars, bool):
        return list(_STARS) if stars else []
    given = list(stars) if isinstance(stars, Iterable) else [stars]
    if not all(isinstance(each, numbers.Real) and 0 < float(each) < 1 for each in given):
        raise LinealError(
            f"stars is {quoted(stars)}; give True, False, or p-values between 0 and 1, as in "
            "[0.1, 0.05, 0.01]."
        )
    return sorted(set(map(float, given)), reverse=True)


def _lines(models: Sequence[Fitted]) -> list[_Line]:
    """Returns the coefficients in the order of first appearance. a:b and b:a share a line."""
    lines: dict[Hashable, _Line] = {}
    for index, model in enumerate(models):
        design = model.design
        owners = {place: name for name, span in design.spans.items() for place in span}
        parts = dict(enumerate(design.column_parts(), int(design.intercept)))
        for place, name in enumerate(design.names):
            own = parts.get(place, ())
            key = frozenset((title(v), which) for v, which in own) if len(own) > 1 else name
            line = lines.setdefault(key, _Line(name, {}, set()))
            line.places[index] = place
            line.known_as.update((name, owners.get(place, name)))
    return sorted(lines.values(), key=lambda line: line.name != "Intercept")


def _kept(lines: Sequence[_Line], keep: str | Sequence[str]) -> list[_Line]:
    places: dict[str, list[int]] = {}
    for place, line in enumerate(lines):
        for name in sorted(line.known_as):
            places.setdefault(name, []).append(place)
    for name in (names := _as_texts(keep)):
        if name not in places:
            hint = suggestion(name, list(places))
            if all(part.strip() in places for part in name.split(",")):
                hint = " Give the names as a list, or repeat --keep for each."
            raise LinealError(f"No model has the term {quoted(name)}, which keep names.{hint}")
    return [lines[i] for i in dict.fromkeys(i for name in names for i in places[name])]


def _numbers(model: Fitted, index: int, lines: Sequence[_Line]) -> dict[str, list[float | None]]:
    """Returns coef, se and p by line: None if the model has none, and NaN if it is undefined."""
    columns: dict[str, Any] = {"coef": model.coef, "se": None, "p": None}
    if covariance := model.covariance:
        columns |= {"se": model.se.copy(), "p": model.p_values}
        columns["se"][list(covariance.withheld)] = math.nan
    places = [line.places.get(index) for line in lines]
    return {
        name: [None if i is None or column is None else float(column[i]) for i in places]
        for name, column in columns.items()
    }


def _facts(model: Fitted) -> dict[str, Any]:
    design, tests = model.design, model.estimated.instruments
    factors = () if design.all_levels else zip(design.factors, design.levels, strict=True)
    return {
        "target": title(design.target),
        "method": model.estimated.method,
        "n": model.n,
        "r2": None if model.quantile or _robust_noise(model) else model.r2,
        "quantile": model.quantile,
        "pseudo_r1": model.pseudo_r1 if model.quantile else None,
        "centred": model.centred,
        "within_r2": model.within_r2 if design.absorbed else None,
        "absorbed": effect_names(design),
        "endogenous": term_names(design.endogenous),
        "instruments": term_names(design.instruments),
        "first_stage_f": {term: t.f for term, t in tests.first_stages.items()} if tests else {},
        "weights": design.weights or ("Yes" if model.weighted else None),
        "where": design.where.text if design.where else None,
        "offsets": [offset.text for offset in design.offsets],
        "baselines": {title(factor): levels[0] for factor, levels in factors},
        "errors": _kind_of_errors(model),
        "clusters": [name for name, _ in model.covariance.ways] if model.covariance else [],
    }


def _robust_noise(model: Fitted) -> str | None:
    """Names the noise of a fit that does not minimise the squares."""
    noise = str(model.estimated.settings.get("noise", "gaussian"))
    return None if noise == "gaussian" else noise.title()


def _kind_of_errors(model: Fitted) -> str:
    if not (covariance := model.covariance):
        return "none"
    if covariance.kind == "classical":
        return _robust_noise(model) or "classical"
    if covariance.ways:
        return f"clustered by {listed(name for name, _ in covariance.ways)}"
    short = covariance.description.replace(" errors with", ",")
    return short.removeprefix("errors ").removesuffix(" errors")


def _written(coef: float, se: float | None, digits: int) -> tuple[str, str]:
    """Writes an estimate and its error to the same place, which gives the error two digits."""
    error = se if se is not None and math.isfinite(se) else 0.0
    if not (largest := max(abs(coef), error)):
        return "0", "0"
    size = significant(largest, digits).adjusted()
    last = min(size + 1 - digits, significant(error, 2).adjusted() - 1 if error else size)
    last = max(last, size - 16)  # float64 has no more
    if size < 10 and last >= -_MOST_DECIMALS:
        return f"{coef:z,.{max(-last, 0)}f}", f"{error:,.{max(-last, 0)}f}"
    return f"{coef:.{size - last}e}", f"{error:.{max(digits - 1, 1)}e}"


def _estimate_rows(
    lines: Sequence[_Line], values: Sequence[dict[str, Any]], stars: Sequence[float], digits: int
) -> Iterator[Row]:
    def cells(coef: float | None, se: float | None, p: float | None) -> tuple[Cell, Cell]:
        if coef is None:
            return "", ""
        if not math.isfinite(coef):
            return "aliased" if math.isnan(coef) else str(coef), ""
        above, below = _written(coef, se, digits)
        estimate = Number(above, sum(p is not None and p < each for each in stars))
        if se is None:
            return estimate, ""
        return estimate, Number(f"({below})") if math.isfinite(se) else _WITHHELD

    for i, line in enumerate(lines):
        pairs = [cells(each["coef"][i], each["se"][i], each["p"][i]) for each in values]
        yield [line.name, *(above for above, _ in pairs)]
        if any(below for _, below in pairs):
            yield ["", *(below for _, below in pairs)]


def _share(value: float | None) -> Cell:
    """Writes an R², with enough decimals to tell a nearly perfect fit from a perfect one."""
    if value is None:
        return ""
    if not math.isfinite(value):
        return "–"
    decimals = min(12, max(3, -math.floor(math.log10(1 - value)))) if value < 1 else 3
    return Number(f"{value:z,.{decimals}f}")


def _fact_rows(values: Sequence[dict[str, Any]]) -> Iterator[Row]:
    """Yields the rows below the estimates, less those that no model needs."""

    def each(name: str) -> list[Any]:
        return [facts[name] for facts in values]

    def union(name: str) -> list[str]:
        return list(dict.fromkeys(item for items in each(name) for item in items))

    def statistic(f: float | None) -> Cell:
        return "" if f is None else Number(number(f, 3)) if math.isfinite(f) else "–"

    rows: list[tuple[str, Sequence[Cell]]] = [("Target", each("target"))]
    if set(each("method")) != {"least squares"}:
        short = (_SHORT_METHODS.get(method, method) for method in each("method"))
        rows.append(("Method", [method.replace(" regression at", "") for method in short]))
    rows += [
        ("n", [f"{n:,}" for n in each("n")]),
        ("R²", [_share(v["r2"]) if v["centred"] else "" for v in values]),
        ("R² (uncentred)", ["" if v["centred"] else _share(v["r2"]) for v in values]),
        ("Pseudo-R¹", list(map(_share, each("pseudo_r1")))),
        ("Within R²", list(map(_share, each("within_r2")))),
    ]
    for name in union("absorbed"):
        rows.append((f"Absorbed: {name}", ["Yes" if name in a else "No" for a in each("absorbed")]))
    rows.append(("Instruments", [listed(names, _MOST_NAMED) for names in each("instruments")]))
    for name in union("first_stage_f"):
        tests = [statistic(found.get(name)) for found in each("first_stage_f")]
        rows.append((f"First-stage F: {name}", tests))
    rows += [
        ("Offset", list(map(listed, each("offsets")))),
        ("Weights", [name or "" for name in each("weights")]),
        ("Rows where", [text or "" for text in each("where")]),
    ]
    for name in union("baselines"):  # where they differ, one line holds different contrasts
        if len({found[name] for found in each("baselines") if name in found}) > 1:
            rows.append((f"Baseline: {name}", [found.get(name, "") for found in each("baselines")]))
    rows += [
        ("Standard errors", ["clustered" if v["clusters"] else v["errors"] for v in values]),
        ("Clustered by", list(map(", ".join, each("clusters")))),
    ]
    return ([label, *cells] for label, cells in rows if any(cells))


def _notes(estimates: Sequence[Row], stars: Sequence[float]) -> Iterator[str]:
    if any(row[0] == "" for row in estimates):
        yield "Standard errors are in parentheses."
    if any(_WITHHELD in row[1:] for row in estimates):
        yield f"{_WITHHELD} has no valid standard error."
    if stars:
        yield ", ".join(f"{'*' * count} p < {p:g}" for count, p in enumerate(stars, 1))
