"""Test which candidates carry the confounding."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Bools, Floats, orthonormal, residual
from xpcf.core.regression.persistence import fit_noise
from xpcf.core.regression.samples import Samples
from xpcf.core.regression.solver import Estimate, solve

RULES = ("calibrated", "paper", "symmetric")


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
        self.robust, self.samples = rule == "calibrated", samples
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
        fitted = solve(candidate, response, basis, self.samples.absorbed.leverage)
        if self.robust:
            return float(fitted.estimate().log_pvalue)
        dof = self.samples.spare(basis) - 1
        stderr = np.linalg.norm(fitted.weights) * np.linalg.norm(fitted.residuals) / np.sqrt(dof)
        return float(Estimate(fitted.value, stderr, dof).log_pvalue)


def passing(
    evidence: Evidence,
    distinct: Bools,
    shares: Floats,
    confounding: float,
    threshold: float,
    rule: str,
) -> Bools:
    """Tell which candidates count as confounders.

    The paper's rules take all under the threshold. If there is confounding overall, the calibrated
    rule takes the one of those that has the largest of the ``shares`` of the bias. It also takes
    any ``distinct`` one under the square of Bonferroni's bound, which allows for twice the
    variance: an estimated source holds traces of the others.
    """
    joint = evidence.joint
    under = joint <= np.log(threshold)
    if rule != "calibrated":
        return under
    best = np.arange(len(joint)) == np.where(under, shares, -np.inf).argmax()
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
