"""Bridge functions: models of the outcome whose errors no instrument can predict.

The instrument is the treatment together with a second proxy (KPV, PMMR) or with the outcome
itself (SKPV, SPMMR). With ``loss`` the two-stage or the moment loss, the estimate minimises

    (1 - anchor) * loss + anchor * squared error + penalties,

a k-class estimator that runs from the exact bridge at 0 to the plain regression at 1.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from xpcf.core.arrays import Floats, orthonormal
from xpcf.core.kernels.design import Design, Problem
from xpcf.core.kernels.features import (
    Features,
    gaussian_features,
    linear_features,
    spread,
    strongest_pairs,
)
from xpcf.core.kernels.inputs import AUTOMATIC, Tuning
from xpcf.core.kernels.regression import Fit, fit_design, regress
from xpcf.core.kernels.ridge import OFF
from xpcf.core.kernels.safeguards import drowned, reach
from xpcf.core.kernels.smoother import Smoother

# Standard errors by which an interaction must move the curve to be kept.
INTERACTION_ERRORS = 3.0
# Fuller's constant: an anchor of this over n gives the two-proxy estimators finite moments.
FULLER = 4.0

UNINFORMATIVE = (
    "The outcome is nearly all noise and the proxy does not clearly predict it, so the curve is "
    "not adjusted for the proxy. Confounding may remain; use the back door."
)
HELD_BACK = (
    "The outcome or the proxy is noisy, and one proxy cannot tell which, so the curve stops short "
    "of the full correction. If the outcome has no noise, pass regularization={'anchor': 0}."
)


@dataclass(frozen=True)
class Bridge:
    """The normal equations of a bridge function, for any anchor.

    Attributes
    ----------
    plain : Fit
        The regression, whose features and penalties the bridge shares.
    predicted : ndarray, shape (n, p)
        The regressors as the first stage predicts them.
    gram : ndarray, shape (p, p)
        The equations' matrix at an anchor of 0, before the penalties.
    moments : ndarray, shape (2, p)
        Their right-hand sides at anchors of 0 and 1.
    """

    plain: Fit
    predicted: Floats
    gram: Floats
    moments: Floats
    kernels: dict[str, Features]
    first_stage: float

    @classmethod
    def build(
        cls,
        problem: Problem,
        plain: Fit,
        name: str,
        instrument: Floats,
        tuning: Tuning,
        *,
        two_stage: bool,
    ) -> "Bridge":
        """Set up the two-stage loss or the moment loss, for the instrument called ``name``."""
        width = tuning.bandwidth.get(name, spread(instrument) or 1.0)
        kernel = gaussian_features(instrument, width, tuning, problem.seed)
        design = plain.design
        features = np.hstack([linear_features(instrument), kernel.values])
        stage = _first_stage(problem, design, features, tuning)
        if two_stage:
            predicted = replace(design, proxy=stage(design.proxy)).matrix
            gram = predicted.T @ predicted
        else:
            predicted = stage(design.matrix)
            gram = predicted.T @ design.matrix
        moments = np.stack([problem.outcome @ predicted, problem.outcome @ design.matrix])
        return cls(plain, predicted, gram, moments, {name: kernel}, stage.penalty)

    def solve(self, anchor: float) -> tuple[Floats, Floats]:
        """Return the coefficients and the matrix of the equations that they solve."""
        ridge = self.plain.ridge
        normal = (1 - anchor) * (self.gram + np.diag(ridge.diagonal)) + anchor * ridge.normal
        moment = (1 - anchor) * self.moments[0] + anchor * self.moments[1]
        return linalg.cho_solve(linalg.cho_factor(normal), moment), normal

    def fit(self, anchor: float) -> Fit:
        """Return the bridge function at one anchor."""
        design, ridge = self.plain.design, self.plain.ridge
        coefficients, normal = self.solve(anchor)
        penalties = ridge.penalties | {"first_stage": self.first_stage, "anchor": anchor}
        ridge = replace(ridge, coefficients=coefficients, normal=normal, penalties=penalties)
        mixture = ((1 - anchor, self.predicted), (anchor, design.matrix))
        return Fit(design, ridge, design.kernels | self.kernels, mixture)

    def weakest_anchor(self, distance: float) -> float:
        """Return the least anchor that keeps the curve within ``distance`` of the regression's."""
        metric, k = self.plain.design.curve.metric, self.plain.design.curve.size
        safe = 1.0
        for anchor in np.linspace(1, 0, 51)[1:] ** 2:
            move = (self.solve(anchor)[0] - self.plain.ridge.coefficients)[:k]
            if move @ metric @ move > distance**2:
                break
            safe = float(anchor)
        return safe


def two_proxy_bridge(
    problem: Problem, second_proxy: Floats, tuning: Tuning, *, two_stage: bool
) -> Fit:
    """Fit KPV if ``two_stage``, else PMMR."""
    plain = regress(problem, tuning)
    bridge = Bridge.build(problem, plain, "second_proxy", second_proxy, tuning, two_stage=two_stage)
    anchor = tuning.regularization.get("anchor", FULLER / problem.size)
    return _simplest(problem, bridge, tuning).fit(anchor)


def single_proxy_bridge(
    problem: Problem, tuning: Tuning, *, two_stage: bool
) -> tuple[Fit, Floats, str]:
    """Fit SKPV if ``two_stage``, else SPMMR.

    Also returns the plain regression's residuals, and a note if a safeguard changed the curve.
    """
    plain, blind = regress(problem, tuning), regress(problem.without_proxy(), AUTOMATIC)
    anchor, note = tuning.regularization.get("anchor"), ""
    if anchor is None and drowned(plain, blind):
        off = {name: OFF for name in plain.design.blocks if name != "treatment"}
        tuning = replace(tuning, regularization={**off, **tuning.regularization})
        plain, anchor, note = regress(problem, tuning), 1.0, UNINFORMATIVE

    # Given the treatment this residual is the outcome, on the scale on which it then varies.
    outcome = problem.scale * (problem.outcome - blind.fitted)[:, None]
    bridge = Bridge.build(problem, plain, "outcome", outcome, tuning, two_stage=two_stage)
    bridge = _simplest(problem, bridge, tuning)
    if anchor is None:
        anchor = bridge.weakest_anchor(reach(problem, bridge.plain, blind))
        note = HELD_BACK if anchor > 0 else ""
    return bridge.fit(anchor), problem.restored(problem.outcome - bridge.plain.fitted), note


def _simplest(problem: Problem, full: Bridge, tuning: Tuning) -> Bridge:
    """Drop the interaction unless it clearly changes the bridge's curve.

    A noisy proxy gives the regression an interaction where the bridge has none, and where treatment
    and proxy overlap little, extrapolating it is most of the curve's error.
    """
    if "interaction" in tuning.regularization:
        return full
    plain = fit_design(problem, full.plain.design, {**tuning.regularization, "interaction": OFF})
    additive = replace(full, plain=plain)
    larger, smaller = (bridge.fit(FULLER / problem.size) for bridge in (full, additive))
    change = np.mean((larger.curve - smaller.curve) ** 2)
    noise = np.var(problem.restored(problem.outcome - larger.fitted))
    expected = noise * abs(larger.curve_uncertainty - smaller.curve_uncertainty)
    return full if change > INTERACTION_ERRORS**2 * expected else additive


def _first_stage(problem: Problem, design: Design, instrument: Floats, tuning: Tuning) -> Smoother:
    """Regress the proxy's features on those of the treatment, an instrument and their products."""
    # The proxy may vary faster with the treatment than the outcome does.
    width = min(design.curve.bandwidth, problem.spreads.get("treatment", 0.0))
    curve = Design.build(problem.without_proxy(), {"treatment": width}, tuning).curve
    left, right = strongest_pairs(curve.values, instrument, tuning)
    features = np.hstack(
        [curve.values[:, curve.free :], instrument, curve.values[:, left] * instrument[:, right]]
    )
    penalty = tuning.regularization.get("first_stage")
    return Smoother.fit(
        orthonormal(design.free), features, design.proxy, problem.fixed_effects, penalty
    )
