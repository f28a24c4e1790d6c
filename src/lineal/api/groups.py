"""A fit of one target for each group of rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.api.fit import unwarned_fit
from lineal.design.design import Design
from lineal.design.groups import Groups
from lineal.design.source_dataset import SourceDataset
from lineal.errors import LinealError, option, quoted
from lineal.estimators.each.estimator import fit_together
from lineal.estimators.each.fits import Fits
from lineal.execution.dask import is_dask
from lineal.fitted.scales import inverse_of
from lineal.inference.choice import ColumnNames
from lineal.jobs.group_keys import groups_of_array, places_of_array
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.jobs.split import split
from lineal.jobs.table_input import own_column
from lineal.model import Model
from lineal.models.models import Models
from lineal.notes import Note
from lineal.pairing import check_pairing

_BATCHED = {"se", "penalty", "client", "counts", "time", "panel"}
_MOST_NAMES = 16  # in a list that may as well be a label for each row


def fit_groups(data: Any, target: Any, by: Any, options: Mapping[str, Any]) -> Models:
    """`options` are keywords of `fit`. Every target of one table gets the same groups."""
    by = by if is_dask(data) else own_column(data, by)
    by = [by] if isinstance(by, str) else by
    few = isinstance(by, list | tuple) and len(by) <= _MOST_NAMES
    if few and not by:
        raise LinealError("by is empty. Name the columns whose values make the groups.")
    texts = few and all(isinstance(name, str) for name in by)
    if texts and len(set(by)) == len(by):
        return with_input(data, target, Job.of(**options, by=ColumnNames(by)), _fit)
    if is_dask(by):
        return with_input(data, target, Job.of(**options, by=by), _fit)
    check_pairing({"the data": data, "by": by})
    labelled = groups_of_array(by)
    places = places_of_array(by, labelled)
    job = Job.of(**options, by=np.where(places < 0, np.nan, places))

    def fit_by_labels(given: Input) -> Models:
        if texts and all(map(given.has, by)):
            repeated = next(name for name in by if by.count(name) > 1)
            raise LinealError(f"{option('by')} names {quoted(repeated)} twice. Give it once.")
        return _fit(given)

    models = with_input(data, target, job, fit_by_labels)
    assert models.groups
    return replace(models, groups=labelled.take(np.asarray(models.groups.values[0], np.intp)))


def _is_batched(job: Job) -> bool:
    penalty, errors = job.method.get("penalty"), job.method.get("se", "hc")
    chosen = penalty is None or penalty.alpha is not None
    return job.method.keys() <= _BATCHED and errors.startswith("hc") and chosen


def _fit(given: Input) -> Models:
    job, whole = given.job, dict[int, Model]()
    for name in filter(given.design.by.__contains__, given.design.clusters):
        raise LinealError(
            f"{option('cluster')} does not go with {option('by')} on {quoted(name)}: each fit "
            f"would have only one cluster. Name smaller groups, or use {option('se', 'hc1')}."
        )
    dataset = _dataset(given)
    if _is_batched(job):
        errors, penalty = job.method.get("se", "classical"), job.method.get("penalty")
        found, fits = fit_together(dataset, errors, penalty, inverse_of(given.design.target))
        design, counts, groups = dataset.layout.design, dataset.layout.counts, found
        if counts.used + counts.unmet + counts.undecided < counts.read:  # a group may have lost all
            groups = Groups.found_in(dataset.source, design) or found
        groups = groups.with_types(given.stored())
        if groups.codes is not found.codes:
            fits = fits.spread(groups.places_of(found), len(groups))
    else:
        every = Groups.found_in(dataset.source, dataset.layout.design)
        assert every
        groups = every.with_types(given.stored())
        design, fits, whole = _one_by_one(given, dataset, groups)
    notes = (*dataset.layout.counts.notes(), *given.notes(dataset.layout))
    return Models(design, fits, groups, None, whole, job.weights is not None, notes)


def _dataset(given: Input) -> SourceDataset:
    estimator, design = given.job.estimator, given.design
    if estimator.all_levels and design.factors:
        design = replace(design, all_levels=True)
    return SourceDataset(given.source(estimator), design, given.job.missing, estimator.most_terms)


def _one_by_one(
    given: Input, dataset: SourceDataset, groups: Groups
) -> tuple[Design, Fits, dict[int, Model]]:
    """Fits each group by the ordinary estimator. What stops one fit becomes its reason."""
    whole, reasons, reason = dict[int, Model](), dict[Note, int](), np.zeros(len(groups), np.int64)
    for group, own in enumerate(split(given, dataset, groups)):
        try:
            model = unwarned_fit(own)
        except LinealError as error:
            note = Note.warning("failed", str(error))
        else:
            if model.df_resid > 0 or not model.solution.aliases:
                whole[group] = model
                continue
            note = Note.warning("too-small", "too few rows for its terms")
        reason[group] = reasons.setdefault(note, len(reasons) + 1)
    if not whole:
        raise LinealError(f"No group could be fitted. The first: {next(iter(reasons)).text}")
    found, design = dataset.layout.design, next(iter(whole.values())).design
    places = [found.factors.index(factor) for factor in design.factors]
    design = replace(
        design,
        levels=[found.levels[i] for i in places],
        shares=[found.shares[i] for i in places] if found.shares else (),
        types={**found.types, **design.types},
        effects=None,
        by=found.by,
    )
    blank = Fits.blank(len(groups), len(design.names))
    return design, replace(blank, reason=reason, reasons=tuple(reasons)), whole
