"""Linear regression that is exact, fast and never silently wrong.

>>> import lineal
>>> model = lineal.fit({"area": [50, 80, 120], "price": [150, 260, 350]}, "price ~ area")
>>> model.terms
['Intercept', 'area']
"""

import importlib
from typing import TYPE_CHECKING, Any

from lineal.errors import LinealError, LinealWarning

if TYPE_CHECKING:
    from lineal.fitting.accumulator import Accumulator
    from lineal.fitting.cross_validation import cross_validate
    from lineal.fitting.fit import fit
    from lineal.model.hypotheses import compare
    from lineal.model.model import Model, load
    from lineal.model.report.plots import (
        plot_coefficients,
        plot_cv_curve,
        plot_effects,
        plot_history,
        plot_influence,
        plot_path,
        plot_predictions,
        plot_qq,
        plot_residuals,
    )
    from lineal.numerics.losses import gaussian_nll, normal_density, squared_loss
    from lineal.solvers.folds import fold_numbers
    from lineal.solvers.penalised.settings import ElasticNet, Lasso, Ridge
    from lineal.solvers.sgd.settings import SGD, minibatches
    from lineal.sources.options import File
    from lineal.sources.survey import inspect
    from lineal.synthetic import synthetic_data

__all__ = [
    "SGD",
    "Accumulator",
    "ElasticNet",
    "File",
    "Lasso",
    "LinealError",
    "LinealWarning",
    "Model",
    "Ridge",
    "compare",
    "cross_validate",
    "fit",
    "fold_numbers",
    "gaussian_nll",
    "inspect",
    "load",
    "minibatches",
    "normal_density",
    "plot_coefficients",
    "plot_cv_curve",
    "plot_effects",
    "plot_history",
    "plot_influence",
    "plot_path",
    "plot_predictions",
    "plot_qq",
    "plot_residuals",
    "squared_loss",
    "synthetic_data",
]
__version__ = "0.2.0"

# Imported on first use, so that `import lineal` and `lineal --help` do not wait for NumPy.
_HOMES = {
    "Accumulator": "fitting.accumulator",
    "fit": "fitting.fit",
    "cross_validate": "fitting.cross_validation",
    "fold_numbers": "solvers.folds",
    "Ridge": "solvers.penalised.settings",
    "Lasso": "solvers.penalised.settings",
    "ElasticNet": "solvers.penalised.settings",
    "Model": "model.model",
    "compare": "model.hypotheses",
    "load": "model.model",
    "File": "sources.options",
    "inspect": "sources.survey",
    "SGD": "solvers.sgd.settings",
    "minibatches": "solvers.sgd.settings",
    "squared_loss": "numerics.losses",
    "gaussian_nll": "numerics.losses",
    "normal_density": "numerics.losses",
    "synthetic_data": "synthetic",
    "plot_coefficients": "model.report.plots",
    "plot_cv_curve": "model.report.plots",
    "plot_effects": "model.report.plots",
    "plot_history": "model.report.plots",
    "plot_influence": "model.report.plots",
    "plot_path": "model.report.plots",
    "plot_predictions": "model.report.plots",
    "plot_qq": "model.report.plots",
    "plot_residuals": "model.report.plots",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "sklearn":
            return importlib.import_module("lineal.sklearn")
        if name not in _HOMES:
            raise AttributeError(f"module 'lineal' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"lineal.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
