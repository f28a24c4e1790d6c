"""Ids that are text are read quickly, and no two of them are merged."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import lineal


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
@pytest.mark.parametrize("formula", ["y ~ x | id", "y ~ x + factor(id)"])
@pytest.mark.parametrize(
    ("layout", "late", "group"),
    [
        ("{}", "7", 7),
        ("{}", "7.0", 7),
        ("{}", " 7", 7),
        ("{}", "007", 20),
        ("{}", "00", 20),
        ("{}", "-7", 20),
        ("{}", "12345678901234567", 20),
        ("{}", "", -1),
        ("{:03}", "007", 7),
        ("{:03}", "7", 20),
        ("{:03}", "0007", 20),
        ("{:03}", "", -1),
    ],
)
def test_a_late_id(formula, layout, late, group, tmp_path, tune):
    tune(piece_bytes=20_000)
    groups, (x, y) = np.arange(1500) % 20, np.random.default_rng(0).normal(size=(2, 1500))
    ids = [*map(layout.format, groups[:-5]), *[late] * 5]
    groups[-5:] = group
    rows = (f"{a},{b},{c}\n" for a, b, c in zip(ids, x, y, strict=True))
    (tmp_path / "data.csv").write_text("id,x,y\n" + "".join(rows))
    model, used = lineal.fit(tmp_path / "data.csv", formula), groups >= 0
    design = np.column_stack([x, groups[:, None] == np.unique(groups[used])])
    expected = np.linalg.lstsq(design[used], y[used])[0][0]
    np.testing.assert_allclose(model.coef[list(model.terms).index("x")], expected, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
@pytest.mark.parametrize("build", [pl.DataFrame, pa.table])
def test_many_text_ids_in_a_frame(build, tune):
    tune(block_rows=5000)
    random = np.random.default_rng(0)
    groups, (x, y) = random.permutation(20_000) // 4, random.normal(size=(2, 20_000))
    ids = [f"w{group}" if group else None for group in groups]
    model = lineal.fit(build({"id": ids, "x": x, "y": y}), "y ~ x | id")
    dx, dy = ((v - np.bincount(groups, v)[groups] / 4)[groups > 0] for v in (x, y))
    slope = dx @ dy / (dx @ dx)
    np.testing.assert_allclose(model.coef, [slope])
