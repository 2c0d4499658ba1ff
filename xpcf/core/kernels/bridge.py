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
from xpcf.core.kernels.regression import Fit, regress, solve
from xpcf.core.kernels.ridge import OFF
from xpcf.core.kernels.smoother import Smoother

# Noise in the outcome and noise in the proxy look alike to a single-proxy bridge, which corrects
# for both and so overshoots without limit. Even an exact proxy leaves the curve nearer the truth
# than the unadjusted one if the regression's correction is enlarged by less than 100%.
REACH = 0.75
# Deviance that a single proxy must save to be used; about three standard errors.
MIN_EVIDENCE = 9.0
# Standard errors by which an interaction must move the curve to be kept.
INTERACTION_ERRORS = 3.0
# Fuller's constant: an anchor of this over n gives the two-proxy estimators finite moments.
FULLER = 4.0
SE = 1.0

UNINFORMATIVE = (
    "Given the treatment, the proxy does not clearly predict the outcome, so the curve is not "
    "adjusted for it. Confounding may remain; method='backdoor' shows how much."
)
HELD_BACK = (
    "The outcome or the proxy is noisy, and one proxy cannot tell which, so the curve stops short "
    "of the exact bridge. If the outcome has no noise, pass regularization={'anchor': 0}."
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
    normal : ndarray, shape (p, p)
        The equations' matrix at an anchor of 0.
    moments : ndarray, shape (2, p)
        Their right-hand sides at anchors of 0 and 1.
    """

    plain: Fit
    predicted: Floats
    normal: Floats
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
        normal = gram + np.diag(plain.ridge.diagonal)
        return cls(plain, predicted, normal, moments, {name: kernel}, stage.penalty)

    def solve(self, anchor: float) -> tuple[Floats, Floats]:
        """Return the coefficients and the matrix of the equations that they solve."""
        normal = (1 - anchor) * self.normal + anchor * self.plain.ridge.normal
        moment = (1 - anchor) * self.moments[0] + anchor * self.moments[1]
        return linalg.cho_solve(linalg.cho_factor(normal), moment), normal

    def fit(self, anchor: float) -> Fit:
        """Return the bridge function at one anchor."""
        design, ridge = self.plain.design, self.plain.ridge
        coefficients, normal = self.solve(anchor)
        penalties = ridge.penalties | {"first_stage": self.first_stage, "anchor": anchor}
        instruments = (1 - anchor) * self.predicted
        instruments += anchor * design.matrix
        return Fit(
            replace(design, kernels=design.kernels | self.kernels),
            replace(ridge, coefficients=coefficients, normal=normal, penalties=penalties),
            instruments,
            None,
        )

    def weakest_anchor(self, reach: float) -> float:
        """Return the smallest anchor that keeps the curve within ``reach`` of the regression's."""
        metric, k = self.plain.design.curve.metric, self.plain.design.curve.size
        safe = 1.0
        for anchor in np.linspace(1, 0, 51)[1:] ** 2:
            move = (self.solve(anchor)[0] - self.plain.ridge.coefficients)[:k]
            if move @ metric @ move > reach**2:
                break
            safe = float(anchor)
        return safe


def two_proxy_bridge(
    problem: Problem, second_proxy: Floats, tuning: Tuning, *, two_stage: bool
) -> Fit:
    """Fit KPV if ``two_stage``, else PMMR."""
    plain = _simplest_regression(problem, tuning)
    bridge = Bridge.build(problem, plain, "second_proxy", second_proxy, tuning, two_stage=two_stage)
    return bridge.fit(tuning.regularization.get("anchor", FULLER / len(second_proxy)))


def single_proxy_bridge(
    problem: Problem, tuning: Tuning, *, two_stage: bool
) -> tuple[Fit, Floats, str]:
    """Fit SKPV if ``two_stage``, else SPMMR.

    Also returns the plain regression's residuals, and a note if a safeguard changed the curve.
    """
    plain = _simplest_regression(problem, tuning)
    blind = regress(problem.without_proxy(), AUTOMATIC)
    anchor, note = tuning.regularization.get("anchor"), ""
    if anchor is None and blind.ridge.deviance - plain.ridge.deviance < MIN_EVIDENCE:
        off = {name: OFF for name in plain.design.blocks if name != "treatment"}
        plain = regress(problem, replace(tuning, regularization={**off, **tuning.regularization}))
        anchor, note = 1.0, UNINFORMATIVE

    # Given the treatment this residual is the outcome, on the scale on which it then varies.
    outcome = problem.scale * (problem.outcome - blind.fitted)[:, None]
    bridge = Bridge.build(problem, plain, "outcome", outcome, tuning, two_stage=two_stage)
    if anchor is None:
        correction = np.sqrt(np.mean((plain.curve - blind.curve) ** 2))
        error = np.sqrt(max(plain.curve_variance - blind.curve_variance, 0))
        anchor = bridge.weakest_anchor(max(REACH * correction - SE * error, 0))
        note = HELD_BACK if anchor > 0 else ""
    return bridge.fit(anchor), problem.outcome - plain.fitted, note


def _simplest_regression(problem: Problem, tuning: Tuning) -> Fit:
    """Fit the regression, without its interaction unless that clearly changes the curve.

    A noisy proxy makes an interaction where the bridge has none, and where treatment and proxy
    overlap little, its extrapolation is most of the curve's error.
    """
    full = regress(problem, tuning)
    if "interaction" in tuning.regularization:
        return full
    additive = solve(problem, full.design, {**tuning.regularization, "interaction": OFF})
    change = np.mean((full.curve - additive.curve) ** 2)
    noise = abs(full.curve_variance - additive.curve_variance)
    return full if change > INTERACTION_ERRORS**2 * noise else additive


def _first_stage(problem: Problem, design: Design, instrument: Floats, tuning: Tuning) -> Smoother:
    """Regress the proxy's features on those of the treatment, an instrument and their products."""
    # The proxy may vary faster with the treatment than the outcome does.
    width = min(design.curve.bandwidth, spread(problem.treatment))
    curve = Design.build(problem.without_proxy(), {"treatment": width}, tuning).curve
    left, right = strongest_pairs(curve.values, instrument, tuning)
    features = np.hstack(
        [curve.values[:, curve.free :], instrument, curve.values[:, left] * instrument[:, right]]
    )
    penalty = tuning.regularization.get("first_stage")
    return Smoother.fit(orthonormal(design.free), features, design.proxy, penalty)
