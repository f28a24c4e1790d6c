"""Dask arrays that are already on a local cluster."""

import weakref

import numpy as np

import lineal
from benchmarks.harness import Race, case


@case("dask: 2M x 20 arrays on two workers")
def persisted_arrays():
    import dask.array as da
    from dask_ml.linear_model import LinearRegression
    from distributed import Client, LocalCluster, wait

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    client = Client(cluster)
    rng = da.random.default_rng(0)
    X = rng.standard_normal((2_000_000, 20), chunks=(250_000, 20))
    y = X @ np.arange(1.0, 21) + 4 + rng.standard_normal(2_000_000, chunks=250_000)
    X, y = client.persist([X, y])
    wait([X, y])

    def dask_ml():
        """It always has a penalty, which this C makes negligible."""
        fitted = LinearRegression(C=1e12).fit(X, y)
        return np.append(fitted.intercept_, fitted.coef_)

    def close():
        client.close()
        cluster.close()

    race = Race(lambda: lineal.fit(X, y).coef, {"dask-ml": dask_ml}, {"dask-ml": 5}, 1e-4)
    weakref.finalize(race, close)  # before the next case needs the cores
    return race
