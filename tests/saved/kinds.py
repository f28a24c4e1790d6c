"""A model of each kind, and the answers that every later release must give from its file."""

import numpy as np

import lineal

i = np.arange(120)
x = i * 37 % 61 / 4 + 1
z = i * 17 % 23 / 2
d = z + i * 7 % 11 / 3
DATA = {
    "y": i * i * 13 % 47 / 8 + x / 2 + d / 3 + 1,
    "v": i * i * 7 % 31 / 5 + z,
    "x": x,
    "z": z,
    "d": d,
    "gappy": np.where(i % 9 == 0, np.nan, i * 5 % 13),
    "a": np.array(["p", "q", "r"])[i * i % 7 % 3],
    "firm": [f"F{number}" for number in i // 6],
    "t": i % 6,
    "day": np.datetime64("2024-01-01") + i,
    "k": i % 4 + 1,
}
PANEL = {"time": "t", "panel": "firm"}
FITS = {
    "absorbed": (lineal.fit, "log(y) ~ x + a | firm + a:t", {"cluster": ["firm", "t"]}),
    "instruments": (lineal.fit, "y ~ x | firm | d ~ z + I(z^2)", {"se": "hc1"}),
    "lagged": (lineal.fit, "y ~ lag(x) + diff(z)", {"se": "hac", **PANEL}),
    "chosen": (lineal.fit, "y ~ I(x > 8) + offset(z) + weekday(day)", {"where": "t > 0"}),
    "counted": (lineal.fit, "y ~ x + gappy + a", {"counts": "k", "missing": "impute"}),
    "quantile": (lineal.fit, "y ~ x + d", {"quantile": 0.77}),
    "spread": (lineal.fit, "log(y) ~ x + d", {"spread": "~ x + a"}),
    "pooled": (lineal.fit, "y ~ ns(x, 4) + firm", {"penalty": lineal.Pooling()}),
    "searched": (lineal.search, "y", {"exclude": ["firm", "day"]}),
    "groups": (lineal.fit_each, "y ~ x + d", {"by": "a", "se": "hc3"}),
    "targets": (lineal.fit_each, "cbind(y, v) ~ x + a", {}),
}


def fitted(kind):
    function, formula, options = FITS[kind]
    return function(DATA, formula, **options)


def answers(model):
    """Returns arrays by name. Those with a value for each row keep every seventh."""
    found = {"coef": model.coef, "se": model.se, "n": model.n}
    found["predictions"] = model.predict(DATA)[::7]
    if isinstance(model, lineal.Model):
        found["intervals"] = model.intervals(DATA).select("lower", "upper").to_numpy()[::7]
    return {name: np.asarray(values, float) for name, values in found.items()}
