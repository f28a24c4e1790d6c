"""The linear model, on house prices and on data whose true parameters are known.

Usage: python 1_the_model.py [FOLDER FOR PICTURES]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import lineal

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

# A fitted model is a weight for each feature, and a bias. The houses are generated, not real.
table = Path(__file__).with_name("houses.csv")
model = lineal.fit(table, "price ~ area + age")
b, w_area, w_age = model.coef
print(f"price = {w_area:.0f} * area {w_age:+.0f} * age {b:+.0f}")

by_hand = w_area * 100 + w_age * 20 + b
predicted = model.predict({"area": [100], "age": [20]})[0]
print(f"area 100, age 20: {by_hand:,.0f} by hand, {predicted:,.0f} from predict")

area, age, price = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(0, 1, 3), unpack=True)
figure = Figure(figsize=(6.4, 3.6), layout="constrained")
axes = figure.subplots()
dots = axes.scatter(area, price / 1000, c=age, s=12, vmin=0, vmax=80)
ends = np.array([area.min(), area.max()])
for years in (10, 70):
    line = model.predict({"area": ends, "age": [years, years]})
    axes.plot(ends, line / 1000, color=dots.to_rgba(years), label=f"Model at age {years}")
axes.set(xlabel="Area", ylabel="Price (thousands)")
axes.legend()
figure.colorbar(dots, label="Age")
figure.savefig(folder / "houses.png", dpi=90)

# To check a way of fitting, make data from parameters that you chose.
X, y = lineal.synthetic_data([2, -3.4], 4.2, n=1000, noise=0.01, seed=0)
print(f"synthetic data: X {X.shape}, y {y.shape}")

figure = Figure(figsize=(6.4, 3.6), layout="constrained")
axes = figure.subplots()
axes.scatter(X[:, 1], y, s=5, linewidths=0)
ends = np.array([X[:, 1].min(), X[:, 1].max()])
axes.plot(ends, -3.4 * ends + 4.2, color="C1", label="$y = -3.4 x_2 + 4.2$")
axes.set(xlabel="Second feature, $x_2$", ylabel="Target, $y$")
axes.legend()
figure.savefig(folder / "synthetic.png", dpi=90)
