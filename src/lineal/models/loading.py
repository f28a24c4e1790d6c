"""`lineal.load`."""

from typing import IO, Any

from lineal.export import model_file, models_file
from lineal.export.document import read_document
from lineal.files import AnyPath
from lineal.fitted.each import FittedEach
from lineal.model import Model
from lineal.models.models import Models


# With `Model | Models`, a typed program that loads one model would have to narrow it first.
def load(path: AnyPath | IO[Any]) -> Any:
    """Read a model that `save` or `lineal fit -o` wrote.

    Args:
        path: A path or an open file.

    Returns:
        The `Model`, or the `Models` if the file holds many fits.
    """
    readers: Any = model_file.READERS
    found = read_document(path, "model", readers, models=models_file.READERS)
    return (Models if isinstance(found, FittedEach) else Model)(**vars(found))
