"""The model of the noise's size that `spread=` asks for."""

from dataclasses import dataclass
from functools import cached_property

from lineal.data.batch import ColumnType
from lineal.design.design import Design
from lineal.formula import functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats
from lineal.linalg.block import LinearMap

FITTED = ".fitted"  # in its formula, the main model's fit on the formula's scale
RESIDUAL = ".residual"  # its design's target


def _wraps(node: Node) -> bool:
    function = functions.FUNCTIONS[node.value] if node.kind == "call" else None
    return bool(function and (function.bounded or function.of_dates))


@dataclass(frozen=True)
class Spread:
    """Log sigma, up to a constant, as a linear function of some terms."""

    design: Design  # it imputes, and has no baselines
    coef: Floats
    shift: Floats
    ranges: Floats  # of the design's measured inputs
    bounds: tuple[float, float]  # the least and the greatest log sigma of a training row
    pooled: float  # the one log sigma that would suit all those rows together

    @property
    def formula(self) -> str:
        return "~" + self.design.formula.partition("~")[2]

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        """The types of the columns that it needs."""
        return {name: self.design.types[name] for name in self.design.inputs if name != FITTED}

    @cached_property
    def line(self) -> LinearMap:
        return LinearMap(self.design.columns, self.coef, self.shift)

    @cached_property
    def clipped(self) -> dict[str, list[float]]:
        """The ranges that columns are held to. One that also names levels or goes round is free."""
        design = self.design
        users = (v for v in design.variables if design.is_factor(v) or any(map(_wraps, v.walk())))
        free = {name for variable in users for name in variable.columns}
        ranges = zip(design.measured, self.ranges.T.tolist(), strict=True)
        return {name: ends for name, ends in ranges if name not in free}
