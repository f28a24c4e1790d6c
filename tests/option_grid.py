"""A panel that suits every option of `fit`, and each option as a change to a call."""

import functools
import io
from dataclasses import dataclass, field, replace

import dask.dataframe as dd
import numpy as np
import polars as pl

import lineal


def _panel():
    rng = np.random.default_rng(0)
    firm, t = np.divmod(np.arange(rows := 12 * 24), 24)
    x, z, m, v, u, shock = rng.normal(size=(6, rows))
    d, o, kind = z + u / 2 + shock / 3, rng.random(rows), rng.integers(0, 3, rows)
    y = 20 + x + d + o + m + kind / 2 + rng.normal(size=12)[firm] + u * np.exp(x / 3)
    m[rng.random(rows) < 0.1] = np.nan
    table = pl.DataFrame(
        {"y": y, "y2": y + x + rng.normal(size=rows), "x": x, "z": z, "d": d, "o": o, "m": m}
        | {"v": v, "kind": np.array([*"abc"])[kind], "firm": [f"f{i:02}" for i in firm], "t": t}
        | {"half": np.array([*"pq"])[firm % 2], "odd": t % 2, "k": rng.random(rows)}
        | {"w": rng.uniform(0.5, 2, rows), "c": rng.integers(1, 4, rows)}
    ).fill_nan(None)
    return table.with_columns(earlier=pl.col("v").shift().over("firm"))[rng.permutation(rows)]


PANEL, MET = _panel(), pl.col("k") > 0.2


@dataclass(frozen=True)
class Call:
    rows: pl.DataFrame = field(default_factory=lambda: PANEL)
    target: str = "y"
    terms: tuple = ("x", "kind")
    effects: str = ""
    instruments: str = ""
    on_dask: bool = False
    options: dict = field(default_factory=dict)

    @property
    def data(self):
        return dd.from_pandas(self.rows.to_pandas(), 2) if self.on_dask else self.rows

    @property
    def right(self):
        return "~ " + " | ".join(
            filter(None, [" + ".join(self.terms), self.effects, self.instruments])
        )

    @property
    def formula(self):
        return f"{self.target} {self.right}"

    def fit(self):
        return lineal.fit(self.data, self.formula, **self.options)

    def given(self, *terms, **options):
        return replace(self, terms=(*self.terms, *terms), options=self.options | options)

    def without(self, *names):
        """Takes out options and terms."""
        options = {name: value for name, value in self.options.items() if name not in names}
        return replace(self, terms=tuple(t for t in self.terms if t not in names), options=options)

    def on(self, condition):
        """The same fit on some of the rows, whose lags still come from all of them."""
        return replace(_lagged_by_hand(self), rows=self.rows.filter(condition), on_dask=False)


SERIES = {"time": "t", "panel": "firm"}
OPTIONS = {
    "weights": lambda call: call.given(weights="w"),
    "counts": lambda call: call.given(counts="c"),
    "where": lambda call: call.given(where="k > 0.2"),
    "impute": lambda call: call.given("m", missing="impute"),
    "as_is": lambda call: call.given(as_is=True),
    "time": lambda call: call.given(time="t"),
    "panel": lambda call: call.given(**SERIES),
    "lag": lambda call: call.given("lag(v)", **SERIES),
    "diff": lambda call: call.given("diff(v)", **SERIES),
    "offset": lambda call: call.given("offset(o)"),
    "log": lambda call: replace(call, target="log(y)"),
    "hc1": lambda call: call.given(se="hc1"),
    "hc3": lambda call: call.given(se="hc3"),
    "hac": lambda call: call.given(se="hac", **SERIES),
    "kraay": lambda call: call.given(se="driscoll-kraay", time="t"),
    "cluster": lambda call: call.given(cluster="firm"),
    "two-way": lambda call: call.given(cluster=["firm", "t"]),
    "effects": lambda call: replace(call, effects="firm"),
    "instruments": lambda call: replace(call, instruments="d ~ z"),
    "quantile": lambda call: call.given(quantile=0.73),
    "huber": lambda call: call.given(noise="huber"),
    "laplace": lambda call: call.given(noise="laplace"),
    "spread": lambda call: call.given(spread="~ x"),
    "ridge": lambda call: call.given(penalty=lineal.Ridge(0.1)),
    "lasso": lambda call: call.given(penalty=lineal.Lasso(folds=3)),
    "pooling": lambda call: call.given(penalty=lineal.Pooling(folds=3)),
    "sgd": lambda call: call.given(solver=lineal.SGD()),
    "dask": lambda call: replace(call, on_dask=True),
}


def call_with(*names):
    call = Call()
    for name in names:
        call = OPTIONS[name](call)
    return call


def _lagged_by_hand(call):
    by_hand = {"lag(v)": "earlier", "diff(v)": "I(v - earlier)"}
    return replace(call, terms=tuple(by_hand.get(term, term) for term in call.terms))


def _repeated(call):
    rows = call.rows[np.repeat(np.arange(len(call.rows)), call.rows["c"])]
    return replace(call.without("counts", "panel"), rows=rows)


def _imputed_by_hand(call):
    known = (call.rows.filter(MET) if "where" in call.options else call.rows).drop_nulls("m")
    weights = call.options.get("weights", call.options.get("counts"))
    mean = np.average(known["m"], weights=weights and known[weights])
    gaps = pl.col("m").is_null().cast(float)
    rows = call.rows.with_columns(filled=pl.col("m").fill_null(mean), gap=gaps)
    return replace(call.without("m", "missing").given("filled", "gap"), rows=rows)


# For an option, a call without it that must give the same coefficients and errors.
PLAIN_FORMS = {
    "counts": _repeated,
    "where": lambda call: call.without("where").on(MET),
    "impute": _imputed_by_hand,
    "as_is": lambda call: call.without("as_is"),
    "lag": _lagged_by_hand,
    "diff": _lagged_by_hand,
    "offset": lambda call: replace(call.without("offset(o)"), target=f"I({call.target} - o)"),
    "log": lambda call: replace(call, target="y", rows=call.rows.with_columns(pl.col("y").log())),
    "effects": lambda call: replace(call.given("firm"), effects=""),
    "spread": lambda call: call.without("spread"),
    "dask": lambda call: replace(call, on_dask=False),
}


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-10)


def of_x(model):
    """The coefficient of x, its error, and the number of rows."""
    place = model.terms.index("x")
    return [model.coef[place], model.se[place], model.n]


def numbers(model):
    return np.r_[model.coef, model.se, model.intervals(PANEL)["upper"]]


def reloaded(fitted):
    fitted.save(stream := io.StringIO())
    return lineal.load(io.StringIO(stream.getvalue()))


@functools.cache
def fit_with(name):
    return call_with(name).fit()
