"""The path for tensors on a device: on a GPU where there is one, or forced on CPU tensors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exact import assert_digits, exact_fit, with_ones
from numpy.testing import assert_allclose, assert_array_equal
from test_accuracy import KINDS, awkward

import lineal
from lineal import SGD
from lineal.data import arrays
from lineal.linalg import tensors

torch = pytest.importorskip("torch")
TorchDispatchMode = pytest.importorskip("torch.utils._python_dispatch").TorchDispatchMode

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
STAYS_ON_DEVICE = arrays.stays_on_device
PLAIN = {"learning_rate": 0.03, "epochs": 3}


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    monkeypatch.setattr(arrays, "stays_on_device", torch.is_tensor)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # they spin against each other on a busy machine
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def copies(monkeypatch):
    """The number of values in each tensor that reaches NumPy or Python."""
    sizes = []

    def recorded(method):
        def record(tensor, *args, **options):
            sizes.append(tensor.numel())
            return method(tensor, *args, **options)

        return record

    for name in ("numpy", "tolist"):
        monkeypatch.setattr(torch.Tensor, name, recorded(getattr(torch.Tensor, name)))
    return sizes


class Waits(TorchDispatchMode):
    """Counts the operations whose result a GPU's host would have to wait for."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        by_numbers = function is torch.ops.aten.index.Tensor and args[1][0].dtype == torch.int64
        self.count += bool(waiting & set(function.tags)) and not by_numbers
        return function(*args, **(kwargs or {}))


def tensor(values, **options):
    return torch.tensor(values, device=DEVICE, **options)


def fit(X, y, weights=None, **options):
    X, y, weights = (None if v is None else tensor(v) for v in (X, y, weights))
    return lineal.fit(X, y, weights=weights, **options)


def ordinary(rows, gaps=False):
    rng = np.random.default_rng(rows)
    X, weights = rng.normal(size=(rows, 3)) + 2, rng.uniform(0.5, 2, rows)
    y = X @ [1, -2, 0.5] + 10 + rng.normal(size=rows)
    if gaps:
        X[[3, 50, -1], [0, 2, 2]], y[[3, 7]], weights[11] = np.nan, np.nan, np.nan
        X[20, :2], weights[20] = (np.inf, np.nan), 0
    return X, y, weights


@pytest.mark.parametrize("kind", [*KINDS, "offsets", "units", "sorted"])
@pytest.mark.parametrize("weighted", [False, True])
def test_awkward_data(kind, weighted):
    rng = np.random.default_rng(1)
    X, y = awkward(kind, rng)
    weights = np.exp(3 * rng.normal(size=len(y))) if weighted else None
    model = fit(X, y, weights)
    assert_digits(model, exact_fit(with_ones(X), y, weights))
    assert model.notes == []


@pytest.mark.parametrize("kind", KINDS)
def test_without_intercept(kind):
    X, y = awkward(kind, np.random.default_rng(2))
    assert_digits(fit(X, y, intercept=False), exact_fit(X, y))


@pytest.mark.parametrize("kind", ["plain", "close fit", "repeated values", "offsets", "powers"])
def test_many_blocks_whose_roundings_all_lean_one_way(kind, tune):
    tune(device_block_cells=600_000)
    tune(device_piece_cells=500_000 if kind == "powers" else 70_000)
    X, y = awkward(kind, np.random.default_rng(3), rows=100)
    model = fit(X.repeat(3000, axis=0), y.repeat(3000))
    assert_digits(model, exact_fit(with_ones(X), y, repeats=3000))


def test_a_row_whose_sum_overflows_is_kept():
    X, y, _ = ordinary(300, gaps=True)
    X = X.astype(np.float16)
    X[20], X[30] = 1, 60_000
    ours, theirs = fit(X, y), lineal.fit(X, y)
    assert ours.notes == theirs.notes
    assert_allclose(ours.coef, theirs.coef, rtol=1e-10)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int16", "bool"])
def test_other_types_and_layouts(dtype):
    X, y, weights = ordinary(300)
    given = tensor((X.T * 8).round().clip(16) - 16).to(getattr(torch, dtype)).T
    exact = exact_fit(with_ones(given.double().cpu().numpy()), y, weights)
    assert_digits(lineal.fit(given, y, weights=weights.tolist()), exact)
    model = lineal.fit(given, y, weights=weights, solver=SGD(engine="torch", batch_size=100))
    assert_allclose(model.coef, exact[0], atol=1e-4)


def test_float32_rounding_decides_the_rank():
    X, y, _ = ordinary(300)
    X = np.c_[X, X[:, 0] + X[:, 1]].astype(np.float32)
    assert_array_equal(np.isnan(fit(X, y).coef), [0, 0, 0, 0, 1])


@pytest.mark.parametrize("solver", [None, SGD(engine="torch", batch_size=64, **PLAIN)])
def test_unusable_rows_are_dropped_as_from_arrays(solver, monkeypatch, tune):
    tune(device_block_cells=500)
    monkeypatch.setattr(tensors.pieces, "__defaults__", (200,))
    X, y, weights = ordinary(400, gaps=True)
    y[100:200] = np.nan  # a whole block
    ours, theirs = (f(X, y, weights=weights, solver=solver) for f in (fit, lineal.fit))
    assert ours.notes == theirs.notes
    assert "Dropped 105 rows" in ours.notes[0]
    assert_allclose(ours.coef, theirs.coef, rtol=1e-11)
    assert ours.solution.log_weights == pytest.approx(theirs.solution.log_weights, rel=1e-12)


def changed(values, index, value):
    values = values.copy()
    values[index] = value
    return values


X, Y, W = ordinary(20_000)
BAD = {
    "infinite x": (changed(X, ([9001, 17], [1, 2]), -np.inf), Y, W, {}),
    "infinite y": (X, changed(Y, 19, np.inf), None, {}),
    "infinite weight": (X, Y, changed(W, 38, np.inf), {}),
    "negative weight": (X, Y, changed(W, [777, 999], -2), {}),
    "missing x": (changed(X, (5001, 2), np.nan), Y, None, {"missing": "error"}),
    "missing weight": (X, Y, changed(W, 5, np.nan), {"missing": "error"}),
    "all missing": (X, Y * np.nan, None, {}),
    "no weight": (X, Y, W * 0, {}),
    "no rows": (X[:0], Y[:0], W[:0], {}),
    "huge": (changed(X, (1, 1), 1e300), Y, None, {}),
    "flat": (X[:, 0], Y, None, {}),
    "short": (X, Y[1:], None, {}),
    "complex": (X * 1j, Y, None, {}),
}


@pytest.mark.parametrize("solver", [None, SGD(engine="torch")])
@pytest.mark.parametrize("case", BAD)
def test_refusals_are_worded_as_for_arrays(case, solver):
    X, y, weights, options = BAD[case]
    messages = []
    for function in (fit, lineal.fit):
        with pytest.raises(lineal.LinealError) as caught:
            function(X, y, weights=weights, solver=solver, **options)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("rows", [9000, 50_000])
@pytest.mark.parametrize("aliased", [False, True])
def test_only_a_sample_and_summaries_reach_the_host(rows, aliased, copies):
    X, y, weights = ordinary(rows, gaps=True)
    X = np.c_[X, X[:, 0]] if aliased else X  # which takes the extended pass
    model = fit(X, y, weights)
    numbers, target, sampled_weights = [size for size in copies if size > 100]
    assert numbers / X.shape[1] == target == sampled_weights <= 4096
    assert_allclose(model.coef, lineal.fit(X, y, weights=weights).coef, rtol=1e-10)


@pytest.mark.parametrize("aliased", [False, True])
def test_the_host_waits_for_blocks_and_not_for_tiles(aliased, copies, tune):
    counts = []
    for cells in (1 << 24, 1):
        tune(device_piece_cells=cells)
        copies.clear()
        with Waits() as waits:
            fit(np.c_[X, X[:, 0]] if aliased else X, Y, W)
        counts.append(waits.count + np.count_nonzero(copies))
    assert 0 < counts[0] == counts[1] <= 10


@pytest.mark.parametrize(
    "options", [{}, {"weights": W[:200]}, {"intercept": False}, {"penalty": lineal.Lasso(0.1)}]
)
@pytest.mark.parametrize("settings", [PLAIN, {**PLAIN, "standardize": False}, {"epochs": 2}])
def test_sgd_takes_the_same_steps_and_copies_no_rows(settings, options, copies):
    ours, theirs = (
        function(X[:200], Y[:200], solver=SGD(batch_size=32, engine=engine, **settings), **options)
        for function, engine in ((fit, "torch"), (lineal.fit, "native"))
    )
    assert_allclose(ours.coef, theirs.coef, atol=1e-9)
    assert_allclose(ours.history, theirs.history, rtol=1e-9)
    assert max(copies) <= 3 + 2 * 5  # the largest summary: counts of rows, and of faults by column


@pytest.mark.parametrize(
    "options", [{"weights": W[:403]}, {"penalty": lineal.ElasticNet(0.1)}, {"noise": "huber"}]
)
@pytest.mark.parametrize("settings", [PLAIN, {"epochs": 2}])
def test_epochs_long_enough_to_be_replayed(settings, options):
    def coef(function, engine):
        solver = SGD(batch_size=8, engine=engine, **settings)
        return function(X[:403], Y[:403], solver=solver, **options).coef

    with ThreadPoolExecutor(2) as pool:
        for ours in pool.map(coef, [fit] * 2, ["torch"] * 2):
            assert_allclose(ours, coef(lineal.fit, "native"), atol=1e-9)


@pytest.mark.parametrize("settings", [PLAIN, {"epochs": 2}])
def test_the_host_waits_for_no_step(settings, copies):
    counts = []
    for batch in (200, 10):
        copies.clear()
        with Waits() as waits:
            fit(X[:200], Y[:200], W[:200], solver=SGD(batch_size=batch, engine="torch", **settings))
        counts.append((waits.count, len(copies)))
    assert counts[0] == counts[1]
    assert min(counts[0]) > 0


@pytest.mark.parametrize("solver", [None, SGD(engine="torch", batch_size=50, epochs=2)])
def test_nothing_is_made_on_the_default_device_or_changed(solver):
    X, y, weights = ordinary(200, gaps=True)
    X = np.c_[X, X[:, 0]]
    given = tensor(X, requires_grad=True), tensor(y)[:, None]
    with torch.device("meta"), torch.inference_mode():
        model = lineal.fit(*given, weights=weights, solver=solver)
    assert_allclose(model.coef, lineal.fit(X, y, weights=weights, solver=solver).coef, rtol=1e-9)
    assert_array_equal(given[0].detach().cpu(), X)
    assert_array_equal(given[1][:, 0].cpu(), y)


@pytest.mark.parametrize(
    "options",
    [{"se": "hc3"}, {"noise": "huber"}, {"penalty": lineal.Ridge(1.0)}, {"solver": SGD()}],
)
def test_other_options_use_a_copy_on_the_host(options):
    ours, theirs = (function(X[:200], Y[:200], **options) for function in (fit, lineal.fit))
    assert_array_equal(ours.coef, theirs.coef)


def test_so_do_cross_validation_and_accumulators():
    given, accumulator = (tensor(X[:200]), tensor(Y[:200])), lineal.Accumulator()
    accumulator.add(*given)
    assert_allclose(accumulator.fit().coef, lineal.fit(X[:200], Y[:200]).coef, rtol=1e-10)
    assert str(lineal.cross_validate(*given)) == str(lineal.cross_validate(X[:200], Y[:200]))


def test_which_tensors_stay():
    assert STAYS_ON_DEVICE(torch.empty(1, device="meta"))
    assert not STAYS_ON_DEVICE(torch.empty(1))
    assert not STAYS_ON_DEVICE(X)
