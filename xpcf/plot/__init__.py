"""Figures from plain xarray objects. Matplotlib and cartopy load when the first one is drawn."""

from xpcf.plot.checks import comparison, effect_by_rank, placebo, sensitivity
from xpcf.plot.colours import split_keywords
from xpcf.plot.curves import curve
from xpcf.plot.graph import graph
from xpcf.plot.maps import loadings
from xpcf.plot.panels import confounders, effects, overview
from xpcf.plot.responses import response

__all__ = [
    "comparison",
    "confounders",
    "curve",
    "effect_by_rank",
    "effects",
    "graph",
    "loadings",
    "overview",
    "placebo",
    "response",
    "sensitivity",
    "split_keywords",
]
