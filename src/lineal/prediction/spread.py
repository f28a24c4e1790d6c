"""Each new row's sigma, by a model's spread."""

from dataclasses import replace

import numpy as np

from lineal.design.spread import FITTED, Spread
from lineal.errors import listed, quoted
from lineal.linalg.arrays import Floats
from lineal.prediction.new_rows import Encoder, NewRows

_ROUGH, _NO_INTERVAL = "rough prediction interval", "no prediction interval"


class Sigmas:
    def __init__(self, spread: Spread) -> None:
        self._spread, self._encode = spread, Encoder(spread.design)
        flagged = (v.columns for v in spread.design.variables if v.value == "missing")
        self._never_missing = set(spread.design.measured).difference(*flagged)

    @np.errstate(all="ignore")
    def __call__(self, rows: NewRows, fit: Floats) -> Floats:
        """Returns them up to a constant factor; NaN, with a note in `rows`, where there is none."""
        spread, batch, predicted = self._spread, rows.batch, ~np.isnan(fit)
        if absent := [n for n in spread.types if n not in batch.numbers and n not in batch.labels]:
            rows.notes.extend(predicted, f"{_NO_INTERVAL} without {listed(map(quoted, absent))}")
            return np.full(len(fit), np.nan)
        numbers = batch.numbers | {FITTED: fit}
        numbers |= {n: numbers[n].clip(low, high) for n, (low, high) in spread.clipped.items()}
        own = self._encode(replace(batch, numbers=numbers, extremes={}))
        logs = np.clip(spread.line(own.block), *spread.bounds)
        guessed = np.zeros(len(fit), bool) | own.averaged
        for name in self._never_missing & batch.gappy:
            guessed |= batch.missing(name)
        # Such a row may be of any kind, and an average of log sigmas is too narrow for a mixture.
        logs[guessed] = np.maximum(logs[guessed], spread.pooled)
        if own.refused is not None:
            logs[own.refused] = np.nan
        for marked, lead in ((guessed, _ROUGH), (np.isnan(logs), _NO_INTERVAL)):
            for code in np.unique(own.notes.codes[marked & predicted]).tolist():
                reason = own.notes.texts[code] or "too large a value"
                text = f"{lead}: {reason.removesuffix(': took the average of the levels')}"
                rows.notes.extend(marked & predicted & (own.notes.codes == code), text)
        return np.exp(logs)
