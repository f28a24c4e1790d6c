"""Tensors on a GPU. Every entrant returns its answer on the host, so the clock waits for it."""

import torch

import lineal
from benchmarks.harness import Race, case

EPOCHS, BATCH, RATE = 2, 256, 0.05


def tensors(rows, width, device):
    """A design whose first column is ones, so that no peer is timed making it, and the target."""
    options = {"dtype": torch.float64, "device": device}
    generator = torch.Generator(device).manual_seed(0)
    design = torch.randn(rows, width + 1, generator=generator, **options)
    design[:, 0] = 1
    noise = torch.randn(rows, generator=generator, **options)
    return design, design @ torch.linspace(-2, 2, width + 1, **options) + noise


def normal_equations(design, y):
    """The least that could be done: no standard errors, no checks, and half the digits."""
    return {
        "normal equations": lambda: torch.linalg.solve(design.T @ design, y @ design).cpu().numpy()
    }


def beside_lstsq(rows=5_000_000, width=100, target=3, device="cuda"):
    design, y = tensors(rows, width, device)

    def lstsq():
        return torch.linalg.lstsq(design, y[:, None]).solution[:, 0].cpu().numpy()

    peers = {"torch.linalg.lstsq": lstsq, **normal_equations(design, y)}
    return Race(lambda: lineal.fit(design[:, 1:], y).coef, peers, {"torch.linalg.lstsq": target})


def beside_qr(rows=20_000_000, width=100, offset=0, device="cuda"):
    """cuSOLVER refuses lstsq on so many rows. This is the factoring that it would begin with."""
    design, y = tensors(rows, width, device)
    design[:, 1:] += offset
    both = torch.cat([design, y[:, None]], dim=1)

    def qr():
        R = torch.linalg.qr(both, mode="r").R
        return torch.linalg.solve(R[:-1, :-1], R[:-1, -1]).cpu().numpy()

    peers = {"torch.linalg.qr": qr, **normal_equations(design, y)}
    targets = {"torch.linalg.qr": 3, "normal equations": 1}
    return Race(lambda: lineal.fit(design[:, 1:], y).coef, peers, targets)


def descent(rows=200_000, width=100, device="cuda"):
    design, y = tensors(rows, width, device)
    X = design[:, 1:].contiguous()
    data = torch.utils.data.TensorDataset(X, y[:, None])

    def loader_loop():
        layer, loss = torch.nn.Linear(width, 1, dtype=X.dtype, device=device), torch.nn.MSELoss()
        optimiser = torch.optim.SGD(layer.parameters(), lr=RATE / 2)
        for _ in range(EPOCHS):
            for features, targets in torch.utils.data.DataLoader(data, BATCH, shuffle=True):
                optimiser.zero_grad()
                loss(layer(features), targets).backward()
                optimiser.step()
        return layer.weight.detach().cpu().numpy()[0]

    solver = lineal.SGD(RATE, BATCH, EPOCHS, standardize=False, engine="torch")
    peers = {"PyTorch DataLoader": loader_loop}
    return Race(lambda: lineal.fit(X, y, solver=solver).coef[1:], peers, {"fastest": 10}, 0.05)


if torch.cuda.is_available():
    case("CUDA least squares 100k x 20", first_call=True)(lambda: beside_lstsq(100_000, 20, None))
    case("CUDA least squares 5M x 100", first_call=True)(beside_lstsq)
    case("CUDA least squares 20M x 100")(beside_qr)
    case("CUDA least squares 20M x 100, off centre")(lambda: beside_qr(offset=3))
    case("CUDA least squares 100M x 4")(lambda: beside_qr(100_000_000, 4))
    case("CUDA SGD 200k x 100", first_call=True)(descent)
