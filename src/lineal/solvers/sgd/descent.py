"""Chooses the engine and the kind of run."""

from contextlib import ExitStack

import numpy as np

from lineal.blocks import Rows
from lineal.execution.threads import single_threaded_blas
from lineal.solvers.noise import Noise
from lineal.solvers.penalised.settings import ElasticNet
from lineal.solvers.sgd.gaussian_descent import GaussianRun
from lineal.solvers.sgd.penalised_descent import PenalisedRun
from lineal.solvers.sgd.problem import SMALL_CELLS, Engine, Problem, native_steps
from lineal.solvers.sgd.robust_descent import RobustRun
from lineal.solvers.sgd.run import Run
from lineal.solvers.sgd.settings import SGD
from lineal.solvers.solution import Solution


def descend(
    rows: Rows, settings: SGD, noise: Noise, penalty: ElasticNet | None, device: str | None = None
) -> Solution:
    engine: Engine = native_steps
    if settings.engine == "torch":
        from lineal.solvers.sgd.torch_engine import TorchSteps

        engine = TorchSteps(device)
    with ExitStack() as cleanup, np.errstate(all="ignore"):
        if rows.cells_in_memory >= SMALL_CELLS:  # idle BLAS threads spin, and take cores
            cleanup.enter_context(single_threaded_blas())
        given = Problem(rows, settings.standardize, cleanup, bool(penalty)), settings, engine
        run: Run
        if penalty:
            run = PenalisedRun(*given, penalty)
        else:
            run = GaussianRun(*given) if noise == "gaussian" else RobustRun(*given, noise)
        point, unsettled = run.plain() if settings.is_plain else run.automatic()
    return run.solution(point, unsettled)
