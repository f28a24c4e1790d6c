"""Opens the data that a model is given, and maps a function over its rows."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from lineal.data import arrays
from lineal.data.array_source import ArraySource
from lineal.data.batch import ColumnType, Result
from lineal.design.array_design import TARGET, WEIGHTS
from lineal.design.design import Design
from lineal.design.needs import needs_of, needs_of_prediction, ordering_columns
from lineal.errors import LinealError, counted, listed, option, quoted, warn
from lineal.execution.dask import is_dask
from lineal.formula.parser import Node
from lineal.pairing import check_pairing
from lineal.prediction.new_rows import Encoder, NewRows
from lineal.prediction.records import as_columns, plain_record

if TYPE_CHECKING:
    from lineal.data.table import Table
    from lineal.design.shifts import ShiftedTable


@dataclass(frozen=True)
class Request:
    """What is wanted beside the predictors."""

    weighted: bool = False
    weights: Any = None  # a column's name or an array, instead of the model's own column
    keep: Sequence[str] = ()
    observed: bool = False  # the target, and the weights of a weighted model, must be there
    y: Any = None  # a column's name or an array, instead of the target's own column
    client: Any = None
    also: Sequence[str] = ()  # other columns of the design, to be read if the table has them
    # The columns that limits need, which are also read only if the table has them.
    spread: Mapping[str, ColumnType] = field(default_factory=dict)
    # `observed` implies these three. It also refuses the rows that a fit could not have used.
    labelled: bool = False  # the target must be there
    counted: bool = False  # the model's counts hold, if the table has them
    selected: bool = False  # and so does its condition

    def __post_init__(self) -> None:
        if self.weights is not None and not self.weighted:
            raise LinealError("This model was fitted without weights, so new rows take none.")

    @property
    def is_bare(self) -> bool:
        """Whether only the predictors are wanted."""
        more = self.weighted or self.keep or self.has_target or self.counted or self.selected
        return not (more or self.spread) and self.client is None

    @property
    def has_target(self) -> bool:
        return self.observed or self.labelled


def map_new_rows(
    design: Design, data: Any, function: Callable[[NewRows], Result], request: Request
) -> Iterator[Result]:
    """Yields the function's result for each batch of the data.

    Rows of an array come unchecked: a value that is not finite shows in the result.
    """
    with open_new_rows(design, data, function, request) as results:
        yield from results


@contextmanager
def open_new_rows(
    design: Design, data: Any, function: Callable[[NewRows], Result], request: Request
) -> Iterator[Iterator[Result]]:
    """`map_new_rows`, with the source held open after the last result, to name rows."""
    given = {"y": request.y, "weights": request.weights}
    beside = {
        role: column.compute(scheduler=request.client) if is_dask(column) else column
        for role, column in given.items()
        if column is not None and not isinstance(column, str)
    }
    request = replace(request, **beside) if beside else request
    if design.by_position and arrays.is_array(data):
        check_pairing(beside)
        yield _map_array(design, data, function, request)
        return
    lagged = design.time is not None and bool(needs_of_prediction(design).shifts)
    if request.is_bare and design.inputs and not lagged and (batch := plain_record(data, design)):
        yield iter([function(Encoder(_weighted_by(design, None))(batch))])
        return
    ordering = ordering_columns(design) if lagged else []
    data = as_columns(data, [*design.inputs, *ordering, *request.spread])
    _check_unnamed(design, data)
    check_pairing({"the data": data, **beside}, request.client)
    from lineal.data.dask.partitions import Partitions
    from lineal.data.opening import open_table
    from lineal.data.table import Table

    whole = design.with_instruments() if request.observed else design
    if (beside or (design.time and whole.shifts)) and is_dask(data):
        data = Partitions.of(data, {}).in_one_order(request.client, numbered=True)
    is_open = isinstance(data, Table)
    with nullcontext(data) if is_open else open_table(data, design.inputs, request.client) as table:
        _check_inputs(design, table)
        types, encode, shifts, renamed, whole = _plan(design, table, request)
        if beside or shifts:
            table = table.in_one_order([*types, *request.keep])
        source: Table | ShiftedTable = table
        if shifts:
            from lineal.design.shifts import with_shifts

            source = with_shifts(table, replace(whole, where=None), shifts, renamed)[0]
        results = source.map(types, lambda batch: function(encode(batch)), keep=request.keep)
        with closing(results):
            yield results
        for note in table.notes:
            warn(note)
        if blank := results.blank_rows:
            warn(f"Skipped {counted(blank, 'row')} of {table.name} with only separators.")


def _check_inputs(design: Design, table: "Table") -> None:
    """Refuses a table that lacks several of the model's columns. The reader names a single one."""
    if design.by_position and design.inputs and not any(map(table.has, design.inputs)):
        raise LinealError(
            f"This model was fitted on an array, and {table.name} has no column 'x1'. Pass an "
            "array, such as data.to_numpy(), or name the columns x1, x2 and so on."
        )
    if len(absent := [name for name in design.inputs if not table.has(name)]) > 1:
        raise LinealError(
            f"{table.readers[0].source.subject} has no column {listed(map(quoted, absent))}, "
            f"which the model needs. Its columns are {listed(map(quoted, table.header), 25)}."
            f"{table.readers[0].advice(absent)}"
        )


class _Plan(NamedTuple):
    """How a table is read for a request."""

    types: dict[str, ColumnType]  # of the columns to read
    encode: Encoder
    shifts: list[Node]  # the lags and differences to compute
    renamed: dict[str, str]  # a target's column, and the one that holds it here
    whole: Design  # with its instruments, if the rows must have them


def _plan(design: Design, table: "Table", request: Request) -> _Plan:
    types = {name: design.types[name] for name in design.inputs}
    weights = _weight_column(design, table, request)
    if weights is not None:
        types.setdefault(weights, design.types.get(weights, ColumnType("number")))
    elif request.observed and request.weighted:
        raise _no_weights()
    target = _target_columns(design, table, request) if request.has_target else {}
    for name in filter(table.has, request.also):
        types.setdefault(name, design.types[name])
    for name in target.values():
        types.setdefault(name, design.types.get(name, ColumnType("number")))
    renamed = {name: source for name, source in target.items() if name != source}
    counts, condition = _counts_and_condition(design, table, request)
    needed = [name for name in design.keys if table.has(name)] if request.observed else []
    more = [counts, *(condition.columns if condition else ()), *needed]
    whole, instruments = design, [variable for term in design.instruments for variable in term]
    columns = [name for variable in instruments for name in variable.columns]
    if request.observed and instruments and all(map(table.has, columns)):
        own, lags = needs_of(instruments, whole := design.with_instruments())
        more, needed = [*more, *columns], [*needed, *own, *(lag.text for lag in lags)]
    shifts = _shifts_in_use(whole, table, request.has_target, condition)
    more += ordering_columns(design) if shifts else ()
    for name in filter(None, more):
        types.setdefault(renamed.get(name, name), design.types[name])
    for name in filter(table.has, request.spread):
        types.setdefault(name, request.spread[name])
    encode = Encoder(_weighted_by(design, weights, counts), renamed, condition is not None, needed)
    return _Plan(types, encode, shifts, renamed, whole)


@contextmanager
def held_open(designs: Sequence[Design], data: Any, given: Mapping[str, Any]) -> Iterator[Any]:
    """Gives data that each design can read in turn, with its rows in one order.

    `given` holds, by role, further columns that will be read: each a name, an array or None.
    """
    from lineal.data.dask.partitions import Partitions
    from lineal.data.opening import open_table

    if arrays.is_array(data):
        yield data
        return
    inputs = list(dict.fromkeys(name for design in designs for name in design.inputs))
    names = [column for column in given.values() if isinstance(column, str)]
    beside = {n: each for n, each in given.items() if not isinstance(each, str | None)}
    used = dict.fromkeys([*names, *(name for design in designs for name in design.types)])
    data = as_columns(data, list(used))
    check_pairing({"the data": data, **beside})
    if is_dask(data):
        data = Partitions.of(data, {}).in_one_order(None, numbered=True)
    with open_table(data, inputs) as table:
        yield table.in_one_order(filter(table.has, used))


def _counts_and_condition(
    design: Design, table: "Table", request: Request
) -> tuple[str | None, Node | None]:
    """Returns the model's counts and condition, if asked for and the table has their columns."""
    counts = design.counts if request.observed or request.counted else None
    where = design.where if request.observed or request.selected else None
    judged = where is not None and all(map(table.has, where.columns))
    return counts if counts and table.has(counts) else None, where if judged else None


def _shifts_in_use(
    design: Design, table: "Table", labelled: bool, condition: Node | None
) -> list[Node]:
    """Returns the lags and differences to compute, and refuses a table that has no order."""
    if design.time is None:
        return []
    expressions = [*design.variables, *design.offsets]
    expressions += filter(None, [design.target if labelled else None, condition])
    nodes = {node for expression in expressions for node in expression.walk()}
    shifts = [shift for shift in design.shifts if shift in nodes]
    if shifts and (absent := [name for name in ordering_columns(design) if not table.has(name)]):
        raise LinealError(
            f"{table.readers[0].source.subject} has no column {listed(map(quoted, absent))}, by "
            f"which {shifts[-1].text} finds earlier rows. Pass a table that has it, with the "
            "earlier rows and those to predict."
        )
    return shifts


def _check_unnamed(design: Design, data: Any) -> None:
    """Refuses an array, whose columns are x1, x2 and so on, if those are not the model's."""
    if arrays.is_array(data):
        if not all(re.fullmatch("x[0-9]+", name) for name in design.inputs):
            raise LinealError(
                f"This model finds its columns by name ({listed(map(quoted, design.inputs))}), "
                "and an array has no names. Pass a data frame or a dict of columns."
            )
        if design.formula in ("y ~ .", "y ~ 0 + ."):
            _check_width(arrays.matrix(data).shape[1], len(design.inputs))
    elif is_dask(data) and not hasattr(data, "columns") and data.ndim == 2:
        _check_width(data.shape[1], len(design.inputs))


def _weight_column(design: Design, table: "Table", request: Request) -> str | None:
    if isinstance(request.weights, str):
        return request.weights
    if request.weights is not None:
        return table.attach("weights", arrays.vector(request.weights, "weights"))
    return (
        design.weights
        if request.weighted and design.weights and table.has(design.weights)
        else None
    )


def _no_weights() -> LinealError:
    return LinealError(
        "This model was fitted with weights, and the data comes without. Pass them as "
        f"{option('weights')}."
    )


def _need(request: Request) -> str:
    return "Residuals need the target" if request.observed else "A score needs the target"


def _target_columns(design: Design, table: "Table", request: Request) -> dict[str, str]:
    """For each column that the target is made of, the one that holds it here."""
    names, y = design.target.columns, request.y
    if y is None:
        if absent := [name for name in names if not table.has(name)]:
            rows = "the data that the model was fitted on" if request.observed else "labelled rows"
            raise LinealError(
                f"{_need(request)}, and {table.name} has no column {quoted(absent[0])}. "
                f"Use {rows}, or in Python pass the values as y."
            )
        return {name: name for name in names}
    if len(names) > 1:
        raise LinealError(
            f"y cannot stand for {design.target.text}, which has several columns. Leave y out."
        )
    return {names[0]: y if isinstance(y, str) else table.attach("y", arrays.vector(y, "y"))}


def _weighted_by(design: Design, weights: str | None, counts: str | None = None) -> Design:
    """Returns the design with these weights and counts. A copy is slow, so only if they matter."""
    if counts != design.counts and design.counts in (*design.inputs, weights):
        return replace(design, weights=weights, counts=counts)
    if weights == design.weights or not (weights or design.weights in design.inputs):
        return design
    return replace(design, weights=weights)


def _map_array(
    design: Design, data: Any, function: Callable[[NewRows], Result], request: Request
) -> Iterator[Result]:
    numbers = arrays.matrix(data)
    count, width = numbers.shape
    _check_width(width, design.dense_width)
    if request.keep or isinstance(request.weights, str):
        raise LinealError(
            "An array has no named columns for keep or weights to name. Pass a table."
        )
    beside = {}
    if request.has_target:
        if request.y is None or isinstance(request.y, str):
            raise LinealError(f"{_need(request)}. Pass it as an array, in y.")
        if request.observed and request.weighted and request.weights is None:
            raise _no_weights()
        beside[TARGET] = arrays.vector(request.y, "y", count)
    if request.weights is not None:
        beside[WEIGHTS] = arrays.vector(request.weights, "weights", count)
    encode = Encoder(_weighted_by(design, WEIGHTS if WEIGHTS in beside else None))
    return iter(
        ArraySource(numbers, beside).map(design.types, lambda batch: function(encode(batch)))
    )


def _check_width(width: int, fitted: int) -> None:
    if width != fitted:
        raise LinealError(
            f"X has {counted(width, 'column')}, and the model was fitted on {fitted:,}. "
            "Pass the same columns in the same order."
        )
