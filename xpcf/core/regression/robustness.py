"""What a confounder outside the field could do, and what chance alone would."""

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, orthonormal, residual
from xpcf.core.regression.effect import Regression
from xpcf.core.regression.persistence import fit_noise
from xpcf.core.regression.solver import Estimate, solve, with_absorbed


class Sensitivity:
    """Omitted-variable bias in partial R², after Cinelli and Hazlett (2020), on whitened data."""

    def __init__(self, regression: Regression, effect: Estimate) -> None:
        self.regression, self.effect = regression, effect
        samples, whiten = regression.samples, regression.noise.whiten
        self.x, self.y = whiten(samples.treatment), whiten(samples.outcome)
        basis = regression.basis()
        fitted = solve(self.x, self.y, basis)
        # The spread of what is left of the outcome, over that of what is left of the treatment.
        self.scale = float(np.linalg.norm(fitted.residuals) * np.linalg.norm(fitted.weights))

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
        components, whiten = self.regression.components, self.regression.noise.whiten
        others = residual(components, orthonormal(confounder))
        if components.shape[1]:
            others = np.linalg.svd(others, full_matrices=False)[0][:, :-1]
        design = whiten(np.hstack([self.regression.samples.controls, others]))
        z = whiten(confounder)
        on_x, on_y = _partial_r2(z, self.x, design), _partial_r2(z, self.y, np.c_[design, self.x])
        if on_x >= 0.5:  # Its twin could hold all that is left of the treatment.
            return 1.0, 1.0
        link = on_x / (1 - on_x)
        return link, min((1 + link) / (1 - link) * on_y / (1 - on_y), 1.0)


def _partial_r2(z: Floats, response: Floats, design: Floats) -> float:
    first, second = residual(np.column_stack([z, response]), orthonormal(design)).T
    return float((first @ second) ** 2 / (first @ first) / (second @ second))


def placebo_effects(regression: Regression, draws: int, seed: int) -> Floats:
    """Re-estimate the effect with surrogate treatments that cannot have one.

    A surrogate keeps the treatment's link to the field, and the autocorrelation and changing
    spread of the rest: only the signs of its innovations are drawn anew.
    """
    samples, noise, absorbed = regression.samples, regression.noise, regression.samples.absorbed
    design = np.hstack([samples.controls, regression.components])
    memory = fit_noise(samples.treatment, design, samples.steps)
    basis = memory.basis(design)
    spare = np.maximum(1 - with_absorbed(np.sum(basis**2, axis=1), absorbed.leverage), 1e-8)
    innovations = residual(memory.whiten(samples.treatment), basis) / np.sqrt(spare)
    basis = noise.basis(design)
    outcome = residual(noise.whiten(samples.outcome), basis)
    rng, effects = np.random.default_rng(seed), []
    for size in np.diff([*range(0, draws, 100), draws]):
        signs = rng.choice([-1.0, 1.0], (len(outcome), size))
        surrogates = absorbed.remove(memory.colour(signs * innovations[:, None]))
        surrogates = residual(noise.whiten(surrogates), basis)
        effects.append(outcome @ surrogates / np.sum(surrogates**2, axis=0))
    return np.concatenate(effects)
