"""Keeps the rows of a query in one order, for passes that must agree on it."""

from collections.abc import Iterable

from lineal.data.queries import Query
from lineal.data.table import Table


def hold_order(table: Table, names: Iterable[str]) -> None:
    """Of the columns that will be read, with any attached arrays. Other stores keep their own."""
    if isinstance(store := table.readers[0].store, Query):
        positions = set(map(table.position, names))
        store.hold([i for i in positions if i is not None], paired=None in positions)
