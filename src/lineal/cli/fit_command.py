"""`lineal fit`."""

from functools import partial
from typing import Any

import click

import lineal
from lineal.cli.many_fits import fit_many
from lineal.cli.output import print_model, quietly, showing_progress
from lineal.cli.parameters import (
    ALL_LEVELS,
    AS_IS,
    AS_JSON,
    FIT_WEIGHTS,
    LEVEL,
    PANEL,
    REPORT,
    SCHEDULER,
    WHERE,
    Command,
    option,
    refuse_given,
)
from lineal.cli.parameters import model_option as _model
from lineal.cli.reading import connected, reads_data, rereading
from lineal.cli.writing import check_model_names
from lineal.data.options import File
from lineal.errors import LinealError, quoted, warn
from lineal.formula.parser import has_several_targets

_scoring = partial(option, group="Cross-validation")
_penalty = partial(option, group="Penalties")
_sgd = partial(option, group="SGD")
_ERRORS = "[classical|hc0|hc1|hc2|hc3|hac|driscoll-kraay]"  # `fit` checks it, and has remedies
_NOISES = ["gaussian", "huber", "laplace"]


@click.command(cls=Command)
@reads_data
@click.argument("formula", help="Such as 'price ~ area + age', or a column to fit on the rest.")
@option("-o --output", "FILE", "Save the model as JSON; or of many fits, a table as --table does.")
@option("--table", "FILE", "Write many fits' coefficients as .csv or .parquet; - prints.")
@REPORT
@LEVEL
@ALL_LEVELS
@AS_JSON
@option("--seed", int, "Fixes the folds, and SGD's order of rows.", default=0)
@SCHEDULER
@_model("--by", "COLUMN", "Make a fit for each of its groups. Repeatable.", multiple=True)
@FIT_WEIGHTS
@_model("--counts", "COLUMN", "Each row stands for this many identical rows.")
@WHERE
@_model("--time", "COLUMN", "Orders the rows: for lags, errors of a series and forward folds.")
@PANEL
@_model("--missing", ["drop", "impute", "error"], "For a row that misses a value.", default="drop")
@AS_IS
@_model(
    "--se",
    _ERRORS,
    "Standard errors; hc3 allows uneven noise.",
    default="classical",
    type=str.lower,
)
@_model("--cluster", "COLUMN", "Allow correlation within its groups. Up to three.", multiple=True)
@_model("--lags", int, "How many periods hac and driscoll-kraay reach over.")
@_model("--noise", _NOISES, "Outliers pull huber and laplace fits less.", default="gaussian")
@_model("--spread", "FORMULA", "What the size of the noise follows, such as '~ area + district'.")
@_model("--quantile", float, "Fit this quantile of the target, such as 0.9, and not its mean.")
@_scoring("--cv", "K|loo", "Also score on K folds (forward, with --time), or leaving out each row.")
@_scoring("--groups", "COLUMN", "With --cv, keep this column's groups whole.")
@_penalty("--penalty", ["ridge", "lasso", "elastic-net", "pooling"], "Shrink the coefficients.")
@_penalty("--alpha", float, "Its strength; by default, cross-validated.")
@_penalty("--l1-ratio", float, "Elastic net's share of lasso; 0.5.")
@_penalty("--folds", int, "Folds for choosing alpha; 10.")
@_penalty("--standardize/--no-standardize", bool, "Scale the columns, also for SGD.", default=True)
@_sgd("--solver", ["exact", "sgd"], "The closed form, or minibatch SGD.", default="exact")
@_sgd("--learning-rate", float, "With --epochs, take plain steps of this size.")
@_sgd("--batch-size", int, "Rows in a step.")
@_sgd("--epochs", int, "Run this many, not until converged.")
@_sgd("--engine", ["native", "torch"], "What takes the steps.", default="native")
def fit(data: File, formula: str, output: str | None, report: str | None, **flags: Any) -> None:
    """Fit a model to a table, and print its summary.

    Example: lineal fit houses.csv "log(price) ~ log(area) + age + district" -o model.json

    In a formula, + adds a term, - removes one, a:b is an interaction, a*b is a + b + a:b, a/b is
    a + a:b, . is every other column and 0 drops the intercept. y ~ x | firm + year absorbs
    effects, and y ~ x | d ~ z makes z an instrument for d. cbind(y1, y2) ~ x fits each target.

    Functions: log, log1p, log2, log10, sqrt, exp, abs, sin, cos, asinh, clip(x, lo, hi), scale,
    poly(x, 2), bs(x, df=5), ns(x, df=4), factor, missing, offset, I(arithmetic or a comparison);
    of a date, year, month, weekday and hour; and with --time, lag(x, 2) and diff.
    """
    options, cv, groups = _fit_options(flags), flags["cv"], flags["groups"]
    if flags["by"] or has_several_targets(formula):
        fit_many(data, formula, output, flags, options)
        return
    refuse_given(["table"], "is for many fits, from --by or cbind")
    if cv is not None and cv != "loo" and not (cv.isdecimal() and (cv := int(cv)) > 1):
        raise LinealError(f"--cv is {quoted(cv)}; give a number of folds from 2, or loo.")
    fit_model: Any = lineal.fit
    if cv:
        from lineal.api.cross_validation import fit_before_folds
        from lineal.validation.schemes import check_folds

        check_folds(cv, groups, options)
        fit_model = partial(fit_before_folds, groups=groups)
    check_model_names(output, report, *data.paths)
    with rereading(data, bool(report or cv)) as read, showing_progress():
        with quietly(), connected(flags["scheduler"]) as options["client"]:
            model, seed = fit_model(read(), formula, **options), flags["seed"]
            scores = cv and lineal.cross_validate(read(), formula, cv, seed, groups, **options)
        if output:
            model.save(output)
        if report:
            model.report(read(), report)
    # For JSON, the forward score inside has to be plain values too.
    print_model(model, flags["level"], flags["all_levels"], flags["as_json"], scores)
    for note in scores.notes if scores else ():
        if note not in model.notes:
            warn(note)


def _fit_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `lineal.fit`. A flag that would do nothing is refused."""

    def given(*names: str) -> dict[str, Any]:
        return {name: flags[name] for name in names if flags[name] is not None}

    kind, sgd = flags["penalty"], flags["solver"] == "sgd"
    steps = given("learning_rate", "batch_size", "epochs")
    for idle, needs in (
        (not sgd and steps, "--solver sgd"),
        (not sgd and flags["engine"] != "native" and ["engine"], "--solver sgd"),
        (not kind and given("alpha"), "--penalty"),
        (kind == "pooling" and given("alpha"), "--penalty ridge, lasso or elastic-net"),
        (kind == "pooling" and not flags["standardize"] and ["no-standardize"], "another penalty"),
        (not kind and given("folds"), "--penalty (to score a model, use --cv)"),
        (kind != "elastic-net" and given("l1_ratio"), "--penalty elastic-net"),
        (not (kind or sgd or flags["standardize"]) and ["no-standardize"], "--penalty or SGD"),
        (not (kind or sgd or flags["cv"]) and flags["seed"] and ["seed"], "--cv, --penalty or SGD"),
        (not sgd and flags["time"] and flags["seed"] and ["seed"], "SGD if there is a --time"),
        (not flags["cv"] and given("groups"), "--cv (for standard errors, use --cluster)"),
    ):
        for name in idle or ():
            flag = name.replace("_", "-")
            raise LinealError(f"--{flag} works only with {needs}. Add that, or leave it out.")
    options = given("weights", "missing", "se", "noise", "quantile", "spread", "as_is")
    options |= given("counts", "where", "time", "panel", "lags")
    options["cluster"] = flags["cluster"] or None
    if kind == "pooling":
        options["penalty"] = lineal.Pooling(**given("folds", "seed"))
    elif kind:
        maker = {"ridge": lineal.Ridge, "lasso": lineal.Lasso}.get(kind, lineal.ElasticNet)
        options["penalty"] = maker(**given("alpha", "l1_ratio", "folds", "standardize", "seed"))
    if sgd:
        options["solver"] = lineal.SGD(**steps, **given("standardize", "seed", "engine"))
    return options
