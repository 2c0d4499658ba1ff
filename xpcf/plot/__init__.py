"""Figures from plain xarray objects. Matplotlib and cartopy load when the first one is drawn."""

from xpcf.plot.checks import effect_by_rank, placebo, sensitivity
from xpcf.plot.colours import split_keywords
from xpcf.plot.curves import curve
from xpcf.plot.diagram import graph
from xpcf.plot.estimates import among_members, effect_by, effect_rows, effects
from xpcf.plot.maps import loadings
from xpcf.plot.overview import overview
from xpcf.plot.responses import response
from xpcf.plot.series import comparison, confounders
from xpcf.plot.style import confounder_names

__all__ = [
    "among_members",
    "comparison",
    "confounder_names",
    "confounders",
    "curve",
    "effect_by",
    "effect_by_rank",
    "effect_rows",
    "effects",
    "graph",
    "loadings",
    "overview",
    "placebo",
    "response",
    "sensitivity",
    "split_keywords",
]
