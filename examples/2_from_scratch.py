"""Minibatch SGD by hand. PyTorch supplies only the tensors and their gradients."""

import torch

import lineal


def batches(X, y, batch_size):
    """One epoch: every row once, in random order. The last batch may be short."""
    order = torch.randperm(len(y))
    for start in range(0, len(y), batch_size):
        rows = order[start : start + batch_size]
        yield X[rows], y[rows]


def initialise(features):
    w = torch.normal(0.0, 0.01, (features,), requires_grad=True)
    b = torch.zeros((), requires_grad=True)
    return w, b


def predict(X, w, b):
    return X @ w + b


def loss(predicted, actual):
    return ((predicted - actual) ** 2 / 2).mean()


@torch.no_grad()  # the update itself is not to be differentiated
def step(parameters, learning_rate):
    for parameter in parameters:
        parameter -= learning_rate * parameter.grad
        parameter.grad = None  # or the next backward() would add to it


def train(X, y, learning_rate=0.03, batch_size=10, epochs=3):
    """Returns [b, w1, w2, ...], and the loss over all rows after each epoch."""
    w, b = initialise(X.shape[1])
    history = []
    for _ in range(epochs):
        for X_batch, y_batch in batches(X, y, batch_size):
            loss(predict(X_batch, w, b), y_batch).backward()
            step([w, b], learning_rate)
        history.append(loss(predict(X, w, b), y).item())
    return [b.item(), *w.tolist()], history


if __name__ == "__main__":
    torch.manual_seed(0)
    data = lineal.synthetic_data([2, -3.4], 4.2, seed=0)
    X, y = (torch.tensor(array, dtype=torch.float32) for array in data)

    X_first, y_first = next(batches(X, y, batch_size=10))
    print("the first batch (x1, x2, y):", torch.column_stack([X_first, y_first]), sep="\n")

    coef, history = train(X, y)
    for epoch, value in enumerate(history, 1):
        print(f"epoch {epoch}: loss {value:.2e}")
    print("b = {:.4f}, w = [{:.4f}, {:.4f}]".format(*coef))
