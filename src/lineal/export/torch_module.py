"""A fitted model as a PyTorch module."""

import warnings
from typing import Any

import numpy as np

from lineal.errors import LinealError, import_extra
from lineal.estimators.retransformation import Inverse
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats
from lineal.prediction.relations import Relations, all_kept

torch = import_extra("torch", "torch")


class Identified(torch.nn.Module):  # type: ignore[misc,name-defined]
    """Whether each row keeps the relations between terms that all the training rows kept."""

    def __init__(self, relations: Relations, intercept: bool) -> None:
        super().__init__()
        for name, values in {
            "relations": relations.matrix[intercept:],
            "offsets": relations.matrix[0] * intercept,
            "shift": relations.shift[intercept:],
            "slack": relations.slack,
        }.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, features: Any) -> Any:
        # Rounding to a narrow dtype must not count as breaking a relation.
        types = (each.dtype for each in (features, self.shift) if each.is_floating_point())
        rounding = 2 * max(torch.finfo(dtype).eps for dtype in types)
        features = features.detach().to(self.shift.dtype)
        shifted, sizes = features - self.shift, self.relations.abs()
        slack = self.slack + rounding * (features.abs() + self.shift.abs()) @ sizes
        gaps = shifted @ self.relations + self.offsets
        return all_kept(gaps, shifted.abs() @ sizes + self.offsets.abs(), slack)[..., None]


class Regression(torch.nn.Module):  # type: ignore[misc,name-defined]
    """`linear` holds the coefficients in float64. Input of any dtype is converted to match."""

    def __init__(
        self, weights: Floats, bias: float, inverse: Inverse | None, correction: float
    ) -> None:
        super().__init__()
        with warnings.catch_warnings(action="ignore"):  # of a layer with no inputs
            self.linear = torch.nn.utils.skip_init(
                torch.nn.Linear, len(weights), 1, dtype=torch.float64
            )
        with torch.no_grad():
            self.linear.weight[0], self.linear.bias[0] = torch.tensor(np.nan_to_num(weights)), bias
        self.inverse, self.correction = inverse, correction
        self.identified: Identified | None = None

    def forward(self, features: Any) -> Any:
        fit = self.linear(features.to(self.linear.weight.dtype))
        mean = self.inverse.mean(fit, self.correction, torch) if self.inverse else fit
        return mean.where(self.identified(features), torch.nan) if self.identified else mean


def as_module(model: Fitted) -> Regression:
    if model.design.offsets or model.design.absorbed:
        part = "absorbed effects" if model.design.absorbed else "an offset"
        remedy = "each effect as factor(firm)" if model.design.absorbed else "I(y - z) ~ x"
        raise LinealError(
            f"A module takes a column for each term, and so would leave out {part}. "
            f"Use predict(), or fit {remedy}."
        )
    intercept, inverse = model.design.intercept, inverse_of(model.design.target)
    bias = float(model.solution.coef[0]) if intercept else 0.0
    module = Regression(model.solution.coef[intercept:], bias, inverse, model.correction)
    if model.solution.aliases and (relations := Relations(model)).binding:
        module.identified = Identified(relations, intercept)
    return module
