"""SGD at equal epochs, and the time that it takes to come near the optimum."""

import functools
import itertools

import numpy as np
import torch
from sklearn.linear_model import SGDRegressor

import lineal
from benchmarks.harness import Race, case
from benchmarks.least_squares import arrays

EPOCHS = 5


def by_sklearn(X, y, epochs):
    return SGDRegressor(penalty=None, max_iter=epochs, tol=None, random_state=0).fit(X, y)


def equal_epochs(rows, width, target, solver):
    X, y = arrays(rows, width)
    peers = {"SGDRegressor": lambda: by_sklearn(X, y, EPOCHS).coef_}
    return Race(lambda: lineal.fit(X, y, solver=solver).coef[1:], peers, {"fastest": target}, 0.05)


def near_optimum(rows, width):
    """Each side gets the fewest epochs that reach 0.1%; SGDRegressor averages, or it never does."""
    X, y = arrays(rows, width)
    goal = 1.001 * lineal.fit(X, y).loss

    def ours(epochs):
        return lineal.fit(X, y, solver=lineal.SGD(epochs=epochs))

    def theirs(epochs):
        model = SGDRegressor(
            penalty=None, max_iter=epochs, tol=None, random_state=0, average=rows // 10
        )
        return model.fit(X, y)

    def fewest(fit):
        reached = (np.mean((fit(e).predict(X) - y) ** 2) / 2 <= goal for e in range(1, 30))
        return next(itertools.compress(itertools.count(1), reached))

    few, many = fewest(ours), fewest(theirs)
    peers = {f"SGDRegressor, {many} epochs": lambda: theirs(many).coef_}
    return Race(lambda: ours(few).coef[1:], peers, {}, 0.05, remark=lambda: f"{few} epochs")


for name, rows, width, target in [("1M x 20", 1_000_000, 20, 5), ("200k x 200", 200_000, 200, 4)]:
    for kind, solver in [
        ("plain", lineal.SGD(0.01, 32, EPOCHS, standardize=False)),
        ("automatic", lineal.SGD(epochs=EPOCHS)),
    ]:
        race = functools.partial(equal_epochs, rows, width, target, solver)
        case(f"SGD {name}, {EPOCHS} {kind} epochs")(race)
    case(f"SGD {name}, to 0.1% of the optimum")(functools.partial(near_optimum, rows, width))


@case("SGD on the standard example")
def standard_example():
    X, y = lineal.synthetic_data([2, -3.4], 4.2, seed=0)
    data = torch.utils.data.TensorDataset(torch.tensor(X).float(), torch.tensor(y).float()[:, None])

    def loader_loop():
        layer, loss = torch.nn.Linear(2, 1), torch.nn.MSELoss()
        optimiser = torch.optim.SGD(layer.parameters(), lr=0.015)
        for _ in range(3):
            for features, targets in torch.utils.data.DataLoader(data, 10, shuffle=True):
                optimiser.zero_grad()
                loss(layer(features), targets).backward()
                optimiser.step()
        return layer.weight.detach().numpy()[0]

    solver = lineal.SGD(0.03, 10, 3, standardize=False)
    peers = {"PyTorch DataLoader": loader_loop}
    return Race(lambda: lineal.fit(X, y, solver=solver).coef[1:], peers, {"fastest": 100}, 0.01)
