"""The guide's scripts, run as a reader runs them."""

import re
import runpy
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/start/tutorial.md").read_text(encoding="utf-8")
TRUTH = [4.2, 2, -3.4]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a script in an empty folder, and returns its variables, output and pictures."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        script = str(ROOT / "examples" / name)
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        variables = runpy.run_path(script, run_name="__main__")
        pictures = set()
        for path in tmp_path.rglob("*.png"):
            assert path.read_bytes().startswith(b"\x89PNG")
            assert f"(../images/{path.name})" in GUIDE
            pictures.add(path.relative_to(tmp_path).as_posix())
        return SimpleNamespace(**variables, printed=capsys.readouterr().out, pictures=pictures)

    return run


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_the_model(run):
    script = run("1_the_model.py")
    A = np.column_stack([np.ones(len(script.price)), script.area, script.age])
    assert_allclose(script.model.coef, np.linalg.lstsq(A, script.price)[0])
    assert script.by_hand == pytest.approx(script.predicted)
    assert np.std(script.y - script.X @ TRUTH[1:]) == pytest.approx(0.01, rel=0.1)
    assert script.printed in GUIDE
    assert script.pictures == {"houses.png", "synthetic.png"}


def test_from_scratch(run, torch):
    script = run("2_from_scratch.py")
    assert_allclose(script.coef, TRUTH, atol=0.01)
    assert script.history[0] > script.history[1] > script.history[2]
    assert script.history[2] == pytest.approx(5e-5, rel=0.2)
    assert script.X_first.shape == (10, 2)
    assert_allclose(script.X_first.numpy() @ TRUTH[1:] + TRUTH[0], script.y_first, atol=0.05)
    assert re.findall(r"epoch (\d): loss", script.printed) == ["1", "2", "3"]

    rows = torch.arange(25)
    epoch = [y for _, y in script.batches(rows, rows, 10)]
    assert [len(y) for y in epoch] == [10, 10, 5]
    assert sorted(torch.cat(epoch).tolist()) == rows.tolist() != torch.cat(epoch).tolist()


def test_concise(run, torch):
    script = run("3_concise.py")
    assert list(script.fits) == ["Linear", "LazyLinear"]
    for coef, history in script.fits.values():
        assert_allclose(coef, TRUTH, atol=0.01)
        assert history[-1] == pytest.approx(5e-5, rel=0.2)
    layer = script.build(script.X, lazy=True)[0]
    assert layer.weight.abs().max() < 0.05
    assert layer.bias.item() == 0


def test_side_by_side(run, torch):
    script = run("4_side_by_side.py")
    assert len(script.fits) == 6
    for coef, _ in script.fits.values():
        assert_allclose(coef, script.theta, atol=0.002)
    assert_allclose(script.exact.coef, script.theta, rtol=1e-12)
    assert script.automatic.loss == pytest.approx(script.exact.loss, rel=1e-3)
    for name in ("from scratch", "concise"):  # a lost ½ would change this a hundredfold
        assert script.curves[name][0] == pytest.approx(script.plain.history[0], rel=0.3)
    assert script.eigenvalues.min() > 0
    assert np.min(script.surface) >= script.exact.loss
    assert script.pictures == {"loss_curves.png", "convex.png"}


def test_why_squared_loss(run):
    script = run("5_why_squared_loss.py", "new/folder")
    for pair in [(0, 1), (0, 2), (3, 1)]:
        assert_allclose(script.densities[pair], stats.norm.pdf(script.x, *pair))
    assert {curve.argmax() for curve in script.likelihoods.values()} == {script.losses.argmin()}
    assert script.best == pytest.approx(script.model.coef[0], abs=0.001)
    assert script.nll == pytest.approx(-np.log(script.likelihoods[1].max()))
    assert script.printed in GUIDE
    assert script.pictures == {"new/folder/densities.png", "new/folder/likelihood.png"}


def test_why_vectorise(run):
    script = run("6_why_vectorise.py")
    assert script.a.shape == script.b.shape == (10_000,)
    assert np.array_equal(script.in_a_loop(script.a, script.b), script.a + script.b)
    assert "same sums: True" in script.printed


def test_the_guides_excerpts_are_in_the_scripts():
    code = "".join(p.read_text(encoding="utf-8") for p in ROOT.glob("examples/[1-6]_*.py"))
    excerpts = re.findall(r"```py\n(.*?)```", GUIDE, re.DOTALL)
    assert excerpts
    for excerpt in excerpts:
        assert excerpt in code or textwrap.indent(excerpt, "    ") in code, excerpt


def test_the_guides_pictures_are_small():
    for name in re.findall(r"\(\.\./(images/.*?)\)", GUIDE):
        assert (ROOT / "docs" / name).stat().st_size < 60_000, name
