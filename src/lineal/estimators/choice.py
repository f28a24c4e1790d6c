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
from lineal.estimators.pooled.settings import Pooling
from lineal.estimators.quantile.estimator import Quantile
from lineal.estimators.robust.estimator import Robust
from lineal.estimators.sgd.estimator import StochasticGradient

# The first whose option is given runs. If none is, OLS does.
ESTIMATORS: list[type[Estimator]] = [
    TwoStage,
    Absorbed,
    StochasticGradient,
    Penalised,
    Quantile,
    Robust,
]
# Beside the estimators' own options, those that one has to support. "client" is any use of Dask.
RESTRICTED = ("se", "cluster", "client", "counts")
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
    if not options:
        return OLS()
    chosen = [each for each in ESTIMATORS if each.option in options]
    if isinstance(options.get("penalty"), Pooling):
        chosen[chosen.index(Penalised)] = Pooled
    made = [each.from_options(options) for each in chosen]
    for pair in itertools.combinations(_restricted(options), 2):
        if objector := _objector(*pair):
            (other,) = set(pair) - {objector.option}
            raise LinealError(
                f"{_spelled(objector.option)} does not go with {_spelled(other)}: "
                f"{objector.refusal}. Drop one of them."
            )
    return made[0] if made else OLS()


def _spelled(name: str) -> str:
    return _NOT_KEYWORDS.get(name) or option(name)
