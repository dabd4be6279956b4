"""Bounds that hold at every look at a growing sample.

The normal mixture of Robbins (1970): under no effect, the likelihood ratio averaged over a normal prior on the effect
is a martingale. With an estimated error it holds in large samples (Waudby-Smith and others, 2024), so each bound is
passed through Student's t for the small ones.
"""

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from lesson_pipeline.stats.estimate import Estimate, Floats, ratio
from lesson_pipeline.stats.evalues import as_e_value


def confidence_sequence(estimate: Estimate, growth: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
    """The ends of an interval that holds the truth at all looks together.

    `growth` is the sample's information in units of the prior's. The interval is tightest, at about three errors, when
    that is near 8, and it widens only slowly after.
    """
    errors = np.sqrt((1 + ratio(1, growth)) * (np.log1p(growth) - 2 * np.log(1 - level)))
    return within_errors(estimate, errors)


def within_errors(estimate: Estimate, errors: Floats | float, tests: Floats | int = 1) -> tuple[Floats, Floats]:
    """The interval of so many normal errors, widened so that `tests` of them together miss no more often than one."""
    half = -stdtrit(estimate.df, ndtr(-np.asarray(errors)) / tests) * estimate.se
    return estimate.value - half, estimate.value + half


def mixture_e_value(estimate: Estimate, prior_sd: float) -> Floats:
    """Evidence against a value of 0, for true values of about `prior_sd`."""
    z = ndtri(np.maximum(estimate.p_value() / 2, np.finfo(np.float64).tiny))
    growth = ratio(prior_sd, estimate.se) ** 2
    return as_e_value((z**2 * growth / (1 + growth) - np.log1p(growth)) / 2)
