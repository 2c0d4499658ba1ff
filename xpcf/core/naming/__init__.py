"""Name the confounders: make candidates from the principal components, and test them."""

from xpcf.core.naming.gradient import GradientSettings
from xpcf.core.naming.methods import METHODS, Search
from xpcf.core.naming.namer import CHOICES, STABLE, Candidates, Namer, bias_shares
from xpcf.core.naming.selection import RULES, Tester

__all__ = [
    "CHOICES",
    "METHODS",
    "RULES",
    "STABLE",
    "Candidates",
    "GradientSettings",
    "Namer",
    "Search",
    "Tester",
    "bias_shares",
]
