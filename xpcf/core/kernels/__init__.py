"""Kernel estimators of a dose-response curve, on plain arrays."""

from xpcf.core.kernels.curve import CONFIDENCE, VARIABILITY, Curve, Spline
from xpcf.core.kernels.estimate import estimate_curve
from xpcf.core.kernels.features import MIN_SUPPORT, shapes, support
from xpcf.core.kernels.methods import (
    BACK_DOOR,
    METHODS,
    SINGLE_PROXY,
    UNADJUSTED,
    Estimator,
    Tuning,
    choose,
    named,
)
from xpcf.core.kernels.problem import CurveData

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
