"""The same ordered map on Dask, where results can merge as a tree on the workers."""

import functools
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from lineal.errors import LinealError, import_extra, printable
from lineal.execution import progress

Result = TypeVar("Result")

_BRANCHES = 8
_TASKS_FOR_A_THREAD = 4


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


@dataclass(frozen=True)
class Item:
    """A part of the data, made from delayed inputs inside the task that uses it.

    In a task of its own it would look small to Dask, which would move its rows between workers.
    """

    make: Callable[..., Any]
    inputs: Sequence[Any] = ()

    def then(self, step: Callable[[Any], Any]) -> "Item":
        make = self.make
        return Item(lambda *inputs: step(make(*inputs)), self.inputs)


class _Refusal:
    """Travels as a result, so that the first bad row is reported, and no worker logs a failure."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _run(function: bytes, make: bytes, *inputs: Any) -> Any:
    try:
        return pickle.loads(function)(pickle.loads(make)(*inputs))
    except (LinealError, ArithmeticError) as error:
        return _Refusal(error)
    except (FileNotFoundError, PermissionError) as error:
        return _Refusal(
            LinealError(
                f"A worker cannot read {printable(str(error.filename))}: {error.strerror}. Keep "
                "the file in a folder that has the same path on every machine."
            )
        )


def _merge(combine: bytes, *results: Any) -> Any:
    refusals = [result for result in results if isinstance(result, _Refusal)]
    return refusals[0] if refusals else functools.reduce(pickle.loads(combine), results)


def _packed(function: Callable[..., Any]) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(function))


class Cluster:
    """Runs tasks on a Dask client. Without a client, Dask's default scheduler does the work."""

    def __init__(self, client: Any = None) -> None:
        self.dask = import_extra("dask", "dask")
        if client is not None and not hasattr(client, "nthreads"):
            raise LinealError(
                f"client is a {type(client).__name__}; pass a dask.distributed.Client."
            )
        self._client = client

    @property
    def threads(self) -> int:
        return max(1, sum(self._client.nthreads().values())) if self._client else 4

    def _shared(self, function: Callable[..., Any]) -> Any:
        """Packs a function into the graph, which is sent once and survives the loss of a worker."""
        return self.dask.delayed(_packed(function), traverse=False)

    def _compute(self, tasks: Sequence[Any]) -> Iterator[Any]:
        for result in self.dask.compute(*tasks, scheduler=self._client):
            if isinstance(result, _Refusal):
                raise result.error
            yield result

    def map(
        self,
        function: Callable[[Any], Result],
        items: Sequence[Item],
        combine: Callable[[Result, Result], Result] | None = None,
        ahead: bool = True,
    ) -> Iterator[Result]:
        """Yields the function's result for each item, in order.

        With `combine`, neighbours merge until one result is left.
        """
        shared, delayed = self._shared(function), self.dask.delayed
        tasks = [delayed(_run)(shared, _packed(item.make), *item.inputs) for item in items]
        if combine:
            merging = self._shared(combine)
            while len(tasks) > 1:
                runs = (tasks[at : at + _BRANCHES] for at in range(0, len(tasks), _BRANCHES))
                tasks = [delayed(_merge)(merging, *run) for run in runs]
        step = _TASKS_FOR_A_THREAD * self.threads if ahead else 1
        for start in range(0, len(tasks), step):
            progress.report("Working on the cluster", start / len(tasks) if tasks[1:] else None)
            yield from self._compute(tasks[start : start + step])
