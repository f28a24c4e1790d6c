"""The search beside boosted trees and explainable boosting, on every fifth row of CSV files.

    python -m benchmarks.search houses.price.csv wine.csv:quality [--no-ebm]

A file's target follows a colon, or else is the part of its name before ".csv". Explainable boosting
needs `pip install interpret-core`, and takes minutes on 20,000 rows.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import lineal

MOST_TREE_LEVELS = 255


def read(argument):
    path, _, target = argument.partition(":")
    target = target or Path(path).suffixes[-2][1:]
    table = pd.read_csv(path, sep=None, engine="python")
    return Path(path).name, table.dropna(subset=target), target


def for_trees(column):
    """Dates as numbers, and other text as categories, or as their codes if there are too many."""
    if column.dtype.kind in "fib":
        return column
    dates = pd.to_datetime(column, format="ISO8601", errors="coerce")
    if dates.notna().all():
        return (dates - dates.min()).dt.total_seconds()
    labels = column.astype("category")
    return labels if column.nunique() <= MOST_TREE_LEVELS else labels.cat.codes


def timed(fit, *arguments):
    start = time.perf_counter()
    return fit(*arguments), time.perf_counter() - start


def compare(argument, with_ebm):
    name, table, target = read(argument)
    test, y = np.arange(len(table)) % 5 == 0, table[target].to_numpy()
    X = table.drop(columns=target).apply(for_trees)

    def rmse(predictions):
        return float(np.sqrt(np.mean((predictions - y[test]) ** 2)))

    trees = HistGradientBoostingRegressor(random_state=0).fit(X[~test], y[~test])
    model, seconds = timed(lineal.search, table[~test], target)
    ours, theirs = rmse(model.predict(table[test])), rmse(trees.predict(X[test]))
    line = f"{name:<28}{len(table):>8,}{ours:>11.5g}{theirs:>11.5g}"
    line += f"{ours / theirs:>7.2f}{seconds:>9.1f}"
    if with_ebm:
        from interpret.glassbox import ExplainableBoostingRegressor

        ebm, taken = timed(ExplainableBoostingRegressor(random_state=0).fit, X[~test], y[~test])
        line += f"{rmse(ebm.predict(X[test])):>11.5g}{taken:>9.1f}{taken / seconds:>9.1f}"
    print(line, flush=True)
    return ours / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", metavar="FILE[:TARGET]")
    parser.add_argument("--no-ebm", action="store_true", help="leave out explainable boosting")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lineal.LinealWarning)
    heading = f"{'Table':<28}{'Rows':>8}{'RMSE':>11}{'Trees':>11}{'Ratio':>7}{'Seconds':>9}"
    print(heading if arguments.no_ebm else f"{heading}{'EBM':>11}{'Seconds':>9}{'Speed-up':>9}")
    ratios = [compare(each, not arguments.no_ebm) for each in arguments.files]
    print(f"Ratio: geometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
