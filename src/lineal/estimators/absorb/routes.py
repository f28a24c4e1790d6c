"""Whether a fit with absorbed effects holds its rows."""

from lineal.design.dataset import Dataset
from lineal.design.source_dataset import SourceDataset
from lineal.estimators.absorb.held import Held
from lineal.estimators.absorb.streamed import Streamed
from lineal.estimators.absorb.within import Within


def within_effects(dataset: Dataset) -> Within:
    """Returns the dataset with its effects taken off. One effect streams from files and Dask."""
    if not isinstance(dataset, SourceDataset) or len(dataset.design.absorbed) > 1:
        return Held(dataset)
    if dataset.source.is_spread or not dataset.cells_in_memory:
        return Streamed(dataset)
    return Held(dataset)
