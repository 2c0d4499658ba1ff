"""Kernel estimators of a dose-response curve, on plain arrays."""

from xpcf.core.kernels.curve import CONFIDENCE, VARIABILITY, Curve
from xpcf.core.kernels.estimate import estimate_curve
from xpcf.core.kernels.inputs import CurveData, Tuning
from xpcf.core.kernels.methods import (
    BACK_DOOR,
    METHODS,
    SINGLE_PROXY,
    UNADJUSTED,
    Estimator,
    choose,
    named,
)
from xpcf.core.kernels.spline import Spline
from xpcf.core.kernels.treatment import MIN_SUPPORT, shapes, support

__all__ = [
    "BACK_DOOR",
    "CONFIDENCE",
    "METHODS",
    "MIN_SUPPORT",
    "SINGLE_PROXY",
    "UNADJUSTED",
    "VARIABILITY",
    "Curve",
    "CurveData",
    "Estimator",
    "Spline",
    "Tuning",
    "choose",
    "estimate_curve",
    "named",
    "shapes",
    "support",
]
