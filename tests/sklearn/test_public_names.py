"""The adapters rely only on what scikit-learn makes public."""

import ast
import importlib
from pathlib import Path

import pytest
from sklearn import linear_model

import lineal.sklearn

FILES = sorted(Path(lineal.sklearn.__file__).parent.glob("*.py"))


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_names_used(source):
    """Those imported from scikit-learn, and any word that names a private member of it."""
    imported, words = [], set()
    owners = [getattr(linear_model, n) for n in lineal.sklearn.__all__ if hasattr(linear_model, n)]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported += [f"{node.module}.{alias.name}" for alias in node.names]
        for field in ("attr", "id", "name", "value"):
            if isinstance(word := getattr(node, field, None), str):
                words.add(word)
    paths = [path.split(".") for path in imported if path.partition(".")[0] == "sklearn"]
    for path in paths:
        module = importlib.import_module(".".join(path[:-1] or path))
        owners += [module, getattr(module, path[-1], module)]
    theirs = {name for owner in owners for name in dir(owner)}
    return set(filter(is_private, {part for path in paths for part in path} | (words & theirs)))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_no_private_name_of_scikit_learn_is_used(path):
    assert not private_names_used(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "source",
    [
        "from sklearn.utils.validation import _check_sample_weight",
        "from sklearn.utils._param_validation import Interval",
        "from sklearn import linear_model; linear_model._base",
        "kind._get_param_names()",
        "getattr(kind, '_parameter_constraints')",
        "class Mine: _parameter_constraints = {}",
    ],
)
def test_a_private_name_would_be_found(source):
    assert private_names_used(source)
