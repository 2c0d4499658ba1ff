"""Find the hidden common driver of two series in a gridded field."""

from xpcf import datasets, metrics
from xpcf.errors import InputError

__all__ = ["InputError", "datasets", "metrics"]
