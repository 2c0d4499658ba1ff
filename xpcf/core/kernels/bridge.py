"""Bridge functions: models of the outcome whose errors no instrument can predict.

The instrument is the treatment together with a second proxy (KPV, PMMR) or with the outcome
itself (SKPV, SPMMR). With ``loss`` the two-stage or the moment loss, the estimate minimises

    (1 - anchor) * loss + anchor * squared error + penalties,

a k-class estimator that runs from the exact bridge at 0 to the plain regression at 1.

Noise in the proxy makes the regression correct too little, and a bridge makes up for that. But a
single proxy cannot tell that from noise in the outcome, for which it overshoots without limit. Its
safeguards compare two regressions: ``plain`` uses the proxy and ``blind`` does not.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from xpcf.core.arrays import Floats, orthonormal
from xpcf.core.kernels.features import (
    Features,
    gaussian_features,
    linear_features,
    spread,
    strongest_pairs,
)
from xpcf.core.kernels.methods import AUTOMATIC, Tuning
from xpcf.core.kernels.model import KernelFit, Model, regress
from xpcf.core.kernels.problem import Problem
from xpcf.core.kernels.ridge import OFF, Smoother

# Standard errors by which an interaction must move the curve to be kept.
INTERACTION_ERRORS = 3.0
# Fuller's constant: an anchor of this over n gives the two-proxy estimators finite moments.
FULLER = 4.0
# Even with an exact proxy, a correction enlarged by less than 100% is better than none.
ENLARGEMENT = 0.6
# Shares of unexplained variance that count as hardly any noise, and as hardly anything else.
NEARLY_DETERMINISTIC, NEARLY_NOISE = 0.05, 0.99
# Deviance that a proxy must save to be clearly of use; about three standard errors.
CLEAR_EVIDENCE = 9.0
# The treatment's range is cut into at most this many parts of at least this many samples.
MAX_BINS, MIN_BIN = 12, 40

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
    plain : KernelFit
        The regression, whose features and penalties the bridge shares.
    predicted : ndarray, shape (n, p)
        The regressors as the first stage predicts them.
    gram : ndarray, shape (p, p)
        The equations' matrix at an anchor of 0, before the penalties.
    moments : ndarray, shape (2, p)
        Their right-hand sides at anchors of 0 and 1.
    """

    plain: KernelFit
    predicted: Floats
    gram: Floats
    moments: Floats
    kernels: dict[str, Features]
    first_stage: float

    @classmethod
    def build(
        cls, plain: KernelFit, name: str, instrument: Floats, tuning: Tuning, two_stage: bool
    ) -> "Bridge":
        """Set up the two-stage loss or the moment loss, for the instrument called ``name``."""
        model, problem = plain.model, plain.model.problem
        width = tuning.bandwidth.get(name, spread(instrument) or 1.0)
        kernel = gaussian_features(instrument, width, tuning, problem.seed)
        features = np.hstack([linear_features(instrument), kernel.values])
        stage = _first_stage(model, features, tuning)
        if two_stage:
            predicted = replace(model, proxy=stage(model.proxy)).matrix
            gram = predicted.T @ predicted
        else:
            predicted = stage(model.matrix)
            gram = predicted.T @ model.matrix
        outcome = problem.design.prepare(problem.outcome)
        moments = np.stack([outcome @ predicted, outcome @ model.matrix])
        return cls(plain, predicted, gram, moments, {name: kernel}, stage.penalty)

    def solve(self, anchor: float) -> tuple[Floats, Floats]:
        """Return the coefficients and the matrix of the equations that they solve."""
        ridge = self.plain.ridge
        normal = (1 - anchor) * (self.gram + np.diag(ridge.diagonal)) + anchor * ridge.normal
        moment = (1 - anchor) * self.moments[0] + anchor * self.moments[1]
        return linalg.cho_solve(linalg.cho_factor(normal), moment), normal

    def fit(self, anchor: float) -> KernelFit:
        """Return the bridge function at one anchor."""
        coefficients, normal = self.solve(anchor)
        penalties = self.plain.ridge.penalties | {"first_stage": self.first_stage, "anchor": anchor}
        ridge = replace(
            self.plain.ridge, coefficients=coefficients, normal=normal, penalties=penalties
        )
        return KernelFit(self.plain.model, ridge, self.plain.kernels | self.kernels, self.predicted)

    def weakest_anchor(self, distance: float) -> float:
        """Return the least anchor that keeps the curve within ``distance`` of the regression's."""
        metric, k = self.plain.model.curve.metric, self.plain.model.curve.size
        safe = 1.0
        for anchor in np.linspace(1, 0, 51)[1:] ** 2:
            move = (self.solve(anchor)[0] - self.plain.ridge.coefficients)[:k]
            if move @ metric @ move > distance**2:
                break
            safe = float(anchor)
        return safe


def two_proxy_bridge(
    problem: Problem, second_proxy: Floats, tuning: Tuning, *, two_stage: bool
) -> KernelFit:
    """Fit KPV if ``two_stage``, else PMMR."""
    plain = regress(problem, tuning)
    bridge = Bridge.build(plain, "second_proxy", second_proxy, tuning, two_stage)
    anchor = tuning.regularization.get("anchor", FULLER / problem.size)
    return _simplest(bridge, tuning).fit(anchor)


def single_proxy_bridge(
    problem: Problem, tuning: Tuning, *, two_stage: bool
) -> tuple[KernelFit, Floats, str]:
    """Fit SKPV if ``two_stage``, else SPMMR.

    Also returns the plain regression's residuals, and a note if a safeguard changed the curve.
    """
    plain, blind = regress(problem, tuning), regress(problem.without_proxy(), AUTOMATIC)
    anchor, note = tuning.regularization.get("anchor"), ""
    if anchor is None and _drowned(plain, blind):
        off = {name: OFF for name in plain.model.penalized if name != "treatment"}
        tuning = replace(tuning, regularization={**off, **tuning.regularization})
        plain, anchor, note = regress(problem, tuning), 1.0, UNINFORMATIVE

    # Given the treatment this residual is the outcome, on the scale on which it then varies.
    outcome = problem.scale * blind.residuals[:, None]
    bridge = Bridge.build(plain, "outcome", outcome, tuning, two_stage)
    bridge = _simplest(bridge, tuning)
    if anchor is None:
        anchor = bridge.weakest_anchor(_reach(problem, bridge.plain, blind))
        note = HELD_BACK if anchor > 0 else ""
    return bridge.fit(anchor), problem.restored(bridge.plain.residuals), note


def _simplest(full: Bridge, tuning: Tuning) -> Bridge:
    """Drop the interaction unless it clearly changes the bridge's curve.

    A noisy proxy gives the regression an interaction where the bridge has none, and where treatment
    and proxy overlap little, extrapolating it is most of the curve's error.
    """
    if "interaction" in tuning.regularization:
        return full
    model, problem = full.plain.model, full.plain.model.problem
    additive = replace(full, plain=model.fit({**tuning.regularization, "interaction": OFF}))
    larger, smaller = (bridge.fit(FULLER / problem.size) for bridge in (full, additive))
    change = np.mean((larger.curve - smaller.curve) ** 2)
    noise = np.var(problem.restored(larger.residuals))
    expected = noise * abs(larger.curve_uncertainty - smaller.curve_uncertainty)
    return full if change > INTERACTION_ERRORS**2 * expected else additive


def _first_stage(model: Model, instrument: Floats, tuning: Tuning) -> Smoother:
    """Regress the proxy's features on those of the treatment, an instrument and their products."""
    problem = model.problem
    # The proxy may vary faster with the treatment than the outcome does.
    width = min(model.curve.bandwidth, problem.spreads.get("treatment", 0.0))
    curve = Model.build(problem.without_proxy(), {"treatment": width}, tuning).curve
    left, right = strongest_pairs(curve.values, instrument, tuning)
    features = np.hstack(
        [curve.values[:, curve.free :], instrument, curve.values[:, left] * instrument[:, right]]
    )
    penalty = tuning.regularization.get("first_stage")
    return Smoother.fit(
        orthonormal(model.free), features, model.proxy, problem.design.fixed_effects, penalty
    )


def _drowned(plain: KernelFit, blind: KernelFit) -> bool:
    """Tell whether the outcome is so noisy that adjusting would add more error than it removes."""
    evidence = blind.ridge.deviance - plain.ridge.deviance
    return blind.ridge.variance > NEARLY_NOISE and evidence < CLEAR_EVIDENCE


def _reach(problem: Problem, plain: KernelFit, blind: KernelFit) -> float:
    """Return how far, as a root mean square, the bridge's curve may lie from the regression's."""
    enlargement = ENLARGEMENT
    explained = blind.ridge.variance - plain.ridge.variance
    if plain.ridge.variance < NEARLY_DETERMINISTIC and explained > 0:
        # At a fixed treatment, what is not noise comes from the confounder. The regression
        # explains only part of that, and its correction falls short in the same proportion.
        noise = _noise_ceiling(problem.treatment, problem.restored(blind.residuals))
        enlargement = max(enlargement, (blind.ridge.variance - noise) / explained - 1)
    correction = np.sqrt(np.mean((plain.curve - blind.curve) ** 2))
    error = np.sqrt(
        plain.ridge.variance * max(plain.curve_uncertainty - blind.curve_uncertainty, 0)
    )
    return max(enlargement * correction - 2 * error, 0.0)


def _noise_ceiling(treatment: Floats, residuals: Floats) -> float:
    """Bound the variance of additive noise by that of the residuals where they are smallest."""
    count = int(np.clip(len(treatment) // MIN_BIN, 1, MAX_BINS))
    bins = np.array_split(residuals[np.argsort(treatment, kind="stable")], count)
    # An upper confidence limit in every bin, since the smallest of several is biased low.
    return min(part @ part / special.chdtri(len(part), 0.999) for part in bins)
