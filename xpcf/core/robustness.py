"""What a confounder outside the field could do, and what chance alone would."""

import numpy as np
from scipy import stats

from xpcf.core.arrays import Floats, orthonormal, residual
from xpcf.core.effect import Estimate, Samples, regress
from xpcf.core.persistence import Noise, fit_noise


class Sensitivity:
    """Omitted-variable bias in partial R², after Cinelli and Hazlett (2020), on whitened data."""

    def __init__(
        self, samples: Samples, components: Floats, noise: Noise, effect: Estimate
    ) -> None:
        self.samples, self.components, self.noise, self.effect = samples, components, noise, effect
        self.x, self.y = noise.whiten(samples.treatment), noise.whiten(samples.outcome)
        self.design = noise.whiten(np.hstack([samples.controls, components]))
        fitted = regress(self.x, self.y, self.design)
        # The spread of what is left of the outcome, over that of what is left of the treatment.
        self.scale = float(np.linalg.norm(fitted.residuals) * np.linalg.norm(fitted.weights))

    def bias(self, treatment_r2: Floats, outcome_r2: Floats) -> Floats:
        """Return the size of the bias from a confounder that explains these shares."""
        return self.scale * np.sqrt(outcome_r2 * treatment_r2 / (1 - treatment_r2))

    def robustness(self, confidence: float | None = None) -> float:
        """Return the share of both series that takes the estimate, or its interval, to zero."""
        margin = 0 if confidence is None else stats.t.ppf((1 + confidence) / 2, self.effect.dof)
        f = max(abs(self.effect.value) - margin * self.effect.stderr, 0) / self.scale
        return float((np.sqrt(f**4 + 4 * f**2) - f**2) / 2)

    def benchmark(self, confounder: Floats) -> tuple[float, float]:
        """Return the shares that a found confounder would explain, had it been left out."""
        others = residual(self.components, orthonormal(confounder[:, None]))
        if self.components.shape[1]:
            others = np.linalg.svd(others, full_matrices=False)[0][:, :-1]
        design = self.noise.whiten(np.hstack([self.samples.controls, others]))
        z = self.noise.whiten(confounder)
        return _partial_r2(z, self.x, design), _partial_r2(z, self.y, np.c_[design, self.x])


def _partial_r2(z: Floats, response: Floats, design: Floats) -> float:
    first, second = residual(np.column_stack([z, response]), orthonormal(design)).T
    return float((first @ second) ** 2 / (first @ first) / (second @ second))


def placebo_effects(
    samples: Samples, components: Floats, noise: Noise, draws: int, seed: int
) -> Floats:
    """Re-estimate the effect with surrogate treatments that cannot have one.

    A surrogate keeps the treatment's link to the field, and the autocorrelation and changing
    spread of the rest: only the signs of its innovations are drawn anew.
    """
    design = np.hstack([samples.controls, components])
    memory = fit_noise(samples.treatment, design, samples.steps)
    basis = orthonormal(memory.whiten(design))
    spare = np.maximum(1 - np.sum(basis**2, axis=1), 1e-8)
    innovations = residual(memory.whiten(samples.treatment), basis) / np.sqrt(spare)
    basis = orthonormal(noise.whiten(design))
    outcome = residual(noise.whiten(samples.outcome), basis)
    rng, effects = np.random.default_rng(seed), []
    for size in np.diff([*range(0, draws, 100), draws]):
        signs = rng.choice([-1.0, 1.0], (len(outcome), size))
        surrogates = residual(noise.whiten(memory.colour(signs * innovations[:, None])), basis)
        effects.append(outcome @ surrogates / np.sum(surrogates**2, axis=0))
    return np.concatenate(effects)
