"""Checks of a regression: confounding, overlap, sensitivity and placebo."""

from dataclasses import replace

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, orthonormal, residual
from xpcf.core.regression.design import Design
from xpcf.core.regression.effect import Effect, Regression
from xpcf.core.regression.solver import Estimate, Solution

# Two slopes that differ by less than this share are one.
ROUNDING = 1e-9
# Shares of a series' variance, left by the whole field, under which a fit stops and warns.
REFUSE_BELOW, WARN_BELOW = 0.015, 0.05
# To find that share, so much of the record is spared from the PCs, and at least so many samples.
SPARED_SHARE, SPARED = 0.2, 6


def confounding_pvalue(unadjusted: Regression, plain: Estimate, effect: Effect) -> float:
    """Test whether the effect lies further than chance from the ``plain`` slope."""
    slope = unadjusted.solve()
    # What single samples do not show of its error, which is persistence, counts in full.
    slope = replace(slope, further=max(plain.stderr**2 - slope.estimate.stderr**2, 0))
    adjusted = effect.solution.among(effect.regression.design.rows)
    return _moved(slope, adjusted, min(plain.dof, adjusted.dof))


def field_pvalue(unadjusted: Regression, components: Floats, ranks: set[int]) -> float:
    """Test whether adjusting for the leading ``components`` moves the whitened, static slope.

    Nothing here is fitted to the two series, so the test holds for any way of naming the
    confounder. With several ``ranks`` the smallest p-value gets Bonferroni's correction.
    """
    design = unadjusted.design.whitened_for(unadjusted.outcome, unadjusted.treatment)
    white = replace(unadjusted, design=design)
    plain, given = white.solve(), (white.given(components[:, :rank]) for rank in ranks)
    return min(len(ranks) * min(_moved(plain, each.solve(), each.design.dof) for each in given), 1)


def _moved(before: Solution, after: Solution, dof: float) -> float:
    change = (before - after).estimate
    change = Estimate(change.value, max(change.stderr, ROUNDING * abs(before.value)), dof)
    return float(np.nan_to_num(np.exp(change.log_pvalue), nan=1.0))


def surviving_share(design: Design, series: Floats, columns: Floats) -> float:
    """Return the share of a series' variance, given a design, that further ``columns`` leave."""
    return min(float(design.given(columns).variance(series) / design.variance(series)), 1.0)


def beyond_field(design: Design, series: Floats, components: Floats) -> float:
    """Return the share of a series that lies outside the field, using nearly all of its PCs.

    Many persistent PCs explain any persistent series by chance, so a small share must hold after
    whitening too.
    """
    dof, rest = design.dof, design.residuals(series)
    deep = components[:, : dof - max(int(SPARED_SHARE * dof), SPARED)]
    left = rest @ rest - np.sum((deep.T @ rest) ** 2)
    share = float(max(left, 0) / (dof - deep.shape[1]) / (rest @ rest / dof))
    if not REFUSE_BELOW / 100 < share < WARN_BELOW:
        return share
    return max(share, surviving_share(design.whitened_for(rest), rest, deep))


class Sensitivity:
    """Omitted-variable bias in partial R², after Cinelli and Hazlett (2020), on whitened data."""

    def __init__(self, regression: Regression, effect: Estimate) -> None:
        self.regression, self.effect = regression, effect
        x, y = regression.design.residuals(np.c_[regression.treatment, regression.outcome]).T
        # The spread of what is left of the outcome, over that of what is left of the treatment.
        self.scale = float(np.linalg.norm(residual(y, orthonormal(x))) / np.linalg.norm(x))

    def bias(self, treatment_r2: Floats, outcome_r2: Floats) -> Floats:
        """Return the size of the bias from a confounder that explains these shares."""
        return self.scale * np.sqrt(outcome_r2 * treatment_r2 / (1 - treatment_r2))

    def robustness(self, confidence: float | None = None) -> float:
        """Return the share of both series that takes the estimate, or its interval, to zero."""
        margin = 0 if confidence is None else special.stdtrit(self.effect.dof, (1 + confidence) / 2)
        f = max(abs(self.effect.value) - margin * self.effect.stderr, 0) / self.scale
        return float((np.sqrt(f**4 + 4 * f**2) - f**2) / 2)

    def benchmark(self, confounder: Floats) -> tuple[float, float]:
        """Bound the shares of a missed confounder that is as strong as a found one.

        The found one's own shares would understate them: they are measured with the missed one
        still in the noise, and the treatment, a collider, links the two (their section 4.4).
        """
        design, x, y = self.regression.design, self.regression.treatment, self.regression.outcome
        others = residual(design.components, orthonormal(confounder))
        if others.size:
            others = np.linalg.svd(others, full_matrices=False)[0][:, :-1]
        design = design.given(others)
        on_x, on_y = partial_r2(design, confounder, x), partial_r2(design.adding(x), confounder, y)
        if on_x >= 0.5:  # Its twin could hold all that is left of the treatment.
            return 1.0, 1.0
        link = on_x / (1 - on_x)
        return link, min((1 + link) / (1 - link) * on_y / (1 - on_y), 1.0)


def partial_r2(design: Design, first: Floats, second: Floats) -> float:
    """Return the squared correlation of what a design leaves of two series."""
    first, second = design.residuals(np.c_[first, second]).T
    return float((first @ second) ** 2 / (first @ first) / (second @ second))


def placebo_effects(regression: Regression, draws: int, seed: int) -> Floats:
    """Re-estimate the effect with surrogate treatments that cannot have one.

    A surrogate keeps the treatment's link to the field, and the autocorrelation and changing
    spread of the rest: only the signs of its innovations are drawn anew, one for each time step.
    """
    design, fixed = regression.design, regression.design.fixed_effects
    white = design.whitened_for(regression.treatment)
    assert white.whitening is not None
    freedom = np.maximum(1 - fixed.added_to(white.leverage), 1e-8)
    freedom = freedom / np.maximum(1 - fixed.sharing, 1e-8)
    innovations = white.residuals(regression.treatment) / np.sqrt(freedom)
    period = fixed.period if fixed else np.arange(len(innovations))
    outcome, rng, effects = design.residuals(regression.outcome), np.random.default_rng(seed), []
    for size in np.diff([*range(0, draws, 100), draws]):
        signs = rng.choice([-1.0, 1.0], (period.max() + 1, size))[period]
        surrogates = design.residuals(white.whitening.colour(signs * innovations[:, None]))
        effects.append(outcome @ surrogates / np.sum(surrogates**2, axis=0))
    return np.concatenate(effects)
