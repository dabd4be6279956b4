"""An estimate with its standard error, and the t-based inference that follows from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]
Flags = NDArray[np.bool_]

ROUNDING = 1e-12
"""A variance this small, on a scale of 0 to 1, is what rounding leaves of zero."""


@dataclass(frozen=True)
class Estimate:
    """Values, standard errors and degrees of freedom, element by element. Infinite `df` gives normal inference."""

    value: Floats
    se: Floats
    df: Floats

    def p_value(self) -> Floats:
        """Two-sided, against a value of zero."""
        return np.asarray(2 * stdtr(self.df, -np.abs(ratio(self.value, self.se))))

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The two ends of the confidence interval."""
        half = stdtrit(self.df, (1 + level) / 2) * self.se
        return self.value - half, self.value + half

    def detectable(self, power: float, level: float = 0.95) -> Floats:
        """The smallest true value that a test with this error finds with the given power."""
        return np.asarray((stdtrit(self.df, (1 + level) / 2) + stdtrit(self.df, power)) * self.se)

    def where(self, keep: Flags, otherwise: "Estimate | None" = None) -> "Estimate":
        """Undefined, or `otherwise`, wherever `keep` is false."""
        value, se, df = (otherwise.value, otherwise.se, otherwise.df) if otherwise else (np.nan,) * 3
        return Estimate(np.where(keep, self.value, value), np.where(keep, self.se, se), np.where(keep, self.df, df))

    def reshape(self, shape: tuple[int, ...]) -> "Estimate":
        """The same elements in another shape."""
        return Estimate(*(part.reshape(shape) for part in (self.value, self.se, self.df)))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """The quotient where the denominator is positive, else undefined."""
    below = np.asarray(denominator, dtype=np.float64)
    return np.asarray(np.asarray(numerator, dtype=np.float64) / np.where(below > 0, below, np.nan))


def without_rounding(variance: Floats) -> Floats:
    """Zero where a difference of large sums left only rounding error, which may be negative."""
    return np.where(variance < ROUNDING, 0.0, variance)
