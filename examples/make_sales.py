"""Writes sales.csv, a table as a spreadsheet saves it. The sales are generated; none is real."""

from pathlib import Path

import numpy as np
import polars as pl

PREMIUMS = {"Centre": 0.0, "Hillside": -0.12, "Old Town": 0.08, "Riverside": 0.21}
ROWS = 400

rng = np.random.default_rng(11)
area = np.round(rng.lognormal(np.log(110), 0.4, ROWS)).astype(int)
age = rng.integers(0, 80, ROWS)
district = rng.choice(list(PREMIUMS), ROWS)
premium = np.array([PREMIUMS[name] for name in district])
log_price = 8.6 + 0.88 * np.log(area) - 0.004 * age + premium + rng.normal(0, 0.11, ROWS)
price = np.round(np.exp(log_price), -2).astype(int)

age[rng.choice(ROWS, 6, replace=False)] = -999  # the clerk's code for "not known"
unmeasured = rng.choice(ROWS, 3, replace=False)
table = pl.DataFrame(
    {
        "id": [*map(str, range(1, ROWS + 1)), "Total"],
        "area": pl.Series([*area.tolist(), None]).scatter(unmeasured, None),
        "age": [*age.tolist(), None],
        "district": [*district, None],
        "price": [f"${amount:,}" for amount in [*price, price.sum()]],
    }
)
table.write_csv(Path(__file__).with_name("sales.csv"))
