"""Name the confounders: choose a reduction, then rank and test its candidates."""

from dataclasses import dataclass, field, replace

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.gradient import Descent, GradientSettings, descend
from xpcf.core.reductions import REDUCTIONS, Problem, lagged_covariances
from xpcf.core.selection import Evidence, Tester, passing, roles
from xpcf.core.stability import refits, stability

METHODS = ("auto", *REDUCTIONS, "gd")
TITLES = {name: each.title for name, each in REDUCTIONS.items()} | {"gd": "gradient descent"}
# `auto` trusts a rotation with this many samples to a candidate, and this stability.
SAMPLES_PER_CANDIDATE, STABLE = 10, 0.95
# Where the field holds more than the candidates, they must carry this much of the bias.
MOST_OF_BIAS = 0.7


@dataclass(frozen=True)
class Candidates:
    """The candidates of one reduction.

    Attributes
    ----------
    method : str
    weights : ndarray, shape (k, c)
        Of unit length, and signed so that each candidate rises with the treatment.
    order : ndarray of int
        Best first.
    evidence : Evidence
        NaN for candidates that are fitted to the series, to which ordinary tests do not apply.
    pvalue, stability, passed, role
        For each candidate.
    reason : str
        Why this method was used.
    descent : Descent or None
    """

    method: str
    weights: Floats
    order: Ints
    evidence: Evidence
    pvalue: Floats
    stability: Floats
    passed: Bools
    role: list[str]
    reason: str = "as requested"
    descent: Descent | None = None


@dataclass(frozen=True)
class Namer:
    """Everything that naming needs. ``confounding`` is the p-value of there being none."""

    problem: Problem
    tester: Tester
    confounding: float
    threshold: float
    rule: str
    n_confounders: int | None
    gradient: GradientSettings = field(default_factory=GradientSettings)

    def candidates(self, method: str) -> Candidates:
        """Run one of `METHODS`."""
        if method == "auto":
            return self._auto()
        if method == "gd":
            return self._gradient_descent()
        reduction = REDUCTIONS[method]
        weights = reduction.weights(self.problem)
        if not reduction.fitted:
            weights = weights[:, np.argsort(-self.problem.energy @ weights**2, kind="stable")]
        return self._judge(method, weights, refits(self.problem, reduction), reduction.fitted)

    def _judge(
        self, method: str, weights: Floats, others: list[Floats], fitted: bool
    ) -> Candidates:
        scores = self.problem.scores
        weights = weights / np.linalg.norm(weights, axis=0)
        weights *= np.where(self.problem.treatment @ scores @ weights < 0, -1, 1)
        evidence = self.tester(scores @ weights)
        order, pvalue = np.argsort(evidence.joint), np.minimum(np.exp(evidence.joint), 1)
        passed = passing(evidence, self.confounding, self.threshold, self.rule)
        role = roles(evidence, passed, self.threshold)
        if fitted and self.rule == "calibrated":
            # Only the test of confounding as a whole is valid, and it speaks for one candidate.
            order = order if method == "pls" else np.arange(len(order))
            evidence = Evidence(*np.full((2, len(order)), np.nan))
            pvalue, role = np.full(len(order), np.nan), ["not tested"] * len(order)
            pvalue[order[0]] = self.confounding
            passed = pvalue <= self.threshold
            role[order[0]] = "confounder" if passed.any() else "neither"
        stable = stability(weights, others)
        return Candidates(method, weights, order, evidence, pvalue, stable, passed, role)

    def _auto(self) -> Candidates:
        """Take the first rotation that the data pin down; failing that, the shared mode."""
        n, k = len(self.problem.steps), self.problem.n_components
        reason = f"{n} samples are too few to separate {k} sources"
        if k == 1:
            reason = "there is a single candidate"
        elif n >= SAMPLES_PER_CANDIDATE * k:
            verdicts = []
            for method in ("ica", "sobi") if self._has_memory() else ("ica",):
                found = self.candidates(method)
                stable = found.stability[found.order[0]]
                if stable < STABLE:
                    verdicts.append(f"{method.upper()} is unstable ({stable:.2f})")
                elif not self._carries_bias(found):
                    verdicts.append(f"{method.upper()} spreads the confounding over many sources")
                else:
                    return replace(
                        found, reason=f"chosen since its best source is stable ({stable:.2f})"
                    )
            reason = " and ".join(verdicts)
        return replace(self.candidates("shared"), reason=f"chosen since {reason}")

    def _has_memory(self) -> bool:
        lagged = lagged_covariances(self.problem.leading, self.problem.steps)[0]
        k = len(lagged)
        # For white series the left side is chi-squared, of mean k (k + 1) / 2.
        return bool(len(self.problem.steps) * np.sum(lagged**2) > k * (k + 1) + 10)

    def _carries_bias(self, found: Candidates) -> bool:
        chosen = found.passed | (np.arange(len(found.order)) == found.order[0])
        share = bias_shares(self.problem, found.weights)[chosen].sum()
        return self.problem.closed or bool(MOST_OF_BIAS <= share <= 1 / MOST_OF_BIAS)

    def _gradient_descent(self) -> Candidates:
        problem, others = self.problem, refits(self.problem, REDUCTIONS["ica"])
        start = self._judge("ica", REDUCTIONS["ica"].weights(problem), others, fitted=False)
        descent = descend(
            problem.leading,
            problem.treatment,
            problem.outcome,
            start.weights[: problem.n_components, start.order],
            settings=self.gradient,
            seed=problem.seed,
            n_confounders=self.n_confounders or max(int(start.passed.sum()), 1),
        )
        found = self._judge("gd", problem.embed(descent.weights), others, fitted=True)
        if self.rule == "calibrated" and start.passed.any():
            # The ICA sources are not fitted to the series, so their tests say how many there are.
            count = min(int(start.passed.sum()), len(found.order))
            passed = np.arange(len(found.order)) < count
            pvalue = np.where(passed, start.pvalue[start.order[: len(passed)]], np.nan)
            role = ["confounder" if each else "not tested" for each in passed]
            found = replace(found, passed=passed, pvalue=pvalue, role=role)
        return replace(found, descent=descent)


def bias_shares(problem: Problem, weights: Floats) -> Floats:
    """Return the share of the gap between plain and adjusted slope that each candidate carries."""
    x, rest = problem.treatment, problem.remainder
    candidates = problem.scores @ weights
    with np.errstate(divide="ignore", invalid="ignore"):
        return (x @ candidates) * (rest @ candidates) / (len(x) * (x @ rest))
