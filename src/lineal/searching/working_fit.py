"""The pooled fit of the terms chosen so far, and what adding or removing one would gain."""

import math
from typing import NamedTuple

import numpy as np

from lineal.estimators.pooled import strengths
from lineal.estimators.pooled.strengths import USUAL_SMOOTHNESS, Prior, Sums
from lineal.linalg.arrays import Floats, Ints
from lineal.searching.candidates import Candidate
from lineal.searching.products import Products, TermColumns

_SIGNALS = np.logspace(-2, 11, 53)  # of a candidate's strongest direction, over the noise


class Score(NamedTuple):
    """What a term would gain, and the prior with which it does."""

    gain: float  # in log marginal likelihood, at the best size of the term's prior
    size: float
    smoothness: float


class Held(NamedTuple):
    """A term of the working fit, with its prior."""

    columns: TermColumns
    size: float
    smoothness: float


class WorkingFit:
    """Fits the chosen terms, and scores any term with the others' priors held fixed."""

    def __init__(self, products: Products, target: Floats) -> None:
        self.products, self.rows = products, products.rows
        centred = (target - products.weights @ target / self.rows) * products.root_weights
        self.unit = float(np.abs(centred).max()) or 1.0
        self._target = centred / self.unit
        self.terms: dict[Candidate, Held] = {}
        self._crosses: dict[Candidate, Floats] = {}
        self.refit(0)

    @property
    def width(self) -> int:
        return len(self._found.coef)

    @property
    def evidence(self) -> float:
        return self._found.evidence

    @property
    def is_exact(self) -> bool:
        return self._found.squares <= 1e-9 * self._sums.squares or not self._sums.squares

    @property
    def residuals(self) -> Floats:
        """In the target's units, and without weights."""
        return self._residuals * self.unit / self.products.root_weights

    @property
    def inflation(self) -> float:
        """From the residuals' size to that of new errors, by generalised cross-validation."""
        return self.rows / max(self.rows - 1 - float(self._found.freedom.sum()), 0.5)

    def put(self, term: Candidate, score: Score) -> None:
        """Adds a term. Like taking one from `terms`, it has to be followed by `refit`."""
        self.terms[term] = Held(self.products.columns(term), score.size, score.smoothness)

    def refit(self, steps: int) -> None:
        """Solves for the terms, after up to so many steps of learning their priors."""
        held = list(self.terms.values())
        ends = np.cumsum([0, *(term.width for term in self.terms)]).tolist()
        self._places = {term: slice(*ends[i : i + 2]) for i, term in enumerate(self.terms)}
        gram, cross, rough = np.empty((ends[-1],) * 2), np.empty(ends[-1]), np.empty(ends[-1])
        owners = np.zeros(ends[-1], np.intp)
        for number, (a, place) in enumerate(self._places.items()):
            columns = held[number].columns
            cross[place], rough[place] = self._cross(a), columns.roughness
            owners[place] = number + 1 if a.width > 1 else 0
            for b in list(self.terms)[number:]:
                gram[place, self._places[b]] = block = self.products.between(a, columns, b)
                gram[self._places[b], place] = block.T
        self._sums = Sums(gram, cross, float(self._target @ self._target), self.rows - 1)
        singles = [math.exp(each.size) for term, each in self.terms.items() if term.width == 1]
        shared = math.log(sum(singles) / len(singles)) if singles else 0.0
        sizes = np.array([shared, *(each.size for each in held)])
        smoothness = np.array([USUAL_SMOOTHNESS, *(each.smoothness for each in held)])
        prior = strengths.bounded(self._sums, Prior(owners, rough, sizes, smoothness))
        self._found = found = strengths.learned(self._sums, prior, steps, enough=0.5)
        for term, place in self._places.items():
            owner = owners[place.start]
            size, smooth = float(found.prior.size[owner]), float(found.prior.smoothness[owner])
            self.terms[term] = Held(self.terms[term].columns, size, smooth)
        self._deviations, self._covariance = found.prior.deviations, found.root @ found.root.T
        self._residuals = self._target - self._fitted(found.coef)
        self._removals: dict[Candidate, tuple[Floats, float, float]] = {}

    def _cross(self, term: Candidate) -> Floats:
        if term not in self._crosses:
            columns = self.products.columns(term)
            self._crosses[term] = self.products.transposed_times(columns, self._target)
        return self._crosses[term]

    def _fitted(self, coef: Floats, *more: tuple[TermColumns, Floats]) -> Floats:
        coef = (coef.T * self._deviations).T
        pairs = [(self.terms[term].columns, coef[place]) for term, place in self._places.items()]
        return self.products.times([*pairs, *more])

    def _removal(self, term: Candidate) -> tuple[Floats, float, float]:
        """Returns a term's precision given the others, the squares without it, and its worth."""
        if term not in self._removals:
            place = self._places[term]
            precision = np.asarray(np.linalg.inv(self._covariance[place, place]), np.float64)
            coef = self._found.coef[place]
            squares = self._found.squares + float(coef @ precision @ coef)
            if term.width == 1:  # at its own best size, like a candidate
                worth = self._best(precision[0] - 1, precision @ coef, squares)[0]
            else:
                worth = (self.rows - 1) / 2 * math.log(squares / self._found.squares)
                worth -= float(np.linalg.slogdet(precision)[1]) / 2
            self._removals[term] = precision, squares, worth
        return self._removals[term]

    def worth(self, term: Candidate) -> float:
        """Returns the evidence that would be lost with one of the model's terms."""
        return self._removal(term)[2]

    def usage(self, term: Candidate) -> float:
        """Returns the share of a term's columns that the data decides, and not the prior."""
        return float(self._found.freedom[self._places[term]].mean())

    def prepare(self, terms: list[Candidate]) -> None:
        """Makes it quicker to score these terms."""
        self.products.prepare({term: held.columns for term, held in self.terms.items()}, terms)

    def _beyond(self, term: Candidate) -> tuple[Floats, Floats, Floats]:
        """Returns a term's regression on the model, and the products of what that leaves."""
        blocks = [self.products.between(a, held.columns, term) for a, held in self.terms.items()]
        shared = np.vstack([np.empty((0, term.width)), *blocks]) * self._deviations[:, None]
        regression = self._covariance @ shared
        own = self.products.between(term, self.products.columns(term), term)
        return (
            regression,
            own - shared.T @ regression,
            self._cross(term) - self._found.coef @ shared,
        )

    def score(self, term: Candidate, instead: Candidate | None = None) -> Score:
        """Returns what a term would gain, as an addition or in place of another."""
        regression, gram, cross = self._beyond(term)
        squares, lost, smoothness = self._found.squares, 0.0, USUAL_SMOOTHNESS
        if instead:
            precision, squares, lost = self._removal(instead)
            place, smoothness = self._places[instead], self.terms[instead].smoothness
            freed = regression[place].T @ precision
            gram, cross = gram + freed @ regression[place], cross + freed @ self._found.coef[place]
        columns = self.products.columns(term)
        shape = np.exp(-smoothness * columns.roughness / 2)
        values, vectors = np.linalg.eigh(gram * shape * shape[:, None])
        whole = float(self.products.between(term, columns, term).diagonal() @ shape**2)
        real = values > 1e-11 * max(whole, 1.0)
        gain, size = self._best(values[real], ((cross * shape) @ vectors)[real], squares)
        return Score(gain - lost, size, smoothness)

    def _best(self, values: Floats, cross: Floats, squares: float) -> tuple[float, float]:
        """Returns the most evidence that some orthogonal columns add, and the size for it."""
        if not len(values) or values.max() <= 0:
            return 0.0, 0.0
        sizes = _SIGNALS / values.max()
        growth = 1 + sizes[:, None] * values
        left = (1 - sizes * (cross**2 / growth).sum(axis=1) / squares).clip(1e-12)
        gains = -(self.rows - 1) / 2 * np.log(left) - np.log(growth).sum(axis=1) / 2
        return float(gains.max()), math.log(sizes[gains.argmax()])

    def held_out_gains(self, term: Candidate, score: Score, folds: Ints) -> Floats:
        """Returns the fall in each row's squared error, if the term is learned from other folds.

        The other folds' products are taken as those of all the rows, which shrinks a little more.
        """
        regression, gram, _ = self._beyond(term)
        columns = self.products.columns(term)
        shape = np.exp((score.size - score.smoothness * columns.roughness) / 2)[:, None]
        others = self._residuals[:, None] * (folds[:, None] != np.arange(folds.max() + 1))
        cross = self.products.transposed_times(columns, others)
        share = 1 - 1 / others.shape[1]
        for held, place in self._places.items():
            own = self.products.transposed_times(self.terms[held].columns, others)
            # Over all the rows, these products only balance the prior's pull.
            own = own * self._deviations[place, None] - share * self._found.coef[place, None]
            cross -= regression[place].T @ own
        coef = np.linalg.solve(strengths.precision(gram, shape[:, 0]), cross * shape) * shape
        change = self._fitted(-regression @ coef, (columns, coef))[np.arange(self.rows), folds]
        return np.asarray(change * (2 * self._residuals - change))
