"""A formula bound to column types: which numbers a row becomes, and what each term is called."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from lineal.data.batch import Batch, Labels, labels_of_numbers, number_label
from lineal.design.levels import MISSING_LEVEL, UNSEEN, find_level, in_order, recode
from lineal.design.variables import Variables
from lineal.errors import LinealError, listed, quoted, suggestion
from lineal.formula import evaluation, functions
from lineal.formula.parser import Node
from lineal.formula.terms import Term, baseline_dropped
from lineal.linalg.arrays import EPSILON, Floats, Ints, Mask, as_matrix
from lineal.linalg.block import NO_TERM, ONES, Block, Columns, Group
from lineal.linalg.float32 import as_written

STACKED = "\0targets"  # under this name, a batch of an array may hold a matrix of targets
_NO_TARGET = np.empty(0)
_Product = tuple[tuple[Node, int], ...]  # number variables, each with one of its columns


class Encoded(NamedTuple):
    block: Block  # without codes, which depend on the levels that are known
    batch: Batch  # with any missing values imputed
    labels: list[Labels]  # for each factor
    undefined: list[tuple[Node, Mask]]  # the rows in which a computed variable is not finite


@dataclass(frozen=True)
class Design(Variables):
    by_position: ClassVar[bool] = False  # whether its inputs are the columns of an array

    levels: Sequence[Sequence[str]] = ()  # for each factor, baseline first
    all_levels: bool = False  # no baselines, so that a penalty treats all levels alike
    # These two are set if missing values are imputed.
    fills: Mapping[str, float] | None = None  # for each column that is not labels
    shares: Sequence[Sequence[float]] = ()  # of the training weight, for each factor's levels
    loose_baselines: bool = False  # dropped by R's rule, as older saved files have them
    # The table's own name for each column that the formula spells in another way.
    headers: Mapping[str, str] = field(default_factory=dict, kw_only=True, compare=False)

    def header(self, column: str) -> str:
        return self.headers.get(column, column)

    @property
    def exported_inputs(self) -> list[str]:
        """The columns that a prediction needs, as the training table named them."""
        return list(dict.fromkeys(map(self.header, self.inputs)))

    @cached_property
    def _offset_columns(self) -> set[str]:
        return {name for offset in self.offsets for name in offset.columns}

    def imputes_new(self, column: str) -> bool:
        """Whether a gap in this input is filled in a row to predict."""
        needed = column in self._offset_columns or column in self.absorbed_columns
        return self.fills is not None and not needed

    def imputes(self, column: str) -> bool:
        """Whether a gap in this column is filled in a row to fit."""
        needed = (*self.target.columns, *self._offset_columns, self.weights, self.counts)
        return self.fills is not None and column not in (*needed, *self.keys)

    @property
    def has_constant(self) -> bool:
        """Whether an intercept or absorbed effects fit the mean, so categories have baselines."""
        return self.intercept or bool(self.absorbed)

    @cached_property
    def level_numbers(self) -> list[dict[str, int]]:
        return [self._numbered(levels) for levels in self.levels]

    def _numbered(self, levels: Sequence[str]) -> dict[str, int]:
        return {level: i for i, level in enumerate(map(self.fold, levels))}

    def _split(self, term: Term) -> tuple[tuple[int, ...], list[_Product]]:
        """A term's factors, and the products of its numbers with the first varying fastest."""
        numbers = [variable for variable in term if not self.is_factor(variable)]
        choices = [[(v, i) for i in range(functions.width(v))] for v in reversed(numbers)]
        factors = sorted(self._factor_index[v] for v in term if self.is_factor(v))
        return tuple(factors), [product[::-1] for product in itertools.product(*choices)]

    @cached_property
    def _factor_index(self) -> dict[Node, int]:
        return {factor: index for index, factor in enumerate(self.factors)}

    @cached_property
    def _layout(self) -> tuple[list[_Product], dict[_Product, int], tuple[Group, ...]]:
        dense: list[_Product] = []
        slopes: dict[_Product, int] = {}
        groups: dict[tuple[int, ...], list[int]] = {}
        for factors, products in map(self._split, self.terms):
            if not factors:
                dense += products
                continue
            values = [slopes.setdefault(p, len(slopes)) if p else ONES for p in products]
            groups.setdefault(factors, []).extend(values)
        return dense, slopes, tuple(Group(key, tuple(values)) for key, values in groups.items())

    @property
    def groups(self) -> tuple[Group, ...]:
        return self._layout[2]

    @property
    def slope_count(self) -> int:
        return len(self._layout[1])

    @property
    def dense_width(self) -> int:
        return len(self._layout[0])

    @property
    def rounding(self) -> Floats | float:
        """The precision of each dense column and the target; float64's, if it is computed."""
        products = [*self._layout[0], ((self.target, 0),)]
        plain = [
            p[0][0].value if len(p) == 1 and p[0][0].kind == "name" else None for p in products
        ]
        return np.array([EPSILON if name is None else self.types[name].rounding for name in plain])

    def most_columns(self, term: Term, sizes: Sequence[int]) -> int:
        """Returns a term's width with no baseline dropped, given each factor's number of levels."""
        count = 1
        for v in term:
            count *= sizes[self._factor_index[v]] if self.is_factor(v) else functions.width(v)
        return count

    def check_size(self, sizes: Sequence[int], most_terms: int) -> None:
        counts = {term: self.most_columns(term, sizes) for term in self.terms}
        if sum(counts.values()) > most_terms:
            largest = max(counts, key=counts.__getitem__)
            source = f", {counts[largest]:,} of them from {':'.join(map(title, largest))}"
            remedy = "Leave that out, or group its levels"
            if len(largest) == 1 and self.is_factor(largest[0]):
                if (column := functions.bare(largest[0])).kind == "name":
                    remedy = f"Absorb it, as in y ~ x | {column.text}, or group its levels"
            elif counts[largest] == 1:
                source, remedy = "", "Use fewer columns"
            raise LinealError(
                f"The model has at least {sum(counts.values()):,} terms{source}, and memory allows "
                f"{most_terms:,}. {remedy}. SGD allows far more terms than the closed form."
            )

    def in_order(self, factor: int, levels: Sequence[str]) -> list[str]:
        """Returns some levels of a factor, baseline first."""
        variable = self.factors[factor]
        reference = functions.reference_level(variable)
        return in_order(levels, self.type_of(variable), reference, self.merge_case)

    def check_references(self) -> None:
        """Raises if a ref= names none of its factor's levels."""
        for factor, levels in zip(self.factors, self.levels, strict=True):
            reference = functions.reference_level(factor)
            if reference is not None and find_level(reference, levels, self.merge_case) is None:
                raise LinealError(
                    f"{title(factor)} has no level {quoted(reference)} in the rows used."
                    f"{suggestion(reference, levels)} Its levels are {listed(map(quoted, levels))}."
                )

    def matchable(self, labels: Labels) -> Labels:
        if not self.merge_case:
            return labels
        return Labels(labels.codes, [value.casefold() for value in labels.values])

    def codes(self, labels: Labels, levels: Sequence[str]) -> Ints:
        """Returns each row's place among some levels."""
        return recode(self.matchable(labels), self._numbered(levels))

    def known_codes(self, factor: int, labels: Labels) -> Ints:
        """Returns each row's place among the design's own levels, or else `UNSEEN`."""
        return recode(self.matchable(labels), self._known_levels[factor], UNSEEN)

    @cached_property
    def _known_levels(self) -> list[dict[str, int]]:
        """Each level's number. One that was saved with float32's digits is also found without."""
        known = []
        for factor, numbers in zip(self.factors, self.level_numbers, strict=False):
            is_numeric = self.type_of(factor).kind == "number"
            levels = [level for level in numbers if is_numeric and "." in level]
            written = as_written(np.array(levels, float)).tolist()
            pairs = zip(map(number_label, written), levels, strict=True)
            known.append({new: numbers[old] for new, old in pairs} | numbers)
        return known

    @cached_property
    def _target_reads(self) -> list[str]:
        return list(functions.reads(self.target))

    @cached_property
    def _numeric(self) -> list[Node]:
        """The variables that are evaluated, and not read as labels."""
        labels = {Node("name", name) for name, kind in self.types.items() if kind.kind == "label"}
        return [v for v in self.variables if functions.bare(v) not in labels]

    def encode(self, batch: Batch) -> Encoded:
        """Turns a batch into numbers, with the target and the weights if it holds them."""
        given, numbers = batch.numbers, batch.matrix
        target, targets = given.get(STACKED, _NO_TARGET), {}
        if self.stacked:
            targets = {part: self.evaluate(part, batch) for part in self.target.parts}
            target = _stack([((part, 0),) for part in self.target.parts], targets, batch.rows)
        elif STACKED not in given and all(
            name in given or name in batch.labels for name in self._target_reads
        ):
            targets[self.target] = target = self.evaluate(self.target, batch)
        weights = given.get(self.weights) if self.weights else None
        if (counts := given.get(self.counts) if self.counts else None) is not None:
            weights = counts if weights is None else weights * counts
        if numbers is not None:
            block = Block(numbers, target, weights, index=batch.index, where=batch.where)
            return Encoded(block, batch, [], [])
        batch = self._imputed(batch)
        scope = self.scope(batch)
        values = {v: evaluation.evaluate(v, scope) for v in (*self._numeric, *self.offsets)}
        dense, slopes, groups = self._layout
        block = Block(_stack(dense, values, batch.rows), target, weights, groups)
        block.slopes = _stack(list(slopes), values, batch.rows)
        block.index, block.where, block.counts = batch.index, batch.where, counts
        if self.offsets:
            with np.errstate(all="ignore"):
                block.offset = np.sum([values[offset] for offset in self.offsets], axis=0)
            block.offset = block.offset[:, None] if self.stacked else block.offset
        computed = ((v, x) for v, x in (*values.items(), *targets.items()) if v.kind != "name")
        undefined = [(v, rows) for v, x in computed if (rows := _not_finite(x)) is not None]
        # As with an unseen level, nothing says whether such a label is the one that was meant.
        for name, rows, _ in self.case_twins(batch) if self.one_case else ():
            undefined += [(v, rows) for v in (*values, self.target) if name in v.columns]
        labels = [self._labels(factor, batch, values) for factor in self.factors]
        return Encoded(block, self._with_lagged_ranges(batch), labels, undefined)

    def _with_lagged_ranges(self, batch: Batch) -> Batch:
        """Sets the ranges of the columns that are only lagged, where a usable row may have gaps."""
        if not self.shifts:
            return batch
        extremes = dict(batch.extremes)
        for name in filter(batch.numbers.__contains__, self.lagged_columns):
            known = batch.numbers[name][np.isfinite(batch.numbers[name])]
            extremes[name] = known.min(initial=np.inf), known.max(initial=-np.inf)
        return replace(batch, extremes=extremes)

    def _imputed(self, batch: Batch) -> Batch:
        if self.fills is None or not batch.gappy:
            return batch
        numbers = dict(batch.numbers)
        for name in batch.gappy.intersection(self.fills) - self._offset_columns:
            numbers[functions.gap_key(name)] = (gaps := np.isnan(numbers[name])).astype(np.float64)
            numbers[name] = np.where(gaps, self.fills[name], numbers[name])
        for name in batch.gappy.intersection(self.compared) - self._offset_columns:
            numbers[functions.gap_key(name)] = batch.missing(name).astype(np.float64)
        return replace(batch, numbers=numbers)

    def _labels(self, factor: Node, batch: Batch, values: Mapping[Node, Floats]) -> Labels:
        found = self._given_labels(factor, batch, values)
        if self.fills is None or batch.gappy.isdisjoint(factor.columns):
            return found
        gaps = found.codes < 0 if factor not in values else np.zeros(batch.rows, bool)
        for name in functions.reads(factor):
            gaps |= batch.numbers.get(functions.gap_key(name), 0) > 0
        codes = np.where(gaps, np.int32(len(found.values)), found.codes)
        return Labels(codes, [*found.values, MISSING_LEVEL])

    def _given_labels(self, factor: Node, batch: Batch, values: Mapping[Node, Floats]) -> Labels:
        if factor not in values:
            return batch.labels[factor.columns[0]]
        return labels_of_numbers(values[factor], self.type_of(factor).kind)

    @cached_property
    def _dropped(self) -> list[set[Node]]:
        if self.all_levels:
            return [set() for _ in self.terms]
        return baseline_dropped(self.terms, self.has_constant, self.is_factor, self.loose_baselines)

    def column_parts(self) -> list[tuple[tuple[Node, str | int], ...]]:
        """Returns the variables of each column but the intercept, each with a level or a place."""

        def choices(variable: Node) -> Sequence[str | int]:
            if self.is_factor(variable):
                return self.levels[self._factor_index[variable]]
            return range(functions.width(variable))

        columns: list[tuple[tuple[Node, str | int], ...]] = []
        for term, dropped in zip(self.terms, self._dropped, strict=True):
            parts = [[(v, which) for which in choices(v)[v in dropped :]] for v in reversed(term)]
            columns += itertools.product(*parts)
        return columns

    @cached_property
    def _named_columns(self) -> tuple[list[str], Columns, list[range]]:
        groups = self._layout[2]
        positions = {
            group.factors: np.full(
                (*(len(self.levels[f]) for f in group.factors), len(group.values)), NO_TERM
            )
            for group in groups
        }
        filled = dict.fromkeys(positions, 0)
        names, dense, spans = ["Intercept"] if self.intercept else [], list[int](), []
        for term, without_baseline in zip(self.terms, self._dropped, strict=True):
            parts = [self._column_names(v)[v in without_baseline :] for v in term]
            start = len(names)
            names += [
                ":".join(combination[::-1]) for combination in itertools.product(*parts[::-1])
            ]
            spans.append(range(start, len(names)))
            factors, products = self._split(term)
            if not factors:
                dense += spans[-1]
                continue
            # An axis for each variable; then factors first, and the numbers folded into one.
            grid = np.arange(start, len(names)).reshape([len(part) for part in parts], order="F")
            axes = [term.index(self.factors[factor]) for factor in factors]
            grid = np.moveaxis(grid, axes, range(len(axes)))
            grid = grid.reshape((*grid.shape[: len(axes)], len(products)), order="F")
            kept = [slice(int(self.factors[f] in without_baseline), None) for f in factors]
            positions[factors][(*kept, slice(filled[factors], filled[factors] + len(products)))] = (
                grid
            )
            filled[factors] += len(products)
        columns = Columns(
            len(names), self.intercept, np.array(dense, np.intp), groups, tuple(positions.values())
        )
        return names, replace(columns, shares=tuple(map(np.array, self.shares))), spans

    @property
    def names(self) -> list[str]:
        return self._named_columns[0]

    @property
    def columns(self) -> Columns:
        return self._named_columns[1]

    @property
    def spans(self) -> dict[str, range]:
        """Each whole term's name, and where its columns stand."""
        titles = (":".join(map(title, term)) for term in self.terms)
        return dict(zip(titles, self._named_columns[2], strict=True))

    def _column_names(self, variable: Node) -> list[str]:
        if self.is_factor(variable):
            stem = title(variable)
            return [f"{stem}[{level}]" for level in self.levels[self._factor_index[variable]]]
        if functions.has_many_columns(variable):
            return [f"{variable.text}[{i + 1}]" for i in range(functions.width(variable))]
        return [title(variable)]


def title(variable: Node) -> str:
    """Returns a variable's name. A column's has backticks only if it could be another term's."""
    if functions.is_factor_call(variable):
        return f"{variable.value}({variable.parts[0].text})"
    if variable.kind != "name" or not set(variable.value).isdisjoint("()[]:"):
        return variable.text
    return "`Intercept`" if variable.value == "Intercept" else variable.value


@np.errstate(all="ignore")  # an overflow shows in the sums
def _stack(products: Sequence[_Product], values: Mapping[Node, Floats], rows: int) -> Floats:
    if all(len(product) == 1 and values[product[0][0]].ndim == 1 for product in products):
        view = as_matrix([values[variable] for ((variable, _),) in products])
        if view is not None:
            return view
    stacked = np.empty((len(products), rows))
    for out, product in zip(stacked, products, strict=True):
        first, *others = (values[v] if values[v].ndim == 1 else values[v][:, i] for v, i in product)
        out[:] = first
        for other in others:
            out *= other
    return stacked.T


@np.errstate(all="ignore")
def _not_finite(values: Floats) -> Mask | None:
    if math.isfinite(values.sum()):
        return None
    rows = np.asarray(~np.isfinite(values).reshape(len(values), -1).all(axis=1))
    return rows if rows.any() else None
