"""Gives a model that was fitted on a frame's numbers the names of the frame's columns."""

import re
from dataclasses import replace
from typing import Any

from lineal.data.spelling import folded, in_formula
from lineal.design.design import Design
from lineal.formula.parser import Node
from lineal.model import Model


def with_names(model: Model, estimator: Any) -> Model:
    """Returns the model with `feature_names_in_`, if there are such and they can name terms."""
    names = [*map(str, getattr(estimator, "feature_names_in_", ()))]
    taken = set(map(folded, names))
    plain = all(name and name == name.strip() and "`" not in name for name in names)
    if not names or not plain or len(taken) < len(names) or "Intercept" in names:
        return model

    def free(name: str) -> str:
        return free(f"{name}_") if name in taken else name

    old, target = model.design, free("y")
    weights = old.weights and free(old.weights)
    written = dict(zip(old.inputs, map(in_formula, names), strict=True))
    renamed = dict(zip(old.inputs, names, strict=True)) | {"y": target}
    types = {renamed.get(name) or free(name): kind for name, kind in old.types.items()}
    formula = f"{target} ~ {'' if old.intercept else '0 + '}{' + '.join(written.values())}"
    terms = [(Node("name", name),) for name in names]
    design = Design(formula, Node("name", target), old.intercept, terms, types, weights)
    notes = (
        replace(note, text=re.sub(r"\bx\d+\b", lambda x: written.get(x[0], x[0]), note.text))
        for note in model.coded_notes
    )
    return replace(model, design=design, coded_notes=tuple(notes))
