"""The same training, with PyTorch's own loader, layer, loss and optimiser."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import lineal


def build(X, lazy):
    if lazy:
        net = nn.Sequential(nn.LazyLinear(1))
        net(X[:1])  # a lazy layer has no weights to set until it has seen an input
    else:
        net = nn.Sequential(nn.Linear(X.shape[1], 1))
    nn.init.normal_(net[0].weight, mean=0.0, std=0.01)
    nn.init.zeros_(net[0].bias)
    return net


def train(X, y, learning_rate=0.03, batch_size=10, epochs=3, lazy=False):
    """Returns [b, w1, w2, ...], and the mean of ½(ŷ − y)² after each epoch."""
    net = build(X, lazy)
    y = y.reshape(-1, 1)  # a column, as the layer's output is
    loader = DataLoader(TensorDataset(X, y), batch_size=batch_size, shuffle=True)
    mse = nn.MSELoss()
    # MSELoss lacks the ½, so its gradient is double: half the rate takes the same step.
    optimiser = torch.optim.SGD(net.parameters(), lr=learning_rate / 2)
    history = []
    for _ in range(epochs):
        for X_batch, y_batch in loader:
            optimiser.zero_grad()
            mse(net(X_batch), y_batch).backward()
            optimiser.step()
        history.append(mse(net(X), y).item() / 2)
    return [net[0].bias.item(), *net[0].weight[0].tolist()], history


if __name__ == "__main__":
    torch.manual_seed(0)
    data = lineal.synthetic_data([2, -3.4], 4.2, seed=0)
    X, y = (torch.tensor(array, dtype=torch.float32) for array in data)

    fits = {"Linear": train(X, y), "LazyLinear": train(X, y, lazy=True)}
    for name, (coef, history) in fits.items():
        print(name)
        for epoch, value in enumerate(history, 1):
            print(f"  epoch {epoch}: loss {value:.2e}")
        print("  b = {:.4f}, w = [{:.4f}, {:.4f}]".format(*coef))
