"""The effect in groups of samples that share one adjustment, and a test that it is the same."""

from dataclasses import replace

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, Ints, orthonormal, residual
from xpcf.core.fixed_effects import Background
from xpcf.core.regression.effect import Correction, Regression
from xpcf.core.regression.solver import Estimate, solve_partialled, with_absorbed
from xpcf.core.spectrum import MIN_DOF
from xpcf.errors import InputError

# A group with fewer samples gets no estimate.
FEWEST = 10
# A column of which less than this share of its length is left repeats the other controls.
REPEATED = 1e-6


class Groups:
    """A regression whose slope may differ between groups.

    The controls keep one set of coefficients. But a confounder may be stronger in one group than in
    another, so each also gets its own mean, and its own slopes on what the controls predict of the
    two series.

    Parameters
    ----------
    regression : Regression
    effect : Estimate
        Its own estimate, with corrections that the groups are to share.
    background : Background
        On the regression's samples.
    treatment : ndarray
        Its values there.
    """

    def __init__(
        self, regression: Regression, effect: Estimate, background: Background, treatment: Floats
    ) -> None:
        samples, noise = self.samples, self.noise = regression.samples, regression.noise
        self.basis = regression.basis()
        self.leverage = np.einsum("ij,ij->i", self.basis, self.basis)
        left = residual(noise.whiten(samples.series), self.basis)
        pooled = regression.plain(self.basis)
        self.outcome, self.correction = left[:, 1], Correction.between(pooled, effect)

        predicted = background.remove(samples.series - noise.colour(left))
        predicted[:, 1] -= pooled.value * predicted[:, 0]
        own = replace(background, absorbed=replace(background.absorbed, shared=np.empty(0, int)))
        self.treatment = own.remove(treatment)
        columns = [np.ones(len(left)), *(predicted / samples.series.std(axis=0)).T]
        # Members may follow the forced signal more or less strongly. Two are too few to tell.
        if (shared := samples.absorbed.shared).size:
            forced = (self.treatment - background.remove(treatment)) / self.treatment.std()
            columns.append(forced * (np.bincount(shared)[shared] > 2))
        self.controls = np.transpose(columns)

    def estimate(self, group: Ints, count: int) -> tuple[Estimate, float]:
        """Return the effect in groups 0 to ``count - 1``, and the p-value of their being equal.

        Samples in group -1, and those of groups that are too small, have a slope of their own.
        """
        found = Estimate(*np.full((3, count), np.nan))
        wanted = np.flatnonzero(np.bincount(group[group >= 0], minlength=count) >= FEWEST)
        inside = group[:, None] == wanted
        inside = np.column_stack([inside, ~inside.any(axis=1)])
        more = (self._left(inside * control[:, None]) for control in self.controls.T)
        more_basis = orthonormal(*(m[:, np.linalg.norm(m, axis=0) > REPEATED] for m in more))
        x = residual(self._left(inside * self.treatment[:, None]), more_basis)
        varies = np.linalg.norm(x, axis=0) > REPEATED * np.linalg.norm(self.treatment)
        x, wanted = x[:, varies], wanted[varies[:-1]]
        if not wanted.size:
            return found, np.nan
        if self.samples.spare(self.basis) - more_basis.shape[1] - x.shape[1] < MIN_DOF:
            raise InputError(
                f"{len(wanted)} groups are too many: the adjustment leaves only "
                f"{self.samples.spare(self.basis)} degrees of freedom. Use fewer groups, or fit "
                "with a lower rank=."
            )
        leverage = self.leverage + np.einsum("ij,ij->i", more_basis, more_basis)
        leverage = with_absorbed(leverage, self.samples.absorbed.leverage)
        y = residual(self.outcome, more_basis)
        fitted = solve_partialled(x, y, leverage, x, y)
        own = fitted.estimate(len(self.noise.partial))[: len(wanted)]
        influence = fitted.weights[:, : len(wanted)] * fitted.errors[:, None]
        influence *= own.stderr / np.linalg.norm(influence, axis=0)
        found.value[wanted], found.dof[wanted] = own.value + self.correction.shift, own.dof
        found.stderr[wanted] = np.sqrt(own.stderr**2 + self.correction.variance)
        return found, equality_pvalue(own, influence.T @ influence)

    def _left(self, columns: Floats) -> Floats:
        return residual(self.noise.whiten(self.samples.absorbed.remove(columns)), self.basis)


def equality_pvalue(estimates: Estimate, covariance: Floats) -> float:
    """Test that estimates are equal, allowing for the error of their variances (Welch 1951)."""
    count = len(covariance)
    if count < 2:
        return np.nan
    contrasts = np.diff(np.eye(count), axis=0)
    gaps = contrasts @ estimates.value
    statistic = gaps @ np.linalg.solve(contrasts @ covariance @ contrasts.T, gaps) / (count - 1)
    weights = 1 / covariance.diagonal()
    doubt = np.sum((1 - weights / weights.sum()) ** 2 / estimates.dof) / (count**2 - 1)
    return float(
        special.fdtrc(count - 1, 1 / (3 * doubt), statistic / (1 + 2 * (count - 2) * doubt))
    )
