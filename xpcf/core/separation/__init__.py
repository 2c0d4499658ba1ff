"""Name the confounders: make candidates from the principal components, and test them."""

from xpcf.core.separation.finder import CHOICES, STABLE, ConfounderFinder, Separation, bias_shares
from xpcf.core.separation.gradient import GradientSettings
from xpcf.core.separation.methods import METHODS, Search
from xpcf.core.separation.roles import RULES, Tester

__all__ = [
    "CHOICES",
    "METHODS",
    "RULES",
    "STABLE",
    "ConfounderFinder",
    "GradientSettings",
    "Search",
    "Separation",
    "Tester",
    "bias_shares",
]
