"""Name the confounders: choose a reduction, then rank and test its candidates."""

from dataclasses import dataclass, field, replace

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.gradient import Descent, GradientSettings, descend
from xpcf.core.reductions import REDUCTIONS, Problem
from xpcf.core.selection import RULES as RULES
from xpcf.core.selection import Evidence, Tester, passing, roles
from xpcf.core.stability import beyond_mixing, memories_differ, refits, shape_identifies, stability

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
        return self._assess(method, REDUCTIONS[method].weights(self.problem))

    def _assess(self, method: str, weights: Floats) -> Candidates:
        reduction = REDUCTIONS[method]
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
        stable = stability(weights, others)
        distinct = np.ones(len(order), bool)
        if method in ("ica", "sobi"):
            distinct = beyond_mixing(self.problem, weights, stable)
        passed = passing(evidence, distinct, self.confounding, self.threshold, self.rule)
        role = roles(evidence, passed, self.threshold)
        if fitted and self.rule == "calibrated":
            # Only the test of confounding as a whole is valid, and it speaks for one candidate.
            order = order if method == "pls" else np.arange(len(order))
            evidence = Evidence(*np.full((2, len(order)), np.nan))
            pvalue, role = np.full(len(order), np.nan), ["not tested"] * len(order)
            pvalue[order[0]] = self.confounding
            passed = pvalue <= self.threshold
            role[order[0]] = "confounder" if passed.any() else "neither"
        return Candidates(method, weights, order, evidence, pvalue, stable, passed, role)

    def _auto(self) -> Candidates:
        """Take the first rotation that the data pin down; failing that, the shared mode."""
        n, k = len(self.problem.steps), self.problem.n_components
        reasons = []
        if k == 1:
            reasons.append("there is a single candidate")
        elif n < SAMPLES_PER_CANDIDATE * k:
            reasons.append(f"{n} samples are too few to separate {k} sources")
        else:
            for method in ("ica", "sobi") if memories_differ(self.problem) else ("ica",):
                found = self._try(method)
                if isinstance(found, Candidates):
                    return found
                reasons.append(found)
        return replace(self.candidates("shared"), reason=f"chosen since {' and '.join(reasons)}")

    def _try(self, method: str) -> Candidates | str:
        """Return a rotation's candidates if they can be trusted, and otherwise why not."""
        weights = REDUCTIONS[method].weights(self.problem)
        best = int(self.tester(self.problem.scores @ weights).joint.argmin())
        if method == "ica" and not shape_identifies(self.problem, weights, best):
            return "the sources are too nearly Gaussian for ICA"
        found = self._assess(method, weights)
        stable = found.stability[found.order[0]]
        if stable < STABLE:
            return f"{method.upper()} is unstable ({stable:.2f})"
        if not self._carries_bias(found):
            return f"{method.upper()} spreads the confounding over many sources"
        return replace(found, reason=f"chosen since its best source is stable ({stable:.2f})")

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
