"""The same steps as the native kernel, by autograd on `nn.Linear` with `torch.optim.SGD`."""

import warnings
from typing import Any

import numpy as np

from lineal.errors import import_extra
from lineal.estimators.sgd.cuda_graph import replay
from lineal.estimators.sgd.kernels import CENTRE, DECAY, DRIFT, GAIN, SHRINK, THETA
from lineal.estimators.sgd.packing import Packed
from lineal.estimators.sgd.settings import minibatches
from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.tensors import is_tensor
from lineal.losses import squared_loss

torch = import_extra("torch", "torch")


class TorchSteps:
    """Takes steps with a layer on scaled columns, so that one rate serves every parameter."""

    def __init__(self, device: str | None) -> None:
        # Apple's GPUs have no float64, so their tensors come here as arrays on the host.
        self.device = device if device and torch.device(device).type != "mps" else "cpu"
        self._sources: list[Any] = [None] * len(Packed._fields)
        self._tensors: list[Any] = [None] * len(Packed._fields)

    def _tensor(self, values: Any) -> Any:
        if is_tensor(values):
            return values
        return torch.as_tensor(np.require(values, requirements="W"), device=self.device)

    def _on_device(self, rows: Packed) -> list[Any]:
        """Returns the rows as tensors, which are moved once if every epoch uses the same rows."""
        for index, part in enumerate(rows):
            if part is not self._sources[index]:
                self._sources[index], self._tensors[index] = part, self._tensor(part)
        return self._tensors

    def _features(self, rows: Packed, tensors: list[Any], chosen: Any, width: int) -> Any:
        numbers, _, _, starts, indices, values = tensors
        if not len(rows.starts):
            return numbers[chosen].double()
        # The length of `row` depends on values, but sparse rows are only ever on the CPU.
        counts = starts[chosen + 1] - starts[chosen]
        row = torch.repeat_interleave(counts)
        entries = (
            torch.arange(len(row), device=self.device)
            + (starts[chosen + 1] - counts.cumsum(0))[row]
        )
        sparse = numbers.new_zeros((len(chosen), width - numbers.shape[1]))
        sparse.index_put_((row, indices[entries].long()), values[entries], accumulate=True)
        return torch.cat([numbers[chosen], sparse], dim=1)

    def __call__(
        self, rows: Packed, order: Ints, batch: int, rates: Floats, state: Floats, limit: float
    ) -> None:
        with torch.inference_mode(False):  # which would override enable_grad
            self._steps(rows, order, batch, rates, state, limit)

    def _steps(
        self, rows: Packed, order: Ints, batch: int, rates: Floats, state: Floats, limit: float
    ) -> None:
        width, tensors = state.shape[1] - 1, self._on_device(rows)
        root = np.sqrt(state[GAIN])
        start, drift = (
            np.divide(state[i], root, out=np.zeros_like(root), where=root > 0)
            for i in (THETA, DRIFT)
        )
        scale, centre, full_gradient = (
            self._tensor(root),
            self._tensor(state[CENTRE, :-1]),
            self._tensor(drift),
        )
        with warnings.catch_warnings(action="ignore"):  # of a layer with no inputs
            layer = torch.nn.utils.skip_init(
                torch.nn.Linear, width, 1, dtype=torch.float64, device=self.device
            )
        with torch.no_grad():
            layer.weight[0], layer.bias[0] = self._tensor(start[:-1]), float(start[-1])
        penalised, drifts = state[[SHRINK, DECAY]].any(), drift.any()
        shrink = self._tensor(np.divide(state[SHRINK], root, out=0 * root, where=root > 0)[:-1])
        decay = self._tensor(state[DECAY, :-1])
        optimiser = torch.optim.SGD(layer.parameters(), lr=1.0)
        places, step_rates = self._tensor(order), self._tensor(rates)
        whole = len(order) // batch
        batches = places[: whole * batch].view(whole, batch)
        done = places.new_zeros(1)

        @torch.enable_grad()  # type: ignore[untyped-decorator]
        def step(chosen: Any) -> None:
            """Takes one step. It reads no tensor's values, so it never waits for the device."""
            rate = step_rates[done][0]
            features = (self._features(rows, tensors, chosen, width) - centre) * scale[:-1]
            residuals = layer(features)[:, 0]
            residuals = residuals if root[-1] == 1 else residuals + layer.bias * (root[-1] - 1)
            residuals = residuals - tensors[1][chosen] if len(rows.target) else residuals
            residuals = residuals * tensors[2][chosen].sqrt() if len(rows.weights) else residuals
            if limit < np.inf:
                loss = torch.nn.functional.huber_loss(
                    residuals, torch.zeros_like(residuals), delta=limit
                )
            else:
                loss = squared_loss(residuals, 0.0).mean()
            if drifts:
                loss = (
                    loss + layer.weight[0] @ full_gradient[:-1] + layer.bias[0] * full_gradient[-1]
                )
            loss.backward(rate)  # the optimiser's own rate could not change in a replay
            optimiser.step()
            optimiser.zero_grad()
            if penalised:
                with torch.no_grad():
                    size = (layer.weight.abs() - rate * shrink).clamp(0)
                    layer.weight.copy_(size * layer.weight.sign() / (1 + rate * decay))
            done.add_(1)

        taken = replay(lambda: step(batches[done][0]), whole, places.device)
        for (chosen,) in minibatches(places[taken * batch :], batch_size=batch, shuffle=False):
            step(chosen)
        state[THETA] = root * torch.cat([layer.weight[0], layer.bias]).detach().cpu().numpy()
