"""Writes firms.csv, a panel of 120 firms over 8 years. The firms are generated; none is real.

Training raises output by 0.5 for each hour. Better firms also train more, so a plain fit says more.
Overtime raises output by 0.3, but follows demand, which is not in the table. A strike at a rival
raises overtime and nothing else, so it is an instrument.
"""

from pathlib import Path

import numpy as np
import polars as pl

FIRMS, YEARS = 120, 8
ROWS = FIRMS * YEARS

rng = np.random.default_rng(3)
firm, year = np.divmod(np.arange(ROWS), YEARS)


def persistent(size):
    """Noise in which each year keeps 60% of the firm's last."""
    noise = rng.normal(0, size, (FIRMS, YEARS))
    for t in range(1, YEARS):
        noise[:, t] = 0.6 * noise[:, t - 1] + 0.8 * noise[:, t]
    return noise.ravel()


quality = rng.normal(size=FIRMS)[firm]
industry = rng.choice(["Food", "Metal", "Textile"], FIRMS)[firm]
demand = persistent(1)
rival_strike = (rng.random(ROWS) < 0.3).astype(int)
training = np.round(20 + 3 * quality + persistent(3), 1)
overtime = np.round(12 + 4 * rival_strike + 2 * demand + rng.normal(0, 1.5, ROWS), 1)
output = 60 + 0.5 * training + 0.3 * overtime + 6 * quality + 0.8 * year + 2 * demand

table = pl.DataFrame(
    {
        "firm": [f"F{number + 1:03}" for number in firm],
        "year": 2016 + year,
        "industry": industry,
        "training": training,
        "overtime": overtime,
        "rival_strike": rival_strike,
        "output": np.round(output + persistent(1.5), 1),
    }
)
table.write_csv(Path(__file__).with_name("firms.csv"))
