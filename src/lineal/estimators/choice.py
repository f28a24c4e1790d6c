"""Which estimator the options of `fit` choose, and which options go together."""

import itertools
from collections.abc import Iterable

from lineal.errors import LinealError, option
from lineal.estimators.absorb.estimator import Absorbed
from lineal.estimators.estimator import Estimator, Options
from lineal.estimators.instruments.estimator import TwoStage
from lineal.estimators.ols import OLS
from lineal.estimators.penalised.estimator import Penalised
from lineal.estimators.pooled.estimator import Pooled
from lineal.estimators.quantile.estimator import Quantile
from lineal.estimators.robust.estimator import Robust
from lineal.estimators.sgd.estimator import StochasticGradient

# The first that is given its option, with a value that it takes, runs. If none is, OLS does.
ESTIMATORS: list[type[Estimator]] = [
    TwoStage,
    Absorbed,
    StochasticGradient,
    Penalised,
    Pooled,
    Quantile,
    Robust,
]
# Beside the estimators' own options, those that one has to support. "client" is any use of Dask.
RESTRICTED = ("se", "cluster", "client", "counts", "spread")
# An estimator's `refusal` is about its fit. These say why its limits cannot follow a spread.
_WHY_NO_SPREAD = {
    "quantile": "a quantile has no prediction interval; fit the two quantiles that bound one",
    "noise": "such a fit has its own model of the noise",
    "solver": "SGD gives neither the leverage nor the held-out errors that calibrate intervals",
    "absorbed": "such a fit has no prediction intervals; write the effects as terms",
    "instruments": "the residuals of such a fit are not the errors of a best prediction",
}
_NOT_KEYWORDS = {"client": "Dask", "absorbed": "| for effects", "instruments": "| for instruments"}


def _objector(first: str, second: str) -> type[Estimator] | None:
    """Two options go together if an estimator that one of them chooses supports the other."""
    pair = {first, second}
    chosen = [estimator for estimator in ESTIMATORS if estimator.option in pair]
    if any(pair - {estimator.option} <= estimator.supports for estimator in chosen):
        return None
    return chosen[0] if chosen else None


def _restricted(given: Iterable[str]) -> list[str]:
    known = {*RESTRICTED, *(estimator.option for estimator in ESTIMATORS)}
    return [name for name in given if name in known]


def conflicts(wanted: str, given: Iterable[str]) -> list[str]:
    """Returns the given options that would have to go, for the wanted one to be added."""
    return [name for name in _restricted(given) if _objector(wanted, name)]


def choose(options: Options) -> Estimator:
    """Returns the estimator for the options that were given, or refuses two that conflict."""
    made: dict[str, Estimator] = {}  # one for each option, which checks its value
    for each in ESTIMATORS:
        if each.option in options and each.option not in made and each.takes(options[each.option]):
            made[each.option] = each.from_options(options)
    for pair in itertools.combinations(_restricted(options), 2):
        if objector := _objector(*pair):
            (other,) = set(pair) - {objector.option}
            raise _refusal(objector, other)
    return next(iter(made.values()), OLS())


def _refusal(objector: type[Estimator], other: str) -> LinealError:
    names, reason = [objector.option, other], objector.refusal
    if other == "spread":
        names, reason = names[::-1], _WHY_NO_SPREAD.get(objector.option, reason)
    first, second = (_NOT_KEYWORDS.get(name) or option(name) for name in names)
    return LinealError(f"{first} does not go with {second}: {reason}. Drop one of them.")
