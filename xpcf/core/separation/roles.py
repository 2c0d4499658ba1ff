"""Test which candidates carry the confounding."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Bools, Floats
from xpcf.core.regression.design import Design
from xpcf.core.regression.diagnostics import partial_r2
from xpcf.core.regression.effect import Regression
from xpcf.core.regression.solver import Estimate, one_by_one

RULES = ("calibrated", "paper", "symmetric")


@dataclass(frozen=True)
class LogPvalues:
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

    def __init__(self, regression: Regression, effect: float, rule: str) -> None:
        design, x, y = regression.design, regression.treatment, regression.outcome
        questions = {
            "calibrated": [(x, design), (y - effect * x, design)],
            "paper": [(x, design), (y, design.adding(x - x.mean()))],
            "symmetric": [(x, design.adding(y - y.mean())), (y, design.adding(x - x.mean()))],
        }
        self.robust = rule == "calibrated"
        self.models = [(series, given.whitened_for(series)) for series, given in questions[rule]]

    def __call__(self, candidates: Floats) -> LogPvalues:
        """Test each column of ``candidates`` on its own."""
        return LogPvalues(*(self._log_pvalues(candidates, *model) for model in self.models))

    def _log_pvalues(self, candidates: Floats, series: Floats, design: Design) -> Floats:
        found = one_by_one(design, candidates, series)
        # Without a value, a covariate already accounts for it.
        known = ~np.isnan(found.value)
        if not self.robust:
            shares, dof = np.zeros(len(known)), design.dof - 1
            shares[known] = [partial_r2(design, each, series) for each in candidates.T[known]]
            found = Estimate(np.sqrt(shares), np.sqrt(np.maximum(1 - shares, 0) / dof), dof)
        return np.where(known, found.log_pvalue, 0)


def passing(
    logs: LogPvalues,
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
    joint = logs.joint
    under = joint <= np.log(threshold)
    if rule != "calibrated":
        return under
    best = np.arange(len(joint)) == np.where(under, shares, -np.inf).argmax()
    beyond_doubt = distinct & (joint <= 2 * np.log(threshold / len(joint)))
    return under & (beyond_doubt | (best & (confounding <= threshold)))


def roles(logs: LogPvalues, passed: Bools, threshold: float) -> list[str]:
    """Give each candidate its role; one that is not a confounder takes its stronger link."""
    bound = np.log(threshold / len(passed))
    return [
        "confounder" if chosen else "neither" if min(x, y) > bound else _SIDES[bool(x <= y)]
        for chosen, x, y in zip(passed, logs.treatment, logs.outcome, strict=True)
    ]


_SIDES = {True: "instrument", False: "outcome only"}
