"""Test whether there is confounding at all, and which candidates carry it."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Bools, Floats, orthonormal, residual
from xpcf.core.effect import Estimate, Samples, regress, regressions
from xpcf.core.persistence import fit_noise

RULES = ("calibrated", "paper", "symmetric")


def confounding_pvalue(samples: Samples, components: Floats, ranks: set[int]) -> float:
    """Test whether adjusting for the leading ``components`` moves the effect by more than chance.

    Nothing here is fitted to the two series, so the test holds for any way of naming the
    confounder. With several ``ranks`` the smallest p-value gets Bonferroni's correction.
    """
    design = np.column_stack([samples.controls, samples.treatment])
    noise = fit_noise(samples.outcome, design, samples.steps)
    x, y, controls = map(noise.whiten, (samples.treatment, samples.outcome, samples.controls))
    plain = regress(x, y, controls)
    logs = []
    for rank in ranks:
        full = regress(x, y, np.column_stack([controls, noise.whiten(components[:, :rank])]))
        # Chance enters twice: through the outcome's noise, which the two slopes weigh differently,
        # and through the field's part of the outcome.
        through_noise = (plain.weights - full.weights) * full.errors
        through_field = plain.weights * (plain.residuals - full.residuals)
        variance = through_noise @ through_noise + through_field @ through_field
        variance *= _memory_factor(through_noise + through_field, samples)
        dof = len(x) - full.leverage.sum()
        logs.append(Estimate(plain.value - full.value, float(np.sqrt(variance)), dof).log_pvalue)
    return min(1.0, len(logs) * float(np.exp(min(logs))))


def _memory_factor(influence: Floats, samples: Samples) -> float:
    """Return how much autocorrelation that survived whitening inflates the variance of a sum."""
    ones = np.ones(len(influence))
    weights = fit_noise(influence, ones[:, None], samples.steps).innovation_weights(ones)
    return max(1.0, float(np.mean(weights**2)))


@dataclass(frozen=True)
class Evidence:
    """Logarithms of each candidate's p-values, as a cause of the treatment and of the outcome."""

    treatment: Floats
    outcome: Floats

    @property
    def joint(self) -> Floats:
        """Logarithm of the sum of the two p-values."""
        return np.logaddexp(self.treatment, self.outcome)


class Tester:
    """The two regressions of a selection rule, with their noise models fitted once.

    The paper asks whether a candidate explains the outcome given the treatment. Conditioning on
    the treatment links instruments to the confounder, so the calibrated rule asks instead whether
    it explains the outcome less the estimated ``effect``.
    """

    def __init__(self, samples: Samples, effect: float, rule: str) -> None:
        x, y = samples.treatment, samples.outcome
        questions: dict[str, list[tuple[Floats, list[Floats]]]] = {
            "calibrated": [(x, []), (y - effect * x, [])],
            "paper": [(x, []), (y, [x])],
            "symmetric": [(x, [y]), (y, [x])],
        }
        self.robust = rule == "calibrated"
        self.models = []
        for response, given in questions[rule]:
            design = np.column_stack([samples.controls, *given])
            noise = fit_noise(response, design, samples.steps)
            self.models.append((noise, noise.whiten(response), orthonormal(noise.whiten(design))))

    def __call__(self, candidates: Floats) -> Evidence:
        """Test each column of ``candidates`` on its own."""
        logs = [
            [self._log_pvalue(z, response, basis) for z in noise.whiten(candidates).T]
            for noise, response, basis in self.models
        ]
        return Evidence(*np.array(logs))

    def _log_pvalue(self, candidate: Floats, response: Floats, basis: Floats) -> float:
        if np.linalg.norm(residual(candidate, basis)) < 1e-7 * np.linalg.norm(candidate):
            return 0.0  # A covariate already accounts for it.
        fitted = next(regressions(candidate, response, basis, np.empty((len(basis), 0))))
        if self.robust:
            return fitted.estimate().log_pvalue
        dof = len(basis) - basis.shape[1] - 1
        stderr = np.linalg.norm(fitted.weights) * np.linalg.norm(fitted.residuals) / np.sqrt(dof)
        return Estimate(fitted.value, float(stderr), dof).log_pvalue


def passing(
    evidence: Evidence, distinct: Bools, confounding: float, threshold: float, rule: str
) -> Bools:
    """Tell which candidates count as confounders.

    The paper's rules take all under the threshold. The calibrated rule takes the best of those
    if there is confounding overall, and any ``distinct`` one under the square of Bonferroni's
    bound, which allows for twice the variance: an estimated source holds traces of the others.
    """
    joint = evidence.joint
    under = joint <= np.log(threshold)
    if rule != "calibrated":
        return under
    best = np.arange(len(joint)) == joint.argmin()
    beyond_doubt = distinct & (joint <= 2 * np.log(threshold / len(joint)))
    return under & (beyond_doubt | (best & (confounding <= threshold)))


def roles(evidence: Evidence, passed: Bools, threshold: float) -> list[str]:
    """Give each candidate its role; one that is not a confounder takes its stronger link."""
    bound = np.log(threshold / len(passed))
    return [
        "confounder" if chosen else "neither" if min(x, y) > bound else _SIDES[bool(x <= y)]
        for chosen, x, y in zip(passed, evidence.treatment, evidence.outcome, strict=True)
    ]


_SIDES = {True: "instrument", False: "outcome only"}
