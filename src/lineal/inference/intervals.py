"""Rules for how far a new observation may lie from its prediction."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lineal.design.spread import Spread
from lineal.linalg.arrays import Floats


@dataclass(frozen=True, slots=True)
class NormalNoise:
    """Gaussian noise about a fit that is itself uncertain."""

    sigma: float

    def reach(self, level: float, multiplier: float, spread: Floats, noise: Floats) -> Floats:
        """Returns each row's half-width, and overwrites `spread`.

        `multiplier` is Student's t for the level, `spread` the fit's standard error over sigma,
        and `noise` the row's variance relative to one of weight 1.
        """
        np.square(spread, out=spread)  # in place, since fresh memory costs more than these sums
        spread += noise
        return np.multiply(np.sqrt(spread, out=spread), multiplier * self.sigma, out=spread)

    def shortcoming(self, level: float) -> str | None:
        return None


@dataclass(frozen=True, slots=True)
class HeldOutErrors:
    """The error that a share of held-out rows stayed within, as in conformal prediction."""

    sizes: Floats  # times √weight, sorted, at evenly spaced ranks

    def _rank(self, level: float) -> int:
        return max(1, math.ceil((len(self.sizes) + 1) * level - 1e-9))

    def reach(self, level: float, multiplier: float, spread: Floats, noise: Floats) -> Floats:
        size = np.nan if self.shortcoming(level) else self.sizes[self._rank(level) - 1]
        return np.sqrt(noise) * size

    def shortcoming(self, level: float) -> str | None:
        """Returns a sentence if there are no limits at this level."""
        if self._rank(level) <= (count := len(self.sizes)):
            return None
        return (
            f"{count:,} held-out errors are too few for a prediction interval at {level:g}. "
            "Lower the level."
        )


@dataclass(frozen=True, slots=True)
class ScaledErrors:
    """The multiple of its own sigma that a share of the rows stayed within."""

    sizes: Floats  # over sigma, sorted, at evenly spaced ranks
    spread: Spread

    def reach(self, level: float, multiplier: float, spread: Floats, noise: Floats) -> Floats:
        """Returns each row's half-width, over its sigma."""
        return HeldOutErrors(self.sizes).reach(level, multiplier, spread, noise + spread**2)

    def shortcoming(self, level: float) -> str | None:
        text = HeldOutErrors(self.sizes).shortcoming(level)
        return text and text.replace("held-out errors", "ranked residuals")


IntervalRule: TypeAlias = NormalNoise | HeldOutErrors | ScaledErrors
