"""Writes houses.csv, the demo's table. The houses are generated; none is a real sale."""

from pathlib import Path

import numpy as np
import polars as pl

PREMIUMS = {"Centre": 0.0, "Hillside": -0.12, "Old Town": 0.08, "Riverside": 0.21}
ROWS = 240

rng = np.random.default_rng(7)
area = np.round(rng.lognormal(np.log(110), 0.35, ROWS))
age = rng.integers(0, 80, ROWS)
district = rng.choice(list(PREMIUMS), ROWS)
premium = np.array([PREMIUMS[name] for name in district])
log_price = 8.6 + 0.88 * np.log(area) - 0.004 * age + premium + rng.normal(0, 0.11, ROWS)
price = np.round(np.exp(log_price), -2)

table = pl.DataFrame({"area": area, "age": age, "district": district, "price": price})
table.cast({"area": pl.Int64, "price": pl.Int64}).write_csv(Path(__file__).with_name("houses.csv"))
