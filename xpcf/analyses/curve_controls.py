"""What a curve is adjusted for beside its proxy, and the corrections that it shares with a fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xpcf.analyses.kernel_proxy import KernelProxy
from xpcf.analyses.posing import dynamics_report
from xpcf.core import kernels
from xpcf.core.arrays import Floats, orthonormal, residual
from xpcf.core.kernels.posing import MIN_SAMPLES
from xpcf.core.regression.blocks import Past
from xpcf.core.regression.dynamics import Dynamics, choose_dynamics
from xpcf.core.regression.effect import Adjustment, Correction, Regression, adjust, pose_regression
from xpcf.core.regression.short_records import adjust_in_part
from xpcf.core.regression.solver import Estimate
from xpcf.core.spectrum import Spectrum
from xpcf.options import CurveOptions
from xpcf.study.study import Study

# In a short record, a curve's bends are adjusted for one PC to every so many degrees of freedom.
DOF_PER_COMPONENT = 3


@dataclass(frozen=True)
class Controls:
    """The further controls of a curve, and the linear ``regression`` that holds them.

    ``shapes`` are the bends of the treatment, from `kernels.shapes`.
    """

    study: Study
    shapes: Floats
    modes: Spectrum
    past: Past
    dynamics: Dynamics
    regression: Regression

    @classmethod
    def choose(
        cls, study: Study, modes: Spectrum, rank: int, past: Past, options: CurveOptions, bend: bool
    ) -> "Controls":
        """Choose them beside ``rank`` components. Only the back door looks for them unasked."""
        samples, estimator, history = study.samples, options.estimator, options.history
        history = history if estimator.back_door else (history or 0) * estimator.adjusts
        treatment = study.columns("treatment")[:, 0]
        shapes = kernels.shapes(treatment)(treatment)
        dynamics = choose_dynamics(samples, modes, rank, past, history, shapes, bend)
        regression = pose_regression(samples, modes.vectors[:, :rank], dynamics, past)
        return cls(study, shapes, modes, past, dynamics, regression)

    @property
    def slope(self) -> float:
        """The treatment's coefficient in the regression."""
        return self.regression.plain(self.regression.basis()).value

    def straight_line(self, in_part: bool) -> Adjustment:
        """Estimate the slope as a fit would, but beside some bends, which would pass for noise."""
        treatment = self.study.columns("treatment")[:, 0]
        line = orthonormal(np.ones(len(treatment)), treatment)
        bends = residual(self.shapes, line)
        samples = self.study.samples.given(bends, np.ones(len(bends), bool))
        if in_part:
            return adjust_in_part(samples, self.modes, self.dynamics, self.past)
        rank = self.regression.components.shape[1]
        return adjust(samples, self.modes, rank, None, self.dynamics, self.past)

    def report(self) -> dict[str, Any]:
        """Say which entered."""
        return {"dynamics": dynamics_report(self.dynamics, self.regression)}


def short_rank(regression: Regression) -> int:
    """Return how many whole PCs a curve can afford in a short record."""
    dof = regression.samples.dof
    return max(min(dof // DOF_PER_COMPONENT, dof - MIN_SAMPLES), 0)


def tilt(regression: Regression, effect: Estimate, proxy: KernelProxy) -> Correction:
    """Return what gives a curve that adjusts for ``proxy`` the slope of a corrected ``effect``."""
    columns = np.hstack([proxy.linear, proxy.leading])[regression.rows]
    adjusted = regression.samples.absorbed.remove(columns)
    own = replace(regression, components=adjusted)
    return Correction.between(own.plain(own.basis()), effect)
