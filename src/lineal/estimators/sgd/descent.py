"""Chooses the engine and the kind of run."""

from contextlib import ExitStack

import numpy as np

from lineal.design.dataset import Dataset
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.robust.noise import Noise
from lineal.estimators.sgd.gaussian_descent import GaussianRun
from lineal.estimators.sgd.outcome import Outcome
from lineal.estimators.sgd.penalised_descent import PenalisedRun
from lineal.estimators.sgd.problem import SMALL_CELLS, Engine, Problem, native_steps
from lineal.estimators.sgd.robust_descent import RobustRun
from lineal.estimators.sgd.run import Run
from lineal.estimators.sgd.settings import SGD
from lineal.execution.threads import single_threaded_blas


def descend(dataset: Dataset, settings: SGD, noise: Noise, penalty: ElasticNet | None) -> Outcome:
    """Runs SGD on the dataset, and returns how it ended."""
    engine: Engine = native_steps
    if settings.engine == "torch":
        from lineal.estimators.sgd.torch_engine import TorchSteps

        engine = TorchSteps(dataset.device)
    with ExitStack() as cleanup, np.errstate(all="ignore"):
        if dataset.cells_in_memory >= SMALL_CELLS:  # idle BLAS threads spin, and take cores
            cleanup.enter_context(single_threaded_blas())
        given = Problem(dataset, settings.standardize, cleanup, bool(penalty)), settings, engine
        run: Run
        if penalty:
            run = PenalisedRun(*given, penalty)
        else:
            run = GaussianRun(*given) if noise == "gaussian" else RobustRun(*given, noise)
        point, shortfall = run.plain() if settings.is_plain else run.automatic()
    return run.outcome(point, shortfall)
