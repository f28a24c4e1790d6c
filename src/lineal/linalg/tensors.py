"""What lets one piece of code serve arrays and tensors. Nothing here imports PyTorch."""

import sys
from typing import Any

import numpy as np

from lineal.linalg.arrays import Floats

PIECE_CELLS = 1 << 25  # of float64 scratch: enough to fill a GPU between two launches


def is_tensor(values: Any) -> bool:
    return hasattr(values, "detach")


def library(values: Any) -> Any:
    """Returns NumPy or PyTorch, for the functions that they spell alike."""
    return sys.modules["torch"] if is_tensor(values) else np


def on_host(values: Any) -> Floats:
    """Returns an array. For a tensor, it waits until the device has caught up."""
    return values.cpu().double().numpy() if is_tensor(values) else values  # type: ignore[no-any-return]


def beside(tensor: Any, values: Any) -> Any:
    """A float64 copy of an array on the device of `tensor`."""
    torch = library(tensor)
    return torch.from_numpy(np.array(values, np.float64)).to(tensor.device)


def pieces(rows: int, width: int, cells: int = PIECE_CELLS) -> list[slice]:
    step = max(1, cells // width)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
