"""Long work reports how far it is; whoever started it decides whether to show that."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(activity: str, fraction: float | None) -> None:
    if listener := _listener.get():
        listener(activity, fraction)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Sends the progress of the work within it to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
