"""The estimates of absorbed effects, which a prediction adds to the fit of the terms."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, Union

from lineal.linalg.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

KeyValues: TypeAlias = Union[Floats, "pl.Series"]  # numbers, or text


@dataclass(frozen=True, eq=False)
class Effect:
    """One absorbed factor. Each array has an entry for each level."""

    levels: tuple[KeyValues, ...]  # for each column that it crosses
    estimates: Floats
    null: Floats


@dataclass(frozen=True, eq=False)
class Effects:
    """A row's fit is x·coef plus the estimates of its levels, with an aliased coefficient as 0.

    Those numbers are one solution of many. `null` is a random way to change them that moves no
    training row's fit. So a new row is identified if x·null plus its levels' `null` is 0.
    """

    each: tuple[Effect, ...]
    null: Floats  # for each term
    slack: float  # how far from 0 that sum may come by rounding alone
