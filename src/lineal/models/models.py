"""Many fitted models with the same terms."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from lineal.errors import LinealError, listed, quoted
from lineal.files import AnyPath
from lineal.fitted.each import FittedEach
from lineal.fitted.scales import Scale
from lineal.linalg.arrays import Floats
from lineal.linalg.float32 import as_stored
from lineal.model import Model
from lineal.prediction.each import EachPredictor, predictions

if TYPE_CHECKING:
    import polars as pl

_MOST_NAMED = 5


class UnknownKey(LinealError, KeyError):
    __str__ = LinealError.__str__  # a KeyError would put the sentence in quotes


def _stored_forms(key: Any) -> Iterable[Any]:
    """Returns the key, and then what float32 makes of any decimals in it."""
    if isinstance(key, tuple):
        return itertools.product(*map(_stored_forms, key))
    return as_stored(key) if isinstance(key, float) else (key,)


@dataclass(frozen=True, eq=False, repr=False)
class Models(FittedEach):
    """A fit for each group, each target, or both, as `lineal.fit_each` returns them.

    `coef`, `se`, `n`, `sigma` and `r2` have a row for each of `keys`. `models[key]` is an ordinary
    `Model`. As with a dict, iterating gives the keys, and `len` and `in` work.
    """

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        keys = self.keys.tolist() if isinstance(self.keys, np.ndarray) else self.keys
        return {key: number for number, key in enumerate(keys)}

    def _number(self, key: Any) -> int | None:
        if isinstance(key, np.datetime64):
            key = key.astype("M8[us]").item() if key.dtype != "M8[D]" else key.item()
        try:
            found = map(self._numbers.get, _stored_forms(key))
            return next((number for number in found if number is not None), None)
        except TypeError:  # such as a list or a slice
            return None

    def __getitem__(self, key: Any) -> Model:
        if (number := self._number(key)) is None:
            known = [repr(each) for each, _ in zip(self._numbers, range(_MOST_NAMED), strict=False)]
            known += [f"{len(self) - _MOST_NAMED:,} more"] if len(self) > _MOST_NAMED else []
            raise UnknownKey(f"There is no fit for {quoted(key)}. The keys are {listed(known)}.")
        return self._model(number)

    def _model(self, number: int) -> Model:
        fitted = self.fitted(number)
        if isinstance(fitted, Model):
            return fitted
        return Model(**{name: getattr(fitted, name) for name in Model.__dataclass_fields__})

    def __contains__(self, key: Any) -> bool:
        return self._number(key) is not None

    def __iter__(self) -> Iterator[Any]:
        yield from self.keys

    def items(self) -> Iterator[tuple[Any, Model]]:
        """Yield each key with its model, and pass over those that could not be fitted at all."""
        for number, key in enumerate(self.keys):
            if self.has_fit(number):
                yield key, self._model(number)

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """Return all the coefficients as a Polars frame, with confidence intervals at `level`.

        Returns:
            A row for each fit and term: the keys, and then `term`, `coef`, `se`, `t`, `p`, `lower`,
            `upper`, `n` and `note`.
        """
        from lineal.models.showing import tidy_table

        return tidy_table(self, level)

    @cached_property
    def predictor(self) -> EachPredictor:
        return EachPredictor(self)

    def predict(
        self, data: Any, *, by: Any = None, scale: Scale = "target", client: Any = None
    ) -> Floats:
        """Predict each row by the fit of its own group.

        Args:
            data: The rows, as for `Model.predict`.
            by: Each row's group, if the groups are not a column of the data.
            scale: As for `Model.predict`.
            client: As for `Model.predict`.

        Returns:
            An array with a row for each input row, and a column for each of several targets. A row
            is NaN if its group is unseen, or if its group's fit cannot predict it.
        """
        given = None
        if by is not None:
            from lineal.jobs.group_keys import places_of_array

            if self.groups is None or self.groups.names[1:] or isinstance(by, str):
                raise LinealError(
                    "In predict, by is an array of labels, for fits by one column or array. "
                    "Leave it out: columns are found by their names."
                )
            given = places_of_array(by, self.groups)
        return predictions(self.predictor, data, given, scale, client)

    def summary(self) -> str:
        """Return the text that `print` shows: the first and last fits, and the notes."""
        from lineal.models.showing import overview

        return overview(self).text()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from lineal.models.showing import overview

        return overview(self).html()

    def save(self, path: AnyPath | IO[Any]) -> None:
        """Write all the fits to one file, which `lineal.load` reads back bit for bit."""
        from lineal.export.models_file import write_models

        write_models(self, path)
