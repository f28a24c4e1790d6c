"""`lineal fit`."""

import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import typer

import lineal
from lineal.cli.output import print_model, showing_progress
from lineal.cli.parameters import AllLevels, AsJson, Level, Scheduler
from lineal.cli.reading import connected, input_paths, reads_data
from lineal.errors import LinealError, LinealWarning, quoted, warn
from lineal.files import check_output
from lineal.sources.options import File


def _sgd(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="SGD")


def _penalised(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Penalties and cross-validation")


@reads_data
def fit(
    data: File,
    formula: Annotated[
        str,
        typer.Argument(help="Such as 'price ~ area + district', or a column to fit on the rest."),
    ],
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="Save the model to this JSON file.")
    ] = None,
    weights: Annotated[str | None, typer.Option(help="The column of precision weights.")] = None,
    missing: Annotated[
        Literal["drop", "impute", "error"],
        typer.Option(help="What to do with a row that misses a value."),
    ] = "drop",
    se: Annotated[
        Literal["classical", "hc0", "hc1", "hc2", "hc3"],
        typer.Option(help="Standard errors; hc3 holds when the noise's variance varies."),
    ] = "classical",
    cluster: Annotated[
        str | None, typer.Option(help="Allow correlation within this column's groups.")
    ] = None,
    noise: Annotated[
        Literal["gaussian", "huber", "laplace"],
        typer.Option(help="Outliers pull huber and laplace fits less."),
    ] = "gaussian",
    report: Annotated[str | None, typer.Option(help="Also write an HTML report here.")] = None,
    penalty: Annotated[
        Literal["ridge", "lasso", "elastic-net"] | None, _penalised("Shrink the coefficients.")
    ] = None,
    alpha: Annotated[float | None, _penalised("Its strength; by default, cross-validated.")] = None,
    l1_ratio: Annotated[float | None, _penalised("Elastic net's share of lasso; 0.5.")] = None,
    folds: Annotated[int | None, _penalised("Folds for choosing alpha; 10.")] = None,
    cv: Annotated[
        str | None, _penalised("Also score the model on this many folds, or loo for each row.")
    ] = None,
    groups: Annotated[str | None, _penalised("With --cv, keep this column's groups whole.")] = None,
    solver: Annotated[
        Literal["exact", "sgd"], typer.Option(help="The closed form, or minibatch SGD.")
    ] = "exact",
    learning_rate: Annotated[
        float | None, _sgd("With --epochs, take plain steps of this size.")
    ] = None,
    batch_size: Annotated[int | None, _sgd("Rows in a step.")] = None,
    epochs: Annotated[int | None, _sgd("Run this many, not until converged.")] = None,
    standardize: Annotated[
        bool, typer.Option(help="Scale the columns, for SGD or a penalty.")
    ] = True,
    seed: Annotated[int, typer.Option(help="Fixes the folds, and SGD's order of rows.")] = 0,
    engine: Annotated[Literal["native", "torch"], _sgd("What takes the steps.")] = "native",
    scheduler: Scheduler = None,
    level: Level = 0.95,
    all_levels: AllLevels = False,
    as_json: AsJson = False,
) -> None:
    """Fit a model to a table, and print its summary.

    Example: lineal fit houses.csv "log(price) ~ log(area) + age + district" -o model.json

    In a formula, + adds a term, a:b is an interaction, a*b is a + b + a:b, . is every other column and 0 drops the intercept. Functions: log, log1p, log2, log10, sqrt, exp, abs, scale, poly(x, 2), bs(x, df=5), ns(x, df=4), factor(x) and I(arithmetic).
    """  # noqa: E501 (Typer keeps line breaks)
    from lineal.fitting.cross_validation import fit_beside_groups
    from lineal.inference.gaussian import check_level

    check_level(level)
    sgd = lineal.SGD(learning_rate, batch_size, epochs, standardize, seed, engine)
    unused = lineal.SGD(standardize=standardize or not penalty, seed=seed if penalty or cv else 0)
    if solver != "sgd" and sgd != unused:
        raise LinealError("Those options are for SGD. Add --solver sgd, or leave them out.")
    if output == "-":
        raise LinealError("-o needs the name of a file. For JSON on standard output, pass --json.")
    for path in (output, report):
        if path is not None:
            check_output(path, input_paths(data))
    if report and output and os.path.realpath(report) == os.path.realpath(output):
        raise LinealError("The model and the report need different names.")
    if cv is not None and cv != "loo" and not (cv.isdecimal() and int(cv) > 1):
        raise LinealError(f"--cv is {quoted(cv)}; give a number of folds from 2, or loo.")
    if groups is not None and cv is None:
        raise LinealError("--groups is for cross-validation. Add --cv 10, or use --cluster.")
    options: dict[str, Any] = {
        "weights": weights,
        "missing": missing,
        "se": se,
        "cluster": cluster,
        "noise": noise,
        "penalty": _penalty(penalty, alpha, l1_ratio, standardize, folds, seed),
        "solver": sgd if solver == "sgd" else None,
    }
    scores, quiet = None, warnings.catch_warnings(action="ignore", category=LinealWarning)
    with _rewinding(data, bool(report or cv)) as rewound, showing_progress():
        with quiet, connected(scheduler) as options["client"]:  # the summary holds the same notes
            model = fit_beside_groups(rewound(), formula, groups, **options)
            if cv is not None:
                count: Any = cv if cv == "loo" else int(cv)
                scores = lineal.cross_validate(rewound(), formula, count, seed, groups, **options)
        if output:
            model.save(output)
        if report:
            model.report(rewound(), report)
    print_model(model, as_json, level, all_levels, scores)
    for note in scores.notes if scores else ():
        if note not in model.notes:
            warn(note)


def _penalty(
    kind: str | None,
    alpha: float | None,
    l1_ratio: float | None,
    standardize: bool,
    folds: int | None,
    seed: int,
) -> "lineal.ElasticNet | None":
    if l1_ratio is not None and kind != "elastic-net":
        raise LinealError("--l1-ratio is for --penalty elastic-net. Add that, or leave it out.")
    if kind is None:
        if alpha is not None:
            raise LinealError("--alpha is a penalty's strength. Add --penalty, or leave it out.")
        if folds is not None:
            raise LinealError("--folds is for choosing a penalty. To score the model, use --cv.")
        return None
    folds = 10 if folds is None else folds
    ratio = {"ridge": 0.0, "lasso": 1.0}.get(kind, 0.5 if l1_ratio is None else l1_ratio)
    return lineal.ElasticNet(alpha, ratio, standardize=standardize, folds=folds, seed=seed)


@contextmanager
def _rewinding(data: File, again: bool) -> Iterator[Callable[[], File]]:
    """Gives the data for each reading. Standard input is kept in a file if it is needed `again`."""
    if not again or "-" not in data.paths:
        yield lambda: data
        return
    with tempfile.TemporaryFile("w+") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy.buffer)
        sys.stdin = copy

        def rewound() -> File:
            sys.stdin.buffer.seek(0)
            return data

        yield rewound
