"""Kernel estimators of a dose-response curve, on plain arrays."""

from xpcf.core.kernels.curve import Curve
from xpcf.core.kernels.estimate import METHODS, estimate_curve
from xpcf.core.kernels.inputs import CurveData, Tuning
from xpcf.core.kernels.treatment import MIN_SUPPORT, support

__all__ = ["METHODS", "MIN_SUPPORT", "Curve", "CurveData", "Tuning", "estimate_curve", "support"]
