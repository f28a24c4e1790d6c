"""Both PyTorch loops beside lineal's closed form and its SGD: one minimum, reached six ways.

Usage: python 4_side_by_side.py [FOLDER FOR PICTURES]
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import lineal

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

# A name that starts with a digit cannot follow `import`.
from_scratch = runpy.run_path(str(Path(__file__).with_name("2_from_scratch.py")))["train"]
concise = runpy.run_path(str(Path(__file__).with_name("3_concise.py")))["train"]

torch.manual_seed(0)
X, y = lineal.synthetic_data([2, -3.4], 4.2, seed=0)
tensors = [torch.tensor(array, dtype=torch.float32) for array in (X, y)]

# A column of ones turns the bias into one more weight.
A = np.column_stack([np.ones(len(y)), X])
theta = np.linalg.solve(A.T @ A, A.T @ y)

exact = lineal.fit(X, y)
steps = {"learning_rate": 0.03, "batch_size": 10, "epochs": 5}
plain = lineal.fit(X, y, solver=lineal.SGD(**steps, standardize=False))
automatic = lineal.fit(X, y, solver=lineal.SGD())
fits = {
    "normal equations": (theta, []),
    "lineal, closed form": (exact.coef, []),
    "from scratch": from_scratch(*tensors, **steps),
    "concise": concise(*tensors, **steps),
    "lineal, plain SGD": (plain.coef, plain.history),
    "lineal, automatic SGD": (automatic.coef, automatic.history),
}


def loss(theta):
    return lineal.squared_loss(A @ theta, y).mean()


print(f"{'':21}{'b':>9}{'w1':>9}{'w2':>9}{'loss':>11}")
for name, (coef, _) in fits.items():
    print(f"{name:21}{coef[0]:9.4f}{coef[1]:9.4f}{coef[2]:9.4f}{loss(coef):11.3e}")

# The Hessian is the same everywhere. With no negative eigenvalue, the loss is convex.
eigenvalues = np.linalg.eigvalsh(A.T @ A / len(y))
print("eigenvalues of the Hessian:", eigenvalues.round(3))

figure = Figure(figsize=(6.4, 3.6), layout="constrained")
axes = figure.subplots()
curves = {name: history for name, (_, history) in fits.items() if history}
for (name, history), style in zip(curves.items(), ["o-", "x--", "+:", ".-"], strict=True):
    epochs = range(1, len(history) + 1)
    axes.semilogy(epochs, history, style, markersize=11, fillstyle="none", label=name)
axes.axhline(exact.loss, color="black", linewidth=0.8, zorder=0, label="closed form")
axes.set(xlabel="Epoch", ylabel="Loss")
axes.legend()
figure.savefig(folder / "loss_curves.png")

figure = Figure(figsize=(5.2, 4.2), layout="constrained")
axes = figure.subplots()
w1, w2 = np.linspace(-3, 7, 51), np.linspace(-8.4, 1.6, 51)
surface = [[loss([theta[0], u, v]) for u in w1] for v in w2]
axes.clabel(axes.contour(w1, w2, surface, levels=[0.5, 2, 5, 10], colors="C0"), fmt="%g")
axes.plot(0, 0, "o", color="black", label="Where SGD starts")
axes.plot(*theta[1:], "*", color="C1", markersize=12, label="Closed form")
axes.set(xlabel="$w_1$", ylabel="$w_2$", aspect="equal", title="The loss, with b at its best value")
figure.legend(loc="outside lower center", ncols=2, frameon=False)
figure.savefig(folder / "convex.png")
