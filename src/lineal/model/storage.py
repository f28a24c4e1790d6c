"""The model file. docs/model-file.md describes it; tests/saved holds one of each version."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from lineal.files import AnyPath
from lineal.inference.covariance import Covariance
from lineal.model.document import (
    Document,
    from_base64,
    from_list,
    list_of,
    optional,
    read_document,
    require,
    to_base64,
    to_list,
    typed,
    write_document,
)
from lineal.model.model import Model
from lineal.model.scales import inverse_of
from lineal.model.stored_design import design_fields, design_from
from lineal.solvers.retransformation import assumed_correction
from lineal.solvers.solution import Alias, NoiseFit, PenaltyFit, PenaltyPath, Solution, Training

VERSION = 2

_SCALARS = ("level", "weight", "log_weights", "residual_norm", "explained_norm", "error")


def write_model(model: Model, path: AnyPath) -> None:
    content = {
        "terms": model.terms,
        "coef": to_list(model.coef),
        "notes": model.notes,
        "rows_read": model.rows_read,
        "weighted": model.weighted,
        "design": design_fields(model.design),
        "solution": _solution_fields(model.solution),
        "correction": model.correction,
        "ranges": None if model.ranges is None else to_base64(model.ranges),
        "sandwich": model.sandwich and _sandwich_fields(model.sandwich),
    }
    write_document(path, "model", VERSION, content)


def read_model(path: AnyPath) -> Model:
    def build(content: Document) -> Model:
        terms = list_of(content["terms"], str)
        design = design_from(typed(content["design"], dict), len(terms))
        require(terms and design.names == terms, "its terms do not match its formula")
        solution = _solution(typed(content["solution"], dict), content["coef"], len(terms))
        rows_read, weighted = typed(content["rows_read"], int), typed(content["weighted"], bool)
        notes, sandwich = tuple(list_of(content["notes"], str)), optional(content["sandwich"], dict)
        errors = None if sandwich is None else _sandwich(sandwich, solution)
        if "correction" not in content:  # version 1 took the noise to be Gaussian
            correction = assumed_correction(solution, inverse_of(design.target))
            content |= {"correction": correction, "ranges": None}
        ranges = content["ranges"]
        if ranges is not None:
            ranges = from_base64(ranges, 2 * len(design.measured)).reshape(2, -1)
        correction = typed(content["correction"], float)
        return Model(design, solution, rows_read, weighted, notes, errors, correction, ranges)

    return read_document(path, "model", VERSION, build)


def _solution_fields(solution: Solution) -> Document:
    whitener = solution.whitener
    aliases = [
        {"term": alias.term, "slack": alias.slack, "relation": to_base64(alias.relation)}
        for alias in solution.aliases
    ]
    return {name: getattr(solution, name) for name in ("rows", *_SCALARS)} | {
        "shift": to_list(solution.shift),
        "unit_se": to_list(solution.unit_se),
        "aliases": aliases,
        "whitener": None
        if whitener is None
        else to_base64(whitener[np.tri(len(whitener), dtype=bool)]),
        "training": solution.training and asdict(solution.training),
        "noise": solution.noise and asdict(solution.noise),
        "penalty": solution.penalty and _penalty_fields(solution.penalty),
    }


def _sandwich_fields(errors: Covariance) -> Document:
    return {
        "kind": errors.kind,
        "clusters": errors.clusters,
        "withheld": errors.withheld,
        "root": to_base64(np.asarray(errors.root)),
        "blind": [to_base64(row) for row in errors.blind],
    }


def _sandwich(fields: Document, solution: Solution) -> Covariance:
    size, kind, clusters = len(solution.coef), fields["kind"], typed(fields["clusters"], int)
    withheld = list_of(fields["withheld"], int)
    known = kind in (("cluster",) if clusters > 1 else ("hc0", "hc1", "hc2", "hc3"))
    possible = solution.whitener is not None and not solution.noise and clusters >= 0
    require(known and possible and all(0 <= t < size for t in withheld), "its errors are wrong")
    root = from_base64(fields["root"], size * size).reshape(size, size)
    blind = np.array([from_base64(row, size) for row in typed(fields["blind"], list)])
    df = clusters - 1 if kind == "cluster" else solution.rows - solution.rank
    return Covariance(kind, root, df, clusters, tuple(withheld), blind.reshape(-1, size))


def _penalty_fields(penalty: PenaltyFit) -> Document:
    path = penalty.path and [len(penalty.path.alphas), *map(to_base64, penalty.path)]
    plain = {name: getattr(penalty, name) for name in ("alpha", "l1_ratio", "standardize", "gap")}
    return plain | {"held_out": to_list(penalty.held_out), "path": path}


def _penalty(fields: Document, size: int) -> PenaltyFit:
    path = None
    if fields["path"] is not None:
        steps, alphas, errors, spreads, nonzero, coef = typed(fields["path"], list)
        curves = [
            from_base64(each, typed(steps, int)) for each in (alphas, errors, spreads, nonzero)
        ]
        require(steps and np.min(curves) >= 0 and curves[3].max() <= size, "its path is wrong")
        width = size if coef else 0
        path = PenaltyPath._make([*curves, from_base64(coef, steps * width).reshape(steps, width)])
    alpha, l1_ratio, gap = (typed(fields[name], float) for name in ("alpha", "l1_ratio", "gap"))
    held_out = np.array(list_of(fields["held_out"], float))
    return PenaltyFit(alpha, l1_ratio, typed(fields["standardize"], bool), gap, held_out, path)


def _noise(fields: Document) -> NoiseFit:
    scale, objective = typed(fields["scale"], float), typed(fields["objective"], float)
    error = optional(fields["unit_error"], float)
    known = fields["name"] in ("huber", "laplace")
    require(known and min(scale, objective, error or 0) >= 0, "its noise is wrong")
    return NoiseFit(fields["name"], scale, objective, error, typed(fields["settled"], bool))


def _training(fields: Document, size: int) -> Training:
    unsettled = list_of(fields["unsettled"], int)
    require(all(0 <= term < size for term in unsettled), "it names a term that it lacks")
    return Training(
        tuple(list_of(fields["history"], float)),
        typed(fields["batch_size"], int),
        typed(fields["learning_rate"], float),
        tuple(unsettled),
    )


def _solution(fields: Document, coef: Any, size: int) -> Solution:
    whitener = training = None
    penalty = None if fields["penalty"] is None else _penalty(typed(fields["penalty"], dict), size)
    if fields["training"] is not None:
        training = _training(typed(fields["training"], dict), size)
    elif not penalty:
        triangle = from_base64(fields["whitener"], math.comb(size + 1, 2))
        whitener = np.zeros((size, size))
        whitener[np.tri(size, dtype=bool)] = triangle
    solution = Solution(
        coef=from_list(coef, size),
        shift=from_list(fields["shift"], size),
        rows=typed(fields["rows"], int),
        whitener=whitener,
        training=training,
        penalty=penalty,
        noise=None if fields["noise"] is None else _noise(typed(fields["noise"], dict)),
        unit_se=from_list(fields["unit_se"], size),
        aliases=tuple(
            Alias(typed(a["term"], int), from_base64(a["relation"], size), typed(a["slack"], float))
            for a in list_of(fields["aliases"], dict)
        ),
        **{name: typed(fields[name], float) for name in _SCALARS},
    )
    aliased = [alias.term for alias in solution.aliases]
    require(aliased == np.flatnonzero(np.isnan(solution.coef)).tolist(), "a coefficient is missing")
    sizes = (solution.residual_norm, solution.explained_norm, solution.rows - size + len(aliased))
    if training or penalty or solution.noise:
        sizes = (solution.residual_norm, solution.residual_norm + solution.explained_norm, 0)
    possible = min(sizes) >= 0 and solution.weight > 0 and solution.rows > 0
    possible &= whitener is None or bool((solution.unit_se[~np.isnan(solution.coef)] >= 0).all())
    require(possible and np.isfinite(solution.shift).all(), "its statistics are impossible")
    return solution
