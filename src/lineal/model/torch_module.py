"""A fitted model as a PyTorch module."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.errors import import_extra
from lineal.model.prediction import RELATION_TOLERANCE
from lineal.model.scales import Inverse
from lineal.numerics.arrays import Floats

if TYPE_CHECKING:
    from lineal.model.model import Model

torch = import_extra("torch", "torch")


class Identified(torch.nn.Module):  # type: ignore[misc,name-defined]
    """Whether each row keeps the relations between terms that all the training rows kept."""

    def __init__(self, model: "Model") -> None:
        super().__init__()
        aliases, intercept = model.solution.aliases, model.design.intercept
        relations = np.array([alias.relation for alias in aliases]).T
        for name, values in {
            "relations": relations[intercept:],
            "offsets": relations[0] * intercept,
            "shift": model.solution.shift[intercept:],
            "slack": np.array([alias.slack for alias in aliases]),
        }.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, features: Any) -> Any:
        # Rounding to a narrow dtype must not count as breaking a relation.
        types = (each.dtype for each in (features, self.shift) if each.is_floating_point())
        rounding = 2 * max(torch.finfo(dtype).eps for dtype in types)
        features = features.detach().to(self.shift.dtype)
        shifted, sizes = features - self.shift, self.relations.abs()
        allowed = self.slack + rounding * (features.abs() + self.shift.abs()) @ sizes
        allowed += RELATION_TOLERANCE * (shifted.abs() @ sizes + self.offsets.abs())
        return ((shifted @ self.relations + self.offsets).abs() <= allowed).all(-1, keepdim=True)


class Regression(torch.nn.Module):  # type: ignore[misc,name-defined]
    """`linear` holds the coefficients in float64. Input of any dtype is converted to match."""

    def __init__(self, weights: Floats, bias: float, inverse: Inverse | None, loss: float) -> None:
        super().__init__()
        with warnings.catch_warnings(action="ignore"):  # of a layer with no inputs
            self.linear = torch.nn.utils.skip_init(
                torch.nn.Linear, len(weights), 1, dtype=torch.float64
            )
        with torch.no_grad():
            self.linear.weight[0], self.linear.bias[0] = torch.tensor(np.nan_to_num(weights)), bias
        self.inverse, self.loss = inverse, loss
        self.identified: Identified | None = None

    def forward(self, features: Any) -> Any:
        fit = self.linear(features.to(self.linear.weight.dtype))
        mean = self.inverse.mean(fit, self.loss, torch) if self.inverse else fit
        return mean.where(self.identified(features), torch.nan) if self.identified else mean


def as_module(model: "Model") -> Regression:
    intercept, predictor = model.design.intercept, model._predictor
    bias = float(model.coef[0]) if intercept else 0.0
    module = Regression(model.coef[intercept:], bias, predictor.inverse, predictor.half_variance)
    # A model that imputes prices every row, in `predict` too.
    if model.solution.aliases and getattr(model.design, "fills", None) is None:
        module.identified = Identified(model)
    return module
