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
    from lineal.api.accumulator import Accumulator
    from lineal.api.cross_validation import cross_validate
    from lineal.api.fit import fit
    from lineal.api.fit_each import fit_each
    from lineal.api.rolling import Windows, rolling
    from lineal.api.search import search
    from lineal.data.inspection import inspect
    from lineal.data.options import File
    from lineal.estimators.folds import fold_numbers
    from lineal.estimators.penalised.settings import ElasticNet, Lasso, Ridge
    from lineal.estimators.pooled.settings import Pooling
    from lineal.estimators.sgd.settings import SGD, minibatches
    from lineal.fitted.comparison import compare
    from lineal.losses import gaussian_nll, normal_density, squared_loss
    from lineal.model import Model
    from lineal.models.loading import load
    from lineal.models.models import Models
    from lineal.questions.scoring import scores
    from lineal.report.plots import (
        plot_coefficients,
        plot_cv_curve,
        plot_effects,
        plot_history,
        plot_importance,
        plot_influence,
        plot_path,
        plot_predictions,
        plot_qq,
        plot_residuals,
    )
    from lineal.report.side_by_side import side_by_side
    from lineal.report.windows import plot_windows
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
    "Models",
    "Pooling",
    "Ridge",
    "Windows",
    "compare",
    "cross_validate",
    "fit",
    "fit_each",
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
    "plot_importance",
    "plot_influence",
    "plot_path",
    "plot_predictions",
    "plot_qq",
    "plot_residuals",
    "plot_windows",
    "rolling",
    "scores",
    "search",
    "side_by_side",
    "squared_loss",
    "synthetic_data",
]
__version__ = "0.3.0"

# Imported on first use, so that `import lineal` and `lineal --help` do not wait for NumPy.
_HOMES = {
    "Accumulator": "api.accumulator",
    "fit": "api.fit",
    "rolling": "api.rolling",
    "Windows": "api.rolling",
    "plot_windows": "report.windows",
    "fit_each": "api.fit_each",
    "cross_validate": "api.cross_validation",
    "fold_numbers": "estimators.folds",
    "search": "api.search",
    "Pooling": "estimators.pooled.settings",
    "Ridge": "estimators.penalised.settings",
    "Lasso": "estimators.penalised.settings",
    "ElasticNet": "estimators.penalised.settings",
    "Model": "model",
    "compare": "fitted.comparison",
    "side_by_side": "report.side_by_side",
    "Models": "models.models",
    "load": "models.loading",
    "scores": "questions.scoring",
    "File": "data.options",
    "inspect": "data.inspection",
    "SGD": "estimators.sgd.settings",
    "minibatches": "estimators.sgd.settings",
    "squared_loss": "losses",
    "gaussian_nll": "losses",
    "normal_density": "losses",
    "synthetic_data": "synthetic",
    "plot_coefficients": "report.plots",
    "plot_cv_curve": "report.plots",
    "plot_effects": "report.plots",
    "plot_history": "report.plots",
    "plot_importance": "report.plots",
    "plot_influence": "report.plots",
    "plot_path": "report.plots",
    "plot_predictions": "report.plots",
    "plot_qq": "report.plots",
    "plot_residuals": "report.plots",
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
