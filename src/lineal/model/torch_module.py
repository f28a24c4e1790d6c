"""A fitted model as a PyTorch module."""

import warnings
from typing import Any

import numpy as np

from lineal.errors import import_extra
from lineal.model.scales import Inverse
from lineal.numerics.arrays import Floats

torch = import_extra("torch", "torch")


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

    def forward(self, features: Any) -> Any:
        fit = self.linear(features.to(self.linear.weight.dtype))
        return self.inverse.mean(fit, self.loss, torch) if self.inverse else fit
