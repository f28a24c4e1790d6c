"""The PyTorch engine against the native one, and models as modules."""

import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lineal
from lineal import SGD

torch = pytest.importorskip("torch")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(103, 3))
Y = X @ [1, -2, 0.5] + 10 + RNG.normal(0, 0.3, 103)
TABLE = {"x": X[:, 0], "z": X[:, 1], "g": np.resize(list("abc"), 103), "y": Y}
CASES = {
    "dense": (X, Y, {}),
    "weights": (X, Y, {"weights": np.linspace(1, 5, 103)}),
    "no intercept": (X, Y, {"intercept": False}),
    "sparse": (sparse.csr_array(X.clip(0)), Y, {}),
    "constant": (np.c_[X, np.ones(103)], Y, {}),
    "categories": (TABLE, "y ~ x * g + z", {}),
    "intercept only": (TABLE, "y ~ 1", {}),
}
MODES = {
    "plain": {"learning_rate": 0.03, "epochs": 3, "standardize": False},
    "scaled": {"learning_rate": 0.03, "epochs": 3},
    "automatic": {"epochs": 2},
}


def assert_engines_agree(data, target, options, settings):
    native, other = (
        lineal.fit(data, target, solver=SGD(batch_size=10, engine=engine, **settings), **options)
        for engine in ("native", "torch")
    )
    assert_allclose(other.coef, native.coef, atol=1e-9)
    assert_allclose(other.history, native.history, rtol=1e-9)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES)
def test_the_engines_take_the_same_steps(case, mode):
    assert_engines_agree(*CASES[case], MODES[mode])


@pytest.mark.parametrize("mode", MODES)
def test_the_engines_agree_on_a_spooled_file(mode, tmp_path, tune):
    pl.DataFrame(TABLE).write_csv(tmp_path / "d.csv")
    tune(sgd_buffer_bytes=2000)
    tune(sgd_buffer_pieces=4)
    assert_engines_agree(tmp_path / "d.csv", "y ~ x * g", {}, MODES[mode])


def test_defaults_converge_on_tensors_and_leave_torch_as_it_was():
    features, state = torch.tensor(X, requires_grad=True), torch.get_rng_state()
    with warnings.catch_warnings(action="error"), torch.no_grad():
        model = lineal.fit(features, torch.tensor(Y)[:, None], solver=SGD(engine="torch"))
    assert_allclose(model.coef, lineal.fit(X, Y).coef, atol=1e-6)
    assert features.grad is None
    assert torch.equal(torch.get_rng_state(), state)


def test_mse_loss_takes_the_same_steps_at_half_the_rate():
    rng, layer = np.random.default_rng(0), torch.nn.Linear(3, 1, dtype=torch.float64)
    with torch.no_grad():
        layer.weight[0], layer.bias[0] = torch.tensor(rng.normal(0, 0.01, 3)), 0
    optimiser, tensors = torch.optim.SGD(layer.parameters(), lr=0.015), (X, Y[:, None])
    for _ in range(3):
        for rows, y in lineal.minibatches(*map(torch.tensor, tensors), batch_size=10, seed=rng):
            optimiser.zero_grad()
            torch.nn.MSELoss()(layer(rows), y).backward()
            optimiser.step()
    model = lineal.fit(X, Y, solver=SGD(batch_size=10, **MODES["plain"]))
    assert_allclose(model.coef, torch.cat([layer.bias, layer.weight[0]]).detach(), atol=1e-12)


def test_divergence_is_an_error():
    with pytest.raises(lineal.LinealError, match="diverged"):
        lineal.fit(X * 1e30, Y, solver=SGD(engine="torch", **MODES["plain"]))


@pytest.mark.parametrize("solver", [None, SGD()])
@pytest.mark.parametrize("intercept", [True, False])
def test_to_torch_predicts_the_same(solver, intercept):
    aliased = np.c_[X, 2 * X[:, 0]]
    model = lineal.fit(aliased, Y, solver=solver, intercept=intercept)
    module, expected = model.to_torch(), model.predict(aliased)[:, None]
    assert isinstance(module, torch.nn.Module)
    assert_allclose(module(torch.tensor(aliased)).detach(), expected, atol=1e-12)
    assert_allclose(module(torch.tensor(aliased).float()).detach(), expected, atol=1e-5)


@pytest.mark.parametrize("function", ["log", "log1p", "log10", "sqrt"])
def test_to_torch_predicts_in_the_targets_units(function):
    model = lineal.fit(TABLE, f"{function}(y) ~ x + g")
    features = torch.tensor(np.c_[X[:, 0], TABLE["g"] == "b", TABLE["g"] == "c"])
    assert_allclose(model.to_torch()(features).detach()[:, 0], model.predict(TABLE), rtol=1e-12)


def test_to_torch_without_features():
    with warnings.catch_warnings(action="error"):
        module = lineal.fit(TABLE, "y ~ 1").to_torch()
    assert module(torch.empty(1, 0)).item() == pytest.approx(Y.mean())


def test_the_losses_keep_the_gradient():
    predicted = torch.tensor([[1.0], [5.0]], requires_grad=True)
    lineal.gaussian_nll(predicted, torch.tensor([2.0, 3.0]), sigma=2).sum().backward()
    assert_array_equal(predicted.grad, [[-0.25], [0.5]])


def test_a_tensor_on_an_apple_gpu_is_fitted_on_the_host():
    class OnApple(torch.Tensor):
        """Says that it is on that device. PyTorch refuses to send anything there without one."""

        device = torch.device("mps:0")

    narrow, solver = torch.tensor(X, dtype=torch.float32), SGD(engine="torch", epochs=2)
    model = lineal.fit(narrow.as_subclass(OnApple), Y, solver=solver)
    assert_array_equal(model.coef, lineal.fit(narrow, Y, solver=solver).coef)
