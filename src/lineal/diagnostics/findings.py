"""Faults that are both significant and large enough to matter, each with its remedy."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from lineal.design.design import Design
from lineal.diagnostics.codes import codes, identifiers
from lineal.diagnostics.curvature import curvature_along
from lineal.diagnostics.durbin_watson import ROW_ORDER
from lineal.diagnostics.heteroskedasticity import Contrast, heteroskedasticity_along
from lineal.diagnostics.leaks import leak_equation
from lineal.diagnostics.neighbours import errors_on_offer
from lineal.diagnostics.not_data import refusal_of
from lineal.diagnostics.quantile_fits import signs
from lineal.diagnostics.remedies import (
    clashing_options,
    logged_target,
    robust_loss,
    search_call,
    spread_option,
)
from lineal.diagnostics.scan import Scan, as_labels, category_names
from lineal.diagnostics.shift import amount_of, notable_shift, without_shift
from lineal.diagnostics.vif import main_effect_inflation
from lineal.errors import listed, option, printable, quoted
from lineal.fitted.scales import inverse_of
from lineal.formula.parser import spelled
from lineal.inference.covariance import SERIAL
from lineal.inference.intervals import NormalNoise
from lineal.place import describe_places

SIGNIFICANT = 0.005  # strict, since several checks each get a chance at a false alarm
_SPREAD_RATIO = 1.5
_BEST_OF_MANY = 4  # standard errors that a contrast picked from many needs
_BENT_SHARE = 0.02
_LOPSIDED = 0.15  # the longer 5% tail is 1.35 times the shorter
_HEAVY_TAILS, _LIGHT_TAILS = 1.5, -1.0
_CORRELATION = 0.2
_INFLATED, _VERY_INFLATED, _PRECISE_T = 10, 100, 10
_WORSE = 1.25
_ONLY_ROUNDING = 1 - 1e-7  # R²
_PILED_SHARE, _PILED_ROWS, _PILED_RATIO = 0.02, 15, 5
_MOST_CODES = 100


class Finding(NamedTuple):
    """A fault of a fit, in words."""

    title: str
    problem: str
    remedy: str


def findings(scan: Scan, data: Any) -> list[Finding]:
    """Lists faults of the data, then of the mean, then of the noise: each can cause the next."""
    leak, shift = list(_leak(scan)), list(_shift(scan))
    checks = [_new_rows, _not_amounts, _censoring, _curvature, _influence, _unit_leverage]
    if not scan.model.quantile:  # which assumes nothing of the spread or the shape
        checks += [_heteroskedasticity, _non_normality]
    checks.append(_autocorrelation)
    if not scan.model.solution.residual_norm or (leak and scan.model.r2 > _ONLY_ROUNDING):
        checks = [_unit_leverage]
    if shift:
        scan = without_shift(scan)
    found = [*leak, *shift, *(each for check in (*checks, _collinearity) for each in check(scan))]
    # The training rows passed this search, or were declared to be data.
    if found and scan.mismatch and (refusal := refusal_of(scan.model.design, data)):
        problem = f"A fit would refuse these rows. {refusal}"
        remedy = "Correct the data and check again, since this may cause the other findings."
        found.insert(0, Finding("Values that are not data", problem, remedy))
    return [Finding(*map(printable, finding)) for finding in found]


def _either(options: list[str | None]) -> str:
    *first, last = filter(None, options)
    return f"{', '.join(first)}, or {last}" if first else last


def _leak(scan: Scan) -> Iterator[Finding]:
    model, equation = scan.model, leak_equation(scan)
    exact = not model.solution.residual_norm and model.solution.explained_norm
    if equation or (exact and model.df_resid > 0 and not scan.mismatch):
        of = f"predictors, to within rounding: {equation}" if equation else "terms"
        yield Finding(
            "A target that its predictors give away",
            f"The target is an exact sum of its {of}. That is usually a leak: one column was "
            "computed from the others, and the fit only finds that arithmetic again.",
            "Leave out the columns that are parts of the target, or are not known before it is.",
        )


def _shift(scan: Scan) -> Iterator[Finding]:
    if not scan.mismatch or scan.rows < 3:
        return
    if shift := notable_shift(scan, SIGNIFICANT):
        side, other = ("low", "higher") if shift > 0 else ("high", "lower")
        yield Finding(
            f"Predictions that are too {side}",
            f"The predictions are too {side} for these rows: the actual values are about "
            f"{amount_of(scan, shift)} {other}.",
            "Check that the units are the same. If the level has moved, refit with rows like "
            "these, or add a predictor that tells them apart, such as the date.",
        )


def _new_rows(scan: Scan) -> Iterator[Finding]:
    ratio = scan.error_ratio
    if scan.mismatch and ratio > _WORSE and chdtrc(scan.rows, scan.rows * ratio**2) < SIGNIFICANT:
        held_out = scan.model.estimated.typical_error.held_out
        rows = "held-out rows" if held_out else "the rows that the model was fitted on"
        yield Finding(
            "Worse on these rows",
            f"The errors here are {ratio:,.1f} times those on {rows}, "
            "so its intervals are too narrow for this data.",
            "Refit with rows like these, or with fewer terms.",
        )


def _censoring(scan: Scan) -> Iterator[Finding]:
    values, counts = np.unique(scan.sample["actual"], return_counts=True)
    if len(values) < 50:  # a rating or a small count piles up by nature
        return
    inverse, rows = inverse_of(scan.model.design.target), counts.sum()
    for end, inner, word in ((-1, counts[-11:-1], "highest"), (0, counts[1:11], "lowest")):
        beyond = (scan.sample["fitted"] - values[end]) * (1 if end else -1)
        if scan.model.quantile and beyond.max() < 0:  # a limit sways only a quantile that meets it
            continue
        if counts[end] >= max(_PILED_SHARE * rows, _PILED_ROWS, _PILED_RATIO * inner.max()):
            limit = inverse.quantile(values[end]) if inverse else values[end]
            yield Finding(
                "A target that stops at a limit",
                f"About {counts[end] / rows:.0%} of the rows have the target's {word} value, "
                f"{round(limit, 10):,.10g}. If that is a limit, the slopes are too flat, and "
                "predictions can pass it.",
                "Find the true values if they were cut off, or use a model for censored data. "
                "Dropping those rows does not help.",
            )


def _not_amounts(scan: Scan) -> Iterator[Finding]:
    if names := identifiers(scan):
        yield Finding(
            "An identifier among the predictors",
            f"The model has a slope for {listed(map(quoted, names))}, whose values seem only to "
            "name the rows.",
            f"Leave it out of the formula. After a dot, write - {spelled(names[0])}.",
        )
    if names := codes(scan, SIGNIFICANT):
        yield Finding(
            "Codes fitted as amounts",
            f"The model has one slope for {listed(map(quoted, names))}, whose values look like "
            "codes, and the errors differ between them.",
            f"Write {listed(f'factor({spelled(name)})' for name in names)} instead.",
        )


def _compatible_loss(scan: Scan) -> str | None:
    """Huber's loss, unless another finding advises `spread=`, which does not go with it."""
    loss = robust_loss(scan)
    return None if loss and any(_heteroskedasticity(scan)) else loss


def _may_be_codes(design: Design, name: str, values: np.ndarray) -> bool:
    distinct = np.unique(values[np.isfinite(values)])
    few = len(distinct) <= min(_MOST_CODES, len(values) // 10)
    return few and design.types[name].kind == "number" and not (distinct % 1).any()


def _curve_remedy(scan: Scan, column: str) -> str:
    design, name = scan.model.design, spelled(column)
    if design.by_position:
        return f"Add a column for the square of {name}, or use a formula with ns({name}, 4)."
    users = [variable for variable in design.variables if column in variable.columns]
    if any(variable.value in ("ns", "bs", "poly") for variable in users):
        return f"Give the curve in {name} more degrees of freedom."
    # Beside the plain column, a curve would be aliased.
    own = next((variable.text for variable in users if len(variable.columns) == 1), None)
    instead = f" in place of {own}" if own else ""
    remedy = f"Try a curve{instead}, such as ns({name}, df=4) or poly({name}, 2)"
    if _may_be_codes(design, column, scan.inputs[column]):
        remedy += f"; if its values are codes, use factor({name})"
    return remedy + "."


def _curvature(scan: Scan) -> Iterator[Finding]:
    residuals, design = scan.sample["scaled"], scan.model.design
    if quantile := scan.model.quantile:
        residuals = signs(scan, quantile)
    level = SIGNIFICANT / (len(scan.inputs) + 1)

    def share(x: np.ndarray) -> float:
        found, p = curvature_along(x, residuals)
        return found if found >= _BENT_SHARE and p < level else 0.0

    endogenous = {name for term in design.endogenous for v in term for name in v.columns}
    exogenous = (term for term in design.terms if term not in design.endogenous)
    endogenous -= {name for term in exogenous for variable in term for name in variable.columns}
    shares = {name: share(x) for name, x in scan.inputs.items() if name not in endogenous}
    # With either of these, a prediction holds a part of its own row's noise.
    overall = 0.0 if design.endogenous or design.absorbed else share(scan.sample["fitted"])
    bent = sorted(filter(shares.__getitem__, shares), key=shares.__getitem__, reverse=True)
    harm = "so predictions are too high in some ranges and too low in others"
    shrunk = " A strong penalty also flattens curves." if scan.model.estimated.shrunk else ""
    if bent and shares[bent[0]] >= 0.8 * overall:
        along, remedy = listed(map(quoted, bent), 4), _curve_remedy(scan, bent[0]) + shrunk
        yield Finding("A missed curve", f"The residuals curve along {along}, {harm}.", remedy)
    elif overall:
        remedy = _either([logged_target(scan), search_call(scan)])
        problem = f"The residuals curve along the prediction, {harm}."
        yield Finding("A missed curve", problem, f"Try {remedy}.{shrunk}")


def _influence(scan: Scan) -> Iterator[Finding]:
    if not scan.has_influence or scan.model.df_resid < 10:
        return
    cooks, outlying = scan.influential["cooks_distance"], abs(scan.influential["studentized"]) > 3
    strong = np.flatnonzero((cooks > 2) | ((cooks > 0.5) & outlying)).tolist()
    if places := [scan.places[row] for row in strong if row < len(scan.places)]:
        one = len(strong) == 1
        more = " and others" if len(strong) > len(places[:3]) else ""
        loss = _compatible_loss(scan) if scan.influential["leverage"][strong[0]] < 0.2 else None
        yield Finding(
            "An influential row" if one else "Influential rows",
            f"{'One row moves' if one else 'A few rows each move'} the coefficients by more than "
            f"their standard errors (Cook's distance {'' if one else 'up to '}"
            f"{cooks[strong[0]]:,.1f}): {describe_places(places[:3])}{more}.",
            f"Check {'it' if one else 'them'} for mistakes, and compare with "
            + _either([f"a fit without {'it' if one else 'them'}", loss and f"one with {loss}"])
            + ".",
        )


def _unit_leverage(scan: Scan) -> Iterator[Finding]:
    if not scan.unit_leverage_places or not scan.model.df_resid:
        return
    count, places = scan.unit_leverage, scan.unit_leverage_places
    one, more = count == 1, " and others" if count > len(places) else ""
    yield Finding(
        "A row that fits itself" if one else "Rows that fit themselves",
        f"{'One row has' if one else f'{count:,} rows have'} leverage 1: "
        f"{describe_places(places)}{more}. The fit passes through such a row "
        "whatever its target, so a coefficient rests on it alone, and a mistake in it cannot show.",
        "Merge levels that have a single row, or drop the term that singles the row out.",
    )


def _times(contrast: Contrast) -> str:
    return f"{contrast.ratio:.1f} times" if contrast.ratio < 100 else "over 100 times"


def _widest(scan: Scan) -> tuple[str | None, Contrast]:
    """Finds what the spread follows: the prediction (None), unless a column does much better."""
    residuals = scan.sample["scaled"] if scan.over_spread is None else scan.over_spread
    known, categories = np.isfinite(residuals), category_names(scan.model)
    residuals = residuals[known]
    best: tuple[str | None, Contrast]
    best = None, heteroskedasticity_along(scan.sample["fitted"][known], residuals)
    bar: float = _BEST_OF_MANY
    if best[1].ratio >= _SPREAD_RATIO:
        bar = max(bar, 1.5 * best[1].evidence)
    for name, x in scan.inputs.items():
        along = as_labels(scan.model, name, x) if name in categories else x
        found = heteroskedasticity_along(along[known], residuals)
        if found.ratio >= _SPREAD_RATIO and found.evidence > bar:
            best, bar = (name, found), found.evidence
    return best


def _heteroskedasticity(scan: Scan) -> Iterator[Finding]:
    model = scan.model
    followed = model.estimated.spread is not None
    if scan.over_spread is None and (followed or not scan.tests.breusch_pagan.p < SIGNIFICANT):
        return
    name, contrast = _widest(scan)
    if contrast.ratio < _SPREAD_RATIO or (followed and contrast.evidence < _BEST_OF_MANY):
        return
    subject = "the prediction" if name is None else quoted(name)
    logarithm = logged_target(scan) if name is None and contrast.wide == "high" else None
    if name in category_names(model):
        problem = (
            f"The spread differs with {subject}: errors are {_times(contrast)} as large in "
            f"{quoted(contrast.wide)} as in {quoted(contrast.narrow)}, so intervals for "
            f"{quoted(contrast.wide)} are too narrow."
        )
    else:
        problem = (
            f"The spread {'grows' if contrast.wide == 'high' else 'shrinks'} with {subject}: "
            f"errors are {_times(contrast)} as large at its {contrast.wide} end as at its "
            f"{contrast.narrow} end, so intervals for {contrast.wide} values are too narrow."
        )
    if followed:
        problem = f"Beyond what the intervals follow, t{problem[1:]}"
    remedy = f"Try {_either([logarithm, spread_option(scan, name)])}"
    if model.se_type != "classical":
        remedy += "; the coefficients' errors already allow for it"
    elif not clashing_options(scan, "se"):
        kind = "hc1" if model.design.absorbed else "hc3"
        remedy += f"; {option('se', kind)} corrects only the coefficients' errors"
    yield Finding("Uneven spread", problem, remedy + ".")


def _non_normality(scan: Scan) -> Iterator[Finding]:
    if not scan.tests.jarque_bera.p < SIGNIFICANT:
        return
    residuals, kurtosis = scan.sample["scaled"], scan.kurtosis
    worst = max(-scan.lowest["scaled"][0], scan.highest["scaled"][0]) / scan.error_ratio
    if (own := scan.over_spread) is not None and np.nanstd(own):  # mixed sigmas make heavy tails
        residuals = (own[np.isfinite(own)] - np.nanmean(own)) / np.nanstd(own)
        kurtosis, worst = float(np.mean(residuals**4)) - 3, np.abs(residuals).max()
    low, middle, high = np.quantile(residuals, [0.05, 0.5, 0.95])
    lean = (high + low - 2 * middle) / (high - low) if high > low else 0.0
    by_chance = 2 / math.sqrt(len(residuals))  # about twice the lean's standard error
    normal = isinstance(scan.model.estimated.intervals, NormalNoise)
    if kurtosis < _LIGHT_TAILS:
        yield Finding(
            "Errors that are not bell-shaped",
            "The errors are bounded or fall in two groups"
            + (", so intervals for a new observation have the wrong width." if normal else "."),
            "Look for a category that the model lacks, or a target that takes only a few values.",
        )
    elif abs(lean) > max(_LOPSIDED, by_chance):
        side = "above" if lean > 0 else "below"
        options = [
            logged_target(scan) if lean > 0 else None,
            "a predictor that explains those rows",
        ]
        yield Finding(
            "Skewed errors",
            f"The errors are skewed: large ones lie mostly {side} the prediction, so intervals "
            "for a new observation miss mostly on that side.",
            f"Try {_either(options)}.",
        )
    elif kurtosis > _HEAVY_TAILS and scan.model.estimated.predicts_mean:
        loss = _compatible_loss(scan)
        yield Finding(
            "Heavy tails",
            f"Large errors are more common than normal noise allows (the largest is {worst:,.1f} "
            "standard deviations), so they sway the fit"
            + (", and intervals understate the worst cases." if normal else "."),
            "Check the largest residuals for mistakes" + (f", or try {loss}." if loss else "."),
        )


def _autocorrelation(scan: Scan) -> Iterator[Finding]:
    test, correlation, model = scan.tests.durbin_watson, scan.correlation, scan.model
    if model.se_type in SERIAL or not (test.p < SIGNIFICANT and abs(correlation) >= _CORRELATION):
        return
    if correlation < 0 and len(model.design.absorbed) > 1:  # together they may well explain it
        return
    harm = f"so the standard errors may be too {'small' if correlation > 0 else 'large'}"
    if model.se_type == "cluster":
        harm = "which the clustered errors allow for only within a cluster"
    elif model.estimated.shrunk:
        harm = "so shuffled folds may misjudge the error on new rows"
    if (test.note or "").startswith(ROW_ORDER):
        remedy = "If the rows are in order of time or place, add a trend or the previous value"
        doubt = " Rows that are merely sorted by the target show this too, and harmlessly."
    else:
        remedy, doubt = "Add a trend or the previous value", ""
    yield Finding(
        "Related neighbours",
        f"The errors of neighbouring rows are correlated ({correlation:.2f}), {harm}.",
        f"{remedy}{errors_on_offer(model, ordered=not doubt)}.{doubt}",
    )


def _collinearity(scan: Scan) -> Iterator[Finding]:
    factors, t, names = main_effect_inflation(scan.model), scan.model.t_values, scan.model.terms
    inflated = sorted((i for i in factors if factors[i] >= _INFLATED), key=lambda i: -factors[i])
    # With enough rows, a coefficient is precise in spite of its inflation.
    if any(factors[i] >= _VERY_INFLATED or abs(t[i]) < _PRECISE_T for i in inflated):
        one = len(inflated) == 1
        yield Finding(
            "Overlapping predictors",
            f"Other terms nearly repeat {listed((names[i] for i in inflated), 5)}, which makes "
            f"{'its standard error' if one else 'their standard errors up to'} "
            f"{math.sqrt(factors[inflated[0]]):,.0f} times as large. Predictions are not harmed.",
            "To read the effects separately, drop or combine the terms that overlap.",
        )
