"""The options that a finding can advise for a given model, as phrases."""

import json
import shlex

from lineal.design.spread import FITTED
from lineal.diagnostics.scan import Scan, category_names
from lineal.errors import listed, option
from lineal.estimators.choice import conflicts
from lineal.fitted.names import plain_name
from lineal.formula.parser import spelled


def logged_target(scan: Scan) -> str | None:
    """The target's logarithm, where it is not transformed yet and can be.

    A search has tried it already.
    """
    target = scan.model.design.target
    usable = target.kind == "name" and not scan.model.search and scan.shown["actual"].min() > 0
    return f"log({target.text}) as the target" if usable else None


def search_call(scan: Scan) -> str:
    """Advises a search for curves and interactions, or adding them where none can run."""
    design = scan.model.design
    if design.by_position or design.counts or scan.model.quantile or scan.model.search:
        return "interactions (a*b), or curves in the main predictors"
    target = plain_name(design.target)
    return (
        f"lineal.search(data, {json.dumps(target, ensure_ascii=False)}) (lineal search DATA "
        f"{shlex.quote(target)}), which looks for interactions and curves"
    )


def clashing_options(scan: Scan, wanted: str) -> list[str]:
    """The options of this fit that do not go with the wanted one."""
    errors = {"classical": [], "cluster": ["cluster"]}.get(scan.model.se_type, ["se"])
    return conflicts(wanted, [*scan.model.estimated.settings, *errors])


def robust_loss(scan: Scan) -> str | None:
    """Advises Huber's loss, if this model could take it."""
    design = scan.model.design
    if not scan.model.estimated.predicts_mean:  # it has such a loss already
        return None
    # Unlike a penalty or a kind of errors, these cannot be given up for it.
    roles = {"absorbed": design.absorbed, "instruments": design.endogenous}
    if design.counts or conflicts("noise", filter(roles.get, roles)):
        return None
    spread = ["spread"] if scan.model.estimated.spread else []
    clashing = listed(map(option, [*clashing_options(scan, "noise"), *spread]))
    return option("noise", "huber") + (f" in place of {clashing}" if clashing else "")


def spread_option(scan: Scan, name: str | None) -> str:
    """`spread=` with a term for a column or the prediction, or weights where it cannot be had."""
    model, design = scan.model, scan.model.design
    special = design.absorbed or design.endogenous or "solver" in model.estimated.settings
    if special or model.noise != "gaussian":
        return "other weights" if model.weighted else "weights that are lower where it is wider"
    term = FITTED if name is None else spelled(name)
    if name and name in category_names(model):
        term = next(factor.text for factor in design.factors if name in factor.columns)
    if not (spread := model.estimated.spread):
        return option("spread", f"~ {term}")
    if term in (variable.text for variable in spread.design.variables):
        if name in category_names(model):
            return f"a refit with rows like these, or interactions in {option('spread')}"
        term = f"ns({term}, df=4)"
    return option("spread", f"{spread.formula} + {term}")
