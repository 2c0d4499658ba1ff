"""What the estimators are given: the samples, and any settings the caller fixes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from xpcf.core.arrays import Floats, Ints
from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.regression.effect import Correction, Regression
from xpcf.errors import InputError

BANDWIDTHS = ("treatment", "proxy", "outcome", "second_proxy")
PENALTIES = ("treatment", "proxy", "proxy_linear", "index", "interaction", "first_stage", "anchor")
ALLOWED = {
    "bandwidth": (1e-100, 1e100, "a positive, finite number"),
    "regularization": (1e-10, 1e100, "a finite number of at least 1e-10"),
    "anchor": (0.0, 1.0, "a number from 0 to 1"),
}


@dataclass(frozen=True, kw_only=True)
class CurveData:
    """Aligned, finite samples.

    Attributes
    ----------
    treatment, outcome : ndarray, shape (n,)
        In their own units.
    proxy : ndarray, shape (n, d)
        The proxy of the bridge methods. Its columns share one unit.
    second_proxy : ndarray, shape (n, d2), or None
        The instrument of KPV and PMMR.
    linear : ndarray, shape (n, r)
        Components that the back door adjusts for linearly.
    leading : ndarray, shape (n, c)
        The few confounders in the back door's kernel. Its columns share one unit.
    controls : ndarray, shape (n, q)
        Trend, season and covariates, without a constant. Every method adjusts for them linearly.
    steps : ndarray of int, shape (n,)
        Increasing positions in time; consecutive samples differ by 1.
    nuisance : int
        How many of the first controls are trend and season. The unadjusted curve uses only these.
    holds_past : bool
        Whether the controls hold the past. Whitening would then change what is estimated.
    fixed_effects : FixedEffects
        The further terms of an ensemble, which every method adjusts for. The treatment and the
        outcome have not lost them.
    correction : Correction
        For what ``linear`` leaves of the confounding, which tilts the curve as a whole.
    """

    treatment: Floats
    outcome: Floats
    proxy: Floats
    second_proxy: Floats | None = None
    linear: Floats
    leading: Floats
    controls: Floats
    steps: Ints
    nuisance: int = 0
    holds_past: bool = False
    fixed_effects: FixedEffects = field(default_factory=FixedEffects)
    correction: Correction = field(default_factory=Correction)

    def adjusted_like(self, regression: Regression) -> "CurveData":
        """Take the samples, outcome and further controls of a linear regression."""
        design = regression.design.given(None)
        arrays: dict[str, Any] = {
            k: v[design.rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        # A saved outcome may have lost the fixed effects, and with them its mean on these samples.
        arrays["outcome"] = (
            regression.outcome - regression.outcome.mean() + arrays["outcome"].mean()
        )
        arrays["controls"] = np.hstack([arrays["controls"], design.controls])
        return replace(
            self, **arrays, fixed_effects=design.fixed_effects, holds_past=design.holds_past
        )


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Settings to fix; the rest are tuned. A method ignores those it has no use for.

    Attributes
    ----------
    bandwidth : mapping
        Standard deviations of the Gaussian kernels, each in its variable's own units, for any of
        ``"treatment"``, ``"proxy"``, ``"outcome"`` and ``"second_proxy"``.
    regularization : mapping
        Ridge penalties on a mean squared error, without units, for the ``"treatment"``,
        ``"proxy"``, ``"proxy_linear"``, ``"index"`` and ``"interaction"`` terms of the model
        and for the ``"first_stage"``. ``"anchor"`` runs from 0, the exact bridge function, to 1,
        the plain regression on the proxy.
    tolerance : float
        Largest error allowed in an entry of a kernel matrix, whose diagonal is 1.
    max_rank : int
        Most features for one kernel. It takes precedence over ``tolerance``.
    """

    bandwidth: Mapping[str, float] = field(default_factory=dict)
    regularization: Mapping[str, float] = field(default_factory=dict)
    tolerance: float = 1e-5
    max_rank: int = 300

    def __post_init__(self) -> None:
        _check_overrides("bandwidth", self.bandwidth, BANDWIDTHS)
        _check_overrides("regularization", self.regularization, PENALTIES)
        if not (isinstance(self.tolerance, Real) and 1e-12 <= float(self.tolerance) <= 0.1):
            raise InputError(f"tolerance is {self.tolerance!r}; give a number from 1e-12 to 0.1.")
        if not (isinstance(self.max_rank, Integral) and int(self.max_rank) >= 3):
            raise InputError(f"max_rank is {self.max_rank!r}; give an integer of at least 3.")


def _check_overrides(keyword: str, given: Mapping[str, float], names: tuple[str, ...]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(
            f"{keyword} is {given!r}; give a mapping such as {keyword}={{'treatment': 0.5}}."
        )
    for name, value in given.items():
        if name not in names:
            raise InputError(f"{keyword} has no entry {name!r}; choose from {', '.join(names)}.")
        low, high, wanted = ALLOWED[name if name == "anchor" else keyword]
        if not (isinstance(value, Real) and low <= float(value) <= high):
            raise InputError(
                f"{keyword}[{name!r}] is {value!r}; give {wanted}, or omit it to have it tuned."
            )


AUTOMATIC = Tuning()
