"""Under Gaussian noise, the likeliest parameters are those with the least squared error.

Usage: python 5_why_squared_loss.py [FOLDER FOR PICTURES]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import lineal

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

x = np.linspace(-7, 7, 701)
densities = {pair: lineal.normal_density(x, *pair) for pair in [(0, 1), (0, 2), (3, 1)]}

figure = Figure(figsize=(6.4, 3.2), layout="constrained")
axes = figure.subplots()
for ((mean, sd), density), style in zip(densities.items(), ["-", "--", "-."], strict=True):
    axes.plot(x, density, style, label=f"mean {mean}, sd {sd}")
axes.set(xlabel="x", ylabel="Density")
axes.legend(loc="upper left")
figure.savefig(folder / "densities.png")

# Try many slopes on a few noisy rows. With many rows, the product below would underflow.
X, y = lineal.synthetic_data([2], 0, n=30, noise=1, seed=0)
slopes = np.linspace(0.5, 3.5, 3001)
predictions = slopes[:, None] * X[:, 0]  # a row for each slope
losses = np.array([lineal.squared_loss(row, y).mean() for row in predictions])
likelihoods = {sd: lineal.normal_density(y - predictions, 0, sd).prod(axis=1) for sd in (0.5, 1, 2)}

best = slopes[losses.argmin()]
model = lineal.fit(X, y, intercept=False)
print(f"least squared loss:       w = {best:.3f}")
for sd, likelihood in likelihoods.items():
    print(f"likeliest with sd = {sd:.1f}:  w = {slopes[likelihood.argmax()]:.3f}")
print(f"lineal's closed form:     w = {model.coef[0]:.3f}, standard error {model.se[0]:.3f}")

nll = lineal.gaussian_nll(model.predict(X), y, sigma=1).sum()
print(f"there, with sd = 1: -log(product) {-np.log(likelihoods[1].max()):.3f}, NLL {nll:.3f}")

figure = Figure(figsize=(6.4, 4.6), layout="constrained")
top, bottom = figure.subplots(2, sharex=True)
top.plot(slopes, losses, color="black")
for sd, likelihood in likelihoods.items():
    bottom.plot(slopes, likelihood / likelihood.max(), label=f"sd {sd}")
for axes in (top, bottom):
    axes.axvline(best, color="grey", linestyle=":")
top.set(ylabel="Squared loss")
bottom.set(xlabel="Slope, w", ylabel="Likelihood / its peak")
bottom.legend()
figure.savefig(folder / "likelihood.png")
