"""The report: one HTML file that needs no network and runs no script."""

import base64
import io
import math
import os
import warnings
from dataclasses import replace
from importlib import resources
from typing import Any

import jinja2
import matplotlib
import matplotlib.style
from matplotlib.figure import Figure

from lineal.data.opening import names_files
from lineal.data.options import File
from lineal.diagnostics.checks import caveats
from lineal.diagnostics.findings import findings
from lineal.diagnostics.scan import SAMPLE_ROWS, Scan
from lineal.diagnostics.vif import condition_number
from lineal.errors import LinealError, listed, printable
from lineal.files import AnyPath, check_output, replacing
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.notes import Unavailable
from lineal.report import drawing, tables
from lineal.report.averages import averages
from lineal.report.coefficients import is_ranked
from lineal.report.curves import curves, own_name
from lineal.report.held_out import held_out
from lineal.report.plots import drawn, largest, scanned
from lineal.report.sample import Sample
from lineal.report.setup import baselines, entangled, setup_lines
from lineal.report.summary import fact_lines, method_line
from lineal.validation.result import CrossValidation

_ROWS_NAMED = 10
_MOST_BARS = 12
_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, and has fonts for every script
    "svg.hashsalt": "lineal",  # the same report gives the same bytes
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10.5,
}


def write_report(
    model: Fitted,
    data: Any,
    path: AnyPath,
    y: Any = None,
    weights: Any = None,
    scores: CrossValidation | Unavailable | None = None,
    all_rows: bool = False,
) -> None:
    """Writes the page. `scores` are those of a cross-validation, or why there are none."""
    if not isinstance(path, str | os.PathLike):
        raise LinealError(
            f"path is of type {type(path).__name__}. Call report(data, path) or report(X, path, y)."
        )
    check_output(path, _paths(data))
    found = scanned(model, data, y, weights, named=_ROWS_NAMED, all_rows=all_rows)
    places, lone = map(tables.without_folders, (found.places, found.unit_leverage_places))
    page = _render(replace(found, places=places, unit_leverage_places=lone), data, scores)
    with replacing(path) as file:
        file.write(page.encode())


def _paths(data: Any) -> list[str]:
    if names_files(data) and not isinstance(data, File):
        data = File(data)
    paths = data.paths if isinstance(data, File) else []
    return ["/dev/stdin" if path == "-" else path for path in paths]


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=180, metadata=metadata)
    svg = buffer.getvalue()
    return "data:image/svg+xml;base64," + base64.b64encode(svg[svg.index(b"<svg") :]).decode()


def _pictures(sample: Sample) -> dict[str, Any]:
    found, model, along = sample.scan, sample.model, curves(sample)
    sizes = sample.importance or {}
    pictures: dict[str, tuple[Any, ...]] = {  # by name: what draws it, and from what
        "predictions": (drawing.predictions, found, True),
        "residuals": (drawing.residuals, found),
        "qq": (drawing.qq, found),
    }
    if found.has_influence:
        pictures["influence"] = drawing.influence, found
    if len(sizes) > 1 and (names := largest(sizes, _MOST_BARS)):
        pictures["importance"] = drawing.importance, model, sizes, names
    if model.history:
        pictures["history"] = drawing.history, model.history
    if path := model.estimated.path:
        pictures["cv_curve"] = drawing.cv_curve, model
        if path.coef.size:
            pictures["path"] = drawing.path, model
    with matplotlib.style.context(["default", _STYLE]):
        images = {name: _image(drawn(*each, size=(4.8, 3.4))) for name, each in pictures.items()}
        size = 3.7, drawing.curve_height(along)
        panels = [
            (printable(curve.name), _image(drawn(drawing.effect, model, curve, size=size)))
            for curve in along.each
        ]
    return {
        "images": images,
        "curves": panels,
        "held": listed(along.held, len(along.held)),
        "held_rule": along.rule,
        "undrawn": along.undrawn,
        "interacting": along.interacting,
    }


def _headlines(
    found: Scan, scores: CrossValidation | Unavailable | None
) -> list[tuple[str, str, str]]:
    model = found.model
    about = "variation explained" if model.centred else "uncentred: there is no intercept"
    if not math.isnan(model.within_r2):
        about = f"with the effects; {tables.shown(model.within_r2, 3)} within them"
    r2 = tables.shown_r2(model.r2)
    if model.r2 < 1 and round(model.r2, 3) == 1:
        r2 = ">0.999"
    target = printable(model.design.target.text)
    error, kind, count, of = model.sigma, "sigma", model.rank, "estimated"
    if model.estimated.shrunk:
        slopes = model.coef[model.design.intercept :]
        error, held_out = model.estimated.typical_error
        kind = "held out" if held_out else "in training"
        count, of = int((slopes != 0).sum()), f"in use, of {len(slopes):,} penalised"
    at_weight = ", at weight 1" if model.weighted else ""
    measures = [
        ("R²", r2, about),
        ("Typical error", tables.shown(error, 3), f"{kind}, in {target}{at_weight}"),
    ]
    if inverse_of(model.design.target):
        error, kind = (scores.target_rmse, "held out") if scores else (found.rmse, "on these rows")
        measures = [
            ("R²", r2, f"{about}, in {target}"),
            ("Typical error", tables.shown(error, 3), f"{kind}, in {printable(own_name(model))}"),
        ]
    if model.search:
        score = model.search.score
        measures = [
            ("R²", tables.shown_r2(score.r2), "variation explained, held out"),
            (
                "Typical error",
                tables.shown(score.rmse, 3),
                f"held out, in {printable(score.target)}",
            ),
        ]
    if model.quantile:
        at = f"at quantile {model.quantile:.15g}, in {target}{at_weight}"
        measures = [
            ("Pseudo-R¹", tables.shown_r2(model.pseudo_r1), "of the pinball loss removed"),
            ("Pinball loss", tables.shown(model.pinball, 3), at),
        ]
    return [
        ("Rows used", f"{model.n:,}", f"of {model.rows_read:,} read"),
        *measures,
        ("Coefficients", f"{count:,}", of),
    ]


def _response(model: Fitted) -> str:
    target = model.design.target.text
    return f"the {model.quantile:.15g} quantile of {target}" if model.quantile else target


def _render(found: Scan, data: Any, scores: CrossValidation | Unavailable | None) -> str:
    model, environment = found.model, jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.undefined = jinja2.StrictUndefined
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    facts = list(setup_lines(model.design)) if model.search else fact_lines(model)
    if not math.isnan(condition := condition_number(model)):
        facts.append(("Condition number", tables.shown(condition, 3)))
    coefficients, limits = tables.coefficients(model)
    sample, tangled = Sample(found), entangled(model.design)
    return environment.from_string(source).render(
        target=printable(own_name(model)),
        transformed=inverse_of(model.design.target) is not None,
        quantile=model.quantile,
        formula=printable(model.formula),
        method=printable(method_line(model)),
        headlines=_headlines(found, scores),
        findings=findings(found, data),
        held_out=held_out(model, scores),
        search=model.search,
        call=model.search and printable(model.search.call),
        caveats=caveats(found),
        notes=list(map(printable, model.notes)),
        coefficients=coefficients,
        limits=limits,
        weighted=model.weighted,
        ranked=is_ranked(model, tables.MOST_UNFOLDED),
        zeros=int((model.coef[model.design.intercept :] == 0).sum()),
        entangled=printable(listed(tangled)),
        plain=len(tangled) < len(model.design.terms),
        averages=averages(sample),
        split=tables.split,
        absorbed=bool(model.design.absorbed),
        instrumented=bool(model.design.endogenous),
        penalised=model.estimated.shrunk,
        baselines=baselines(model.design),
        response=printable(_response(model)),
        term_tests=tables.term_tests(model),
        residual_tests=tables.residual_tests(found),
        facts=facts,
        influential=tables.influential(found),
        has_influence=found.has_influence,
        from_zero=found.places[0].from_zero,
        rows=f"{found.rows:,}",
        sampled=f"{SAMPLE_ROWS:,}" if found.rows > SAMPLE_ROWS else None,
        predictors=len(model.design.inputs),
        **_pictures(sample),
    )
