"""Adds the terms that pay for themselves, in rounds, and removes those that no longer do."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.searching.candidates import Candidate, Screen, line
from lineal.searching.choice import Sample, Step
from lineal.searching.products import Products
from lineal.searching.variables import Category, Number, Variable, Variables
from lineal.searching.working_fit import Score, WorkingFit

MOST_COLUMNS = 1500
_MOST_TERMS, _MOST_PAIRS = 200, 24
_MOST_DENSE_CELLS = 40_000_000
_PAIRS_A_ROUND, _PAIR_CELLS = (12, 60), 10_000_000  # more where the design matrix is small
_FOLDS, _TIME_BLOCKS = 10, 20
# A term's penalty, in log marginal likelihood. n · g of that is a share g of the RMSE.
_SINGLE_PENALTY, _DERIVED_PENALTY, _CHANGE_PENALTY = 1.0, 1.0, 1.0
_LEAST_PAIR_PENALTY, _NO_MARGIN_PENALTY = 2.5, 2.5
_LEAST_SINGLE_GAIN, _LEAST_PAIR_GAIN = 0.0005, 0.001
_COLUMN_PENALTY = 0.04
_PICKED_PENALTY = 6.0  # a threshold or a triple is the best of about a hundred
_MARGIN_PENALTY = 0.1
_WELL_USED = 0.4
_CLEAR_EVIDENCE = 10.0  # a log Bayes factor


def units_and_folds(sample: Sample, seed: int) -> tuple[Ints, Ints]:
    """Returns for each row its set of rows whose errors may move together, and that set's fold."""
    units: Ints = np.arange(len(sample.target))
    if sample.groups is not None:
        units = np.unique(sample.groups, return_inverse=True)[1]
    elif sample.times is not None and sample.times.min() < sample.times.max():
        cuts = np.quantile(sample.times, np.arange(1, _TIME_BLOCKS) / _TIME_BLOCKS, method="lower")
        cuts = cuts.clip(max=sample.times[sample.times < sample.times.max()].max())
        units = np.unique(cuts).searchsorted(sample.times)
        return units, units % _FOLDS
    return units, np.random.default_rng(seed).permutation(int(units.max()) + 1)[units] % _FOLDS


def _odds(offered: int, taken: int) -> float:
    """Returns the log odds against one more term of a kind being of use."""
    return max(math.log(max(offered - taken, 1) / (taken + 1)), -0.5)


def _is_derived(variable: Variable | str) -> bool:
    if isinstance(variable, Category):
        return bool(variable.number)
    return isinstance(variable, Number) and variable.is_ratio


class Stepwise:
    """The search for one target. `logged` says that it is the logarithm of the sample's."""

    def __init__(
        self,
        sample: Sample,
        variables: Variables,
        products: Products,
        logged: bool,
        deadline: float,
        seed: int,
    ) -> None:
        self.logged, self.cut_short = logged, False
        self.on_step: Callable[[Step], None] | None = None
        self._sample, self._variables, self._deadline = sample, variables, deadline
        self._target = np.log(sample.target) if logged else sample.target
        self.fit = WorkingFit(products, self._target)
        self._units, self._folds = units_and_folds(sample, seed)
        self._refused: set[Candidate] = set()
        self._tried: set[tuple[Variable, Variable]] = set()
        self._single_count = len(variables.numbers) + len(variables.gaps)
        self._single_count += sum(not each.number for each in variables.categories.values())
        self._pair_count = 1
        self.steps = [Step("start", "1", 1, self.error())]

    def error(self) -> float:
        """Returns the RMSE to expect of new rows, in the units of the sample's target."""
        errors, weights = self.fit.residuals * self.fit.inflation, self.fit.products.weights
        if self.logged:
            medians = np.exp(self._target - errors)
            means = medians * (weights @ self._sample.target / (weights @ medians))
            errors = self._sample.target - means
        return float(np.sqrt(weights @ errors**2 / len(errors)))

    def add_singles(self) -> None:
        """Adds terms of one variable, until no more are worth it.

        The first round ends whatever the deadline, so that there is a model to return.
        """
        deadline, self._deadline = self._deadline, math.inf
        for _ in range(3):
            taken = self._round(self._screen().singles())
            self._deadline = deadline
            if not (taken or self._add_lines_together()) or self._is_over():
                break
        else:
            self._add_lines_together()

    def add_pairs(self) -> bool:
        """Tries the next pairs and triples, and finer forms. Returns whether any was taken."""
        if self._is_over():
            return False
        screen = self._screen()
        pairs, slots = screen.pairs(), self._slots()
        self._pair_count = len(pairs)
        new = [pair for pair in pairs if pair not in self._tried and pair not in slots]
        count = np.clip(_PAIR_CELLS // (self.fit.rows * (self.fit.width + 30)), *_PAIRS_A_ROUND)
        self._tried.update(new := new[:count])
        terms = [term for pair in new for term in screen.of_pair(*pair)]
        return self._round([*terms, *screen.refinements(), *screen.triples(), *screen.singles()])

    def differs_by(self, codes: Ints) -> bool:
        """Whether the mean residual clearly differs between the levels of a category."""
        return not self.fit.is_exact and self._screen().evidence(codes) > _CLEAR_EVIDENCE

    def _is_over(self) -> bool:
        self.cut_short = self.cut_short or time.monotonic() > self._deadline
        return self.cut_short or self.fit.is_exact

    def _slots(self) -> dict[tuple[Variable | str, ...], Candidate]:
        return {term.slot: term for term in self.fit.terms}

    def _screen(self) -> Screen:
        return Screen(self._variables, self.fit.residuals, self.fit.products.weights, self._slots())

    def _penalty(self, term: Candidate, instead: Candidate | None = None) -> float:
        """Returns the gain that a term needs: the more, the fewer of its kind have been of use."""
        is_pair = len(term.parts) > 1
        least = self.fit.rows * (_LEAST_PAIR_GAIN if is_pair else _LEAST_SINGLE_GAIN)
        columns = _COLUMN_PENALTY * (term.width - (instead.width if instead else 0))
        if instead:
            return max(_CHANGE_PENALTY, least / 2) + columns
        others = [each for each in self.fit.terms if each != term]
        taken = sum((len(each.parts) > 1) == is_pair for each in others)
        if not is_pair:
            penalty = _SINGLE_PENALTY + _odds(self._single_count, taken)
            if term.size_index >= 0 or _is_derived(term.slot[0]):
                penalty += _DERIVED_PENALTY
        elif (used := {v for each in others for v in each.variables}).issuperset(term.variables):
            penalty = max(_odds(math.comb(len(used), 2), taken), _LEAST_PAIR_PENALTY)
        else:  # a column that does nothing alone seldom does much in a pair
            penalty = _NO_MARGIN_PENALTY + _odds(self._pair_count, taken)
        if term.is_step or len(term.parts) > 2:
            penalty, least = penalty + _PICKED_PENALTY, 2 * least
        return max(penalty, least) + columns

    def _penalty_to_stay(self, term: Candidate) -> float:
        """Returns the worth that keeps a term. A product is easier to read beside its margins."""
        products = (each for each in self.fit.terms if len(each.parts) > 1)
        if len(term.slot) == 1 and any(term.slot[0] in each.slot for each in products):
            return _MARGIN_PENALTY
        return 0.7 * self._penalty(term)  # under the penalty, so that terms do not come and go

    def _has_room(self, term: Candidate, instead: Candidate | None) -> bool:
        terms = [term, *(each for each in self.fit.terms if each != instead)]
        dense = sum(t.width for t in terms if all(part.kind != "category" for part in t.parts))
        return (
            len(terms) <= _MOST_TERMS
            and sum(len(each.parts) > 1 for each in terms) <= _MOST_PAIRS
            and sum(each.width for each in terms) < MOST_COLUMNS
            and dense * self.fit.rows <= _MOST_DENSE_CELLS
            and (len(term.parts) == 1 or 2 * term.width <= self.fit.rows)
        )

    def _is_open(self, term: Candidate) -> bool:
        """Whether the term could be taken, and so is worth a score."""
        instead = self._slots().get(term.slot)
        if term in self._refused or self._is_over() or not self._has_room(term, instead):
            return False
        if not instead:
            return True
        if instead.parts == term.parts or term.size_index < instead.size_index:
            return False
        # A surface whose prior already smooths most of it away has no use for more knots.
        is_surface = instead.size_index >= 0 and len(term.parts) > 1
        return not is_surface or self.fit.usage(instead) > _WELL_USED

    def _net_gain(self, term: Candidate) -> tuple[float, Score] | None:
        """Returns a term's gain less its penalty, and its score, unless that is a loss."""
        if not self._is_open(term):
            return None
        instead = self._slots().get(term.slot)
        score, penalty = self.fit.score(term, instead), self._penalty(term, instead)
        if score.gain > penalty:
            return score.gain - penalty, score
        is_costly = term.width > (12 if instead or len(term.parts) > 1 else 100)
        if is_costly and score.gain < penalty / 2:
            self._refuse(term)
        return None

    def _refuse(self, term: Candidate) -> None:
        self._refused.add(term)
        self.fit.products.forget(term)

    def _round(self, terms: Iterable[Candidate]) -> bool:
        """Takes the best term while any pays. Gains seldom grow, so only the best is rescored."""
        self.fit.prepare(terms := list(filter(self._is_open, dict.fromkeys(terms))))
        net_gains = {t: found[0] for t in terms if (found := self._net_gain(t))}
        taken = False
        while net_gains:
            del net_gains[term := max(net_gains, key=net_gains.__getitem__)]
            if not (found := self._net_gain(term)):
                continue
            if found[0] < 0.9 * max(net_gains.values(), default=0):
                net_gains[term] = found[0]
            elif self._generalises(term, found[1]):
                self._take(term, found[1])
                taken = True
            else:
                self._refuse(term)
        if taken:
            self._prune()
        return taken

    def _generalises(self, term: Candidate, score: Score) -> bool:
        """Whether the gain holds in rows that the term has not seen.

        The likelihood takes the noise as normal, even and independent. So it can be impressed by
        a few outliers, or by a term that only tells groups or times apart.
        """
        if not self._folds.any():
            return True
        gains = np.bincount(self._units, self.fit.held_out_gains(term, score, self._folds))
        doubt = float(gains.std()) * math.sqrt(len(gains))
        if self._sample.groups is not None:
            return bool(gains.sum() > doubt)
        is_plain = len(term.parts) == 1 and not term.is_step
        return bool(gains.sum() > (0 if is_plain else doubt / 2))

    def _take(self, term: Candidate, score: Score) -> None:
        if instead := self._slots().get(term.slot):
            del self.fit.terms[instead]
            self._refuse(instead)
        self.fit.put(term, score)
        self.fit.refit(2 if self.fit.width < 300 else 0)
        self._record("replace" if instead else "add", term, instead)

    def _add_lines_together(self) -> bool:
        """Finds columns that matter only together, such as two whose difference does."""
        slots, fit = self._slots(), self.fit
        numbers = (n for n in self._variables.numbers if (n,) not in slots and not n.is_ratio)
        lines = [term for term in map(line, numbers) if term not in self._refused]
        room = min(_MOST_TERMS - len(slots), fit.rows // 5)
        if not 2 <= len(lines) <= room or self._is_over() or self._sample.groups is not None:
            return False
        before, evidence = dict(fit.terms), fit.evidence
        for term in lines:
            fit.put(term, Score(0, 0, 0))
        fit.refit(20)
        while weak := [t for t in lines if t in fit.terms and fit.worth(t) < self._penalty(t)]:
            del fit.terms[min(weak, key=fit.worth)]
            fit.refit(1)
        kept = [term for term in lines if term in fit.terms]
        if len(kept) < 2 or fit.evidence < evidence + 5 * len(kept):
            kept = []
        after, fit.terms = fit.terms, before
        fit.refit(0)
        for term in kept:
            fit.terms[term] = after[term]
            fit.refit(5)
            self._record("add", term)
        return bool(kept)

    def _prune(self) -> None:
        """Removes the terms that others have made needless."""
        self.fit.refit(0 if self.cut_short else 2)
        while self.fit.terms:
            margins = {t: self.fit.worth(t) - self._penalty_to_stay(t) for t in self.fit.terms}
            if margins[term := min(margins, key=margins.__getitem__)] >= 0:
                return
            del self.fit.terms[term]
            self._refuse(term)
            self.fit.refit(0)
            self._record("remove", term)

    def _record(
        self,
        action: Literal["add", "replace", "remove"],
        term: Candidate,
        instead: Candidate | None = None,
    ) -> None:
        replaced = instead.text if instead else ""
        self.steps.append(Step(action, term.text, self.fit.width + 1, self.error(), replaced))
        if self.on_step:
            self.on_step(self.steps[-1])

    def log_likelihood(self) -> float:
        """Returns that of a row on average, in the sample's units, up to a constant."""
        errors: Floats = self.fit.residuals * self.fit.inflation
        variance = float(self.fit.products.weights @ errors**2) / len(errors)
        stretch = float(self._target.mean()) if self.logged else 0.0
        return -math.log(variance or 1e-300) / 2 - stretch
