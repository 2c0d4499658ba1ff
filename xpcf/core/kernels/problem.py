"""From samples to a regression problem: what each method adjusts for, and whether they bear it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xpcf.core.arrays import Floats, Ints, orthonormal, residual, standardize
from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.kernels.features import (
    MIN_REPEATS,
    find_levels,
    gaussian_features,
    linear_features,
    spread,
    tuning_rows,
    typical_spread,
)
from xpcf.core.kernels.methods import AUTOMATIC, Estimator
from xpcf.core.kernels.ridge import Smoother
from xpcf.core.regression.design import Design
from xpcf.core.regression.effect import Correction, Regression
from xpcf.errors import InputError

# Samples needed beyond one for each linear adjustment.
MIN_SAMPLES = 15
# A bridge's proxy with more dimensions than this also gets a one-dimensional summary.
FEW_DIMENSIONS = 3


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
        For what ``linear`` leaves of the confounding, which changes the slope of the whole curve.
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


@dataclass(frozen=True)
class Problem:
    """What to regress on what.

    Attributes
    ----------
    treatment, outcome : ndarray, shape (n,)
        The outcome is centred and divided by ``scale``, its standard deviation given the controls.
    levels : ndarray
        The treatment's levels, or empty.
    proxy : ndarray, shape (n, d)
        Enters through a linear and a Gaussian kernel, both shrunk. ``d`` may be 0.
    index : ndarray, shape (n, 0) or (n, 1)
        A summary of a proxy of many dimensions, which enters linearly with a penalty of its own.
    design : Design
        What enters linearly and is not shrunk. See `_orthogonal` for its controls.
    slope_error : float
        The standard error, in units of ``outcome``, of a correction of its slope.
    """

    treatment: Floats
    outcome: Floats
    scale: float
    levels: Floats
    proxy: Floats
    index: Floats
    design: Design
    seed: int
    slope_error: float

    @classmethod
    def of(cls, estimator: Estimator, data: CurveData, seed: int) -> "Problem":
        """Turn the samples into the problem that an estimator starts from."""
        levels, base = (
            find_levels(data.treatment),
            Design.of(data.controls, data.steps, data.fixed_effects),
        )
        controls = data.controls if estimator.adjusts else data.controls[:, : data.nuisance]
        known = design = _orthogonal(base, controls)
        if estimator.back_door:
            design = _orthogonal(base, controls, data.linear, data.leading)
        _check_samples(data, levels, design)

        proxy = index = np.empty((len(data.steps), 0))
        if estimator.back_door:
            proxy = _kernel_confounders(data, known)
        elif estimator.adjusts:
            proxy = data.proxy
            if proxy.shape[1] > FEW_DIMENSIONS:
                index = _proxy_index(data, known, seed)
            else:
                _check_samples(data, levels, _orthogonal(base, controls, proxy))

        outcome = data.outcome + data.correction.shift * data.treatment
        outcome = outcome - outcome.mean()
        # Measured against a large seasonal cycle, any outcome would seem nearly deterministic.
        scale = float(max(np.sqrt(known.variance(outcome)), 1e-3 * known.prepare(outcome).std()))
        error = np.sqrt(data.correction.variance) / scale
        return cls(
            data.treatment, outcome / scale, scale, levels, proxy, index, design, seed, error
        )

    @property
    def size(self) -> int:
        """Samples, less the fixed effects."""
        return len(self.outcome) - self.design.fixed_effects.rank

    def restored(self, residuals: Floats) -> Floats:
        """Enlarge residuals by as much as the fixed effects have shrunk them."""
        return residuals / np.sqrt(1 - self.design.fixed_effects.share)

    @property
    def spreads(self) -> dict[str, float]:
        """The scale of each variable that has a kernel."""
        treatment = 0.0 if self.levels.size else typical_spread(self.treatment)
        scales = {"treatment": treatment, "proxy": spread(self.proxy)}
        return {name: scale for name, scale in scales.items() if scale > 0}

    def without_proxy(self) -> "Problem":
        """Return the problem with only its linear adjustments."""
        return replace(self, proxy=self.proxy[:, :0], index=self.index[:, :0])

    def subsample(self) -> "Problem":
        """Return the problem on few enough rows to try many bandwidths."""
        kept = np.zeros(len(self.outcome), bool)
        kept[tuning_rows(len(kept), self.seed)] = True
        # Rare levels, and the rare events of a mostly constant treatment, must not go missing.
        rare = [np.argmax(self.treatment == level) for level in self.levels]
        kept[[*rare, self.treatment.argmin(), self.treatment.argmax()]] = True
        # An ensemble's fixed effects would use up a sample of its rows.
        if self.design.fixed_effects or kept.all():
            return self
        design = self.design.take(kept)
        return replace(
            self,
            treatment=self.treatment[kept],
            outcome=self.outcome[kept],
            proxy=self.proxy[kept],
            index=self.index[kept],
            design=_orthogonal(design, design.controls[:, 1:]),
        )


def _orthogonal(design: Design, *groups: Floats) -> Design:
    """Take as controls the constant, then orthogonal columns of variance 1 that span ``groups``."""
    columns = _centred_basis(design.fixed_effects.remove(np.hstack(groups)))
    return replace(design, controls=np.column_stack([np.ones(len(columns)), columns]))


def _centred_basis(columns: Floats) -> Floats:
    # A column that is constant but for rounding would become a regressor made of rounding errors.
    columns = columns[:, np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(axis=0)]
    return orthonormal(columns - columns.mean(axis=0)) * np.sqrt(len(columns))


def _kernel_confounders(data: CurveData, known: Design) -> Floats:
    """Add to the leading confounders what the whole field predicts of the treatment.

    That prediction is the direction in which a confounder that acts nonlinearly does most harm.
    """
    if data.linear.shape[1] <= max(data.leading.shape[1], 1):
        return data.leading
    treatment = standardize(data.treatment)[:, None]
    smoother = Smoother.fit(
        known.basis, linear_features(data.linear), treatment, data.fixed_effects
    )
    propensity = linear_features(known.residuals(smoother(treatment)))
    return np.hstack([data.leading, propensity * (spread(data.leading) or 1.0)])


def _proxy_index(data: CurveData, known: Design, seed: int) -> Floats:
    """Predict each sample's treatment from its proxy, by kernel regression on the other samples.

    Shrinking hundreds of features alike would hand the confounder's effect to the treatment.
    """
    kernel = gaussian_features(data.proxy, spread(data.proxy), AUTOMATIC, seed)
    features = np.hstack([linear_features(data.proxy), kernel.values])
    treatment = standardize(data.treatment)[:, None]
    smoother = Smoother.fit(known.basis, features, treatment, data.fixed_effects)
    return known.residuals(smoother.held_out(treatment))


def _check_samples(data: CurveData, levels: Floats, design: Design) -> None:
    n, q = len(data.steps), design.controls.shape[1] - 1 + data.fixed_effects.rank
    if n < q + MIN_SAMPLES:
        raise InputError(
            f"There are {n} samples, and a curve with these adjustments needs {q + MIN_SAMPLES}. "
            "Use a longer record, a lower rank or fewer covariates."
        )
    for name, values in (("treatment", data.treatment), ("outcome", data.outcome)):
        if np.ptp(values) == 0:
            raise InputError(f"The {name} is {values[0]:g} in every sample; give one that varies.")
    indicators = data.treatment[:, None] == levels
    counts = indicators.sum(axis=0)
    if (counts < MIN_REPEATS).any():
        raise InputError(
            f"The treatment is {levels[counts.argmin()]:g} in only {counts.min()} samples, and "
            f"each level needs {MIN_REPEATS}. Use a longer record or a less extreme threshold."
        )
    terms = indicators * 1.0 if levels.size else data.treatment[:, None]
    left = residual(design.prepare(_centred_basis(terms)), design.controls / np.sqrt(n)) / np.sqrt(
        n
    )
    if np.linalg.svd(left, compute_uv=False).min() < 1e-4:
        raise InputError(
            "The proxy and covariates determine the treatment exactly, so its effect cannot be "
            "told from theirs. Lower the rank, or take the treatment out of them."
        )
