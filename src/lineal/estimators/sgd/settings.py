"""What a user says of SGD, and the minibatches themselves."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lineal.errors import LinealError, check_choice, check_whole, quoted


@dataclass(frozen=True)
class SGD:
    """Minibatch stochastic gradient descent, for `lineal.fit(..., solver=)`.

    By default it scales the columns, chooses its steps and finishes by conjugate gradients. Given
    both `learning_rate` and `epochs`, it takes only the plain steps

        (w, b) ← (w, b) − learning_rate · (mean gradient of ½(ŷ − y)² over the batch)

    from w ~ N(0, 0.01²) and b = 0.

    Args:
        learning_rate: The size of a step. The default is the largest that is sure to be stable.
        batch_size: The number of rows in a step. The default grows with the table, from 8 to 256.
        epochs: The number of passes over the rows. By default it runs until it converges.
        standardize: Take the steps on standardised columns. The coefficients are in the data's
            units either way.
        seed: Fixes the starting point and the order of the rows.
        engine: `"native"`, or `"torch"` to take the steps with `nn.Linear` and `torch.optim.SGD`.
    """

    learning_rate: float | None = None
    batch_size: int | None = None
    epochs: int | None = None
    standardize: bool = True
    seed: int = 0
    engine: Literal["native", "torch"] = "native"

    def __post_init__(self) -> None:
        rate = self.learning_rate
        if rate is not None and not (isinstance(rate, numbers.Real) and 0 < rate < math.inf):
            raise LinealError(f"learning_rate is {quoted(rate)}; give a positive number.")
        for name, least in (("batch_size", 1), ("epochs", 1), ("seed", 0)):
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), least)
        check_choice("engine", self.engine, ("native", "torch"))

    @property
    def is_plain(self) -> bool:
        """Whether both the learning rate and the epochs are given."""
        return self.learning_rate is not None and self.epochs is not None


def minibatches(
    *arrays: Any,
    batch_size: int,
    seed: "int | np.random.Generator | None" = None,
    shuffle: bool = True,
) -> Iterator[tuple[Any, ...]]:
    """Shuffle arrays or tensors alike, and cut them into the batches of one epoch.

    Args:
        *arrays: Arrays or tensors with the same number of rows.
        batch_size: The number of rows in a batch. The last batch may be shorter.
        seed: Fixes the order. Pass one NumPy `Generator` to get a new order in each epoch.
        shuffle: With False, the rows keep their order.

    Returns:
        An iterator of tuples, each with one batch of every array.

    Examples:
        >>> [len(y) for X, y in minibatches(np.ones((25, 2)), np.ones(25), batch_size=10, seed=0)]
        [10, 10, 5]
    """
    check_whole("batch_size", batch_size, 1)
    arrays = tuple(a if hasattr(a, "shape") else np.asarray(a) for a in arrays)
    lengths = {array.shape[0] if array.shape else 0 for array in arrays}
    if len(lengths) != 1:
        raise LinealError(f"minibatches needs arrays of one length, and got {sorted(lengths)}.")
    rows = lengths.pop()
    order = np.random.default_rng(seed).permutation(rows) if shuffle else None
    cuts = (slice(start, start + batch_size) for start in range(0, rows, batch_size))
    by_place = [getattr(a, "iloc", a) for a in arrays]  # pandas would take rows by their labels
    return (tuple(a[cut if order is None else order[cut]] for a in by_place) for cut in cuts)
