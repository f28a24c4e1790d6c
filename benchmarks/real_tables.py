"""Generated tables with the awkward shape of real ones: correlated columns and rare levels."""

import numpy as np
import pandas as pd


def _labels(rng, score, levels, decay):
    """Labels that loosely follow `score`, each `decay` times as common as the one before."""
    shares = decay ** np.arange(levels)
    ranks = (score + rng.standard_normal(len(score))).argsort().argsort() / len(score)
    return np.searchsorted(np.cumsum(shares) / shares.sum(), ranks)


def mixed_table(rows=1460, seed=0):
    """Like the Ames house prices: `price`, 36 numbers and 43 factors, with gaps in both.

    A house with no garage or no basement has the label "NA" in several factors at once, so some of
    their levels are exact copies, and one number is the sum of three others.
    """
    rng = np.random.default_rng(seed)
    traits = rng.standard_normal((rows, 4))
    columns, signal = {}, 0.2 * traits[:, 0]
    for j in range(35):
        score = traits @ rng.normal(0, 0.6, 4) + rng.standard_normal(rows)
        kinds = (np.exp(6.5 + 0.3 * score), 5 + score, 150 * (score - 1).clip(0), 1970 + 15 * score)
        columns[f"x{j}"] = kinds[j % 4].round()
        signal += 0.02 * rng.standard_normal() * score * (j % 3 == 0)
    columns["total"] = columns["x0"] + columns["x4"] + columns["x8"]
    for name, share in (("x12", 0.18), ("x15", 0.055), ("x18", 0.005)):
        columns[name][rng.random(rows) < share] = np.nan
    lacking = [rng.random(rows) < share for share in (0.055, 0.025)]
    for j, levels in enumerate([25, 16, 15, 9, 9, 8, 8, 8, *[7, 6, 6, 5, 5, 4, 3] * 5]):
        codes = _labels(rng, traits @ rng.normal(0, 0.5, 4), levels, 0.01 ** (1.2 / levels))
        signal += rng.normal(0, 0.04, levels)[codes] * (j % 4 == 0)
        labels = np.array([f"L{k}" for k in range(levels)], object)[codes]
        if 10 <= j < 19:
            labels[lacking[j % 2]] = "NA"
        elif j in (20, 21):
            labels[rng.random(rows) < 0.005] = None
        columns[f"c{j}"] = labels
    price = np.exp(12 + signal + 0.1 * rng.standard_normal(rows)).round()
    return pd.DataFrame({"price": price, **columns})


def sales_table(rows=1500, seed=0):
    """Like the King County house sales: `price`, 5 numbers and 10 factors, in about 280 terms."""
    rng = np.random.default_rng(seed)
    size, place = rng.standard_normal((2, rows))
    living = np.exp(7.5 + 0.4 * size)
    columns = {
        "living": living.round(),
        "above": (living * np.minimum(1, rng.uniform(0.5, 1.7, rows))).round(),
        "lot": np.exp(9 + 0.3 * size + 0.8 * rng.standard_normal(rows)).round(),
        "north": (47.5 + 0.14 * place).round(4),
        "east": (-122.2 + 0.03 * size + 0.14 * rng.standard_normal(rows)).round(3),
    }
    signal = 0.3 * size + 0.1 * place
    factors = {"year": 116, "district": 70, "repaired": 35, "baths": 22, "grade": 10}
    factors |= {"beds": 8, "floors": 6, "view": 5, "condition": 5, "shore": 2}
    for name, levels in factors.items():
        score = 20 * place if name == "district" else size * rng.uniform(0, 2)
        codes = _labels(
            rng, score, levels, 0.2 ** (1 / levels) if levels > 30 else 0.05 ** (2 / levels)
        )
        if name == "repaired":
            codes *= rng.random(rows) < 0.06
        signal += rng.normal(0, 0.2 if name == "district" else 0.03, levels)[codes]
        columns[name] = [f"L{code}" for code in codes]
    price = np.exp(13 + signal + 0.17 * rng.standard_normal(rows)).round(-2)
    return pd.DataFrame({"price": price, **columns})
