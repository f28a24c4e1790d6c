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
    from lineal.fitting import fit
    from lineal.model.model import Model, load
    from lineal.sources.options import File

__all__ = ["File", "LinealError", "LinealWarning", "Model", "fit", "load"]
__version__ = "0.1.0"

# Imported on first use, so that `import lineal` and `lineal --help` do not wait for NumPy.
_HOMES = {
    "fit": "fitting",
    "Model": "model.model",
    "load": "model.model",
    "File": "sources.options",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'lineal' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"lineal.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
