"""Turn the sign of confounders in every part of a fit that has one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.proxy.components import Patterns

_SIGNED_COLUMNS = ["scores", "treatment_coefficient", "outcome_coefficient"]


def turned(
    datasets: Mapping[str, xr.Dataset], patterns: Patterns, numbers: Ints, chosen: Sequence[int]
) -> tuple[dict[str, xr.Dataset], Patterns]:
    """Turn the ``chosen`` among the confounders, which have these ``numbers`` as candidates."""
    mask, table = np.isin(np.arange(len(numbers)), chosen), datasets["components"]
    columns = _negated(table[_SIGNED_COLUMNS], "component", np.isin(table.component, numbers[mask]))
    datasets = {**datasets, "components": table.assign(columns.data_vars)}
    if "best_candidate" in datasets:
        maps = _negated(datasets["best_candidate"], "confounder", mask)
        return datasets | {"best_candidate": maps}, patterns
    datasets |= {k: _negated(datasets[k], "confounder", mask) for k in ("confounders", "loadings")}
    weights = _negated(patterns.weights, "confounder", mask)
    offsets = _negated(patterns.offsets.to_dataset(), "confounder", mask).offsets
    return datasets, replace(patterns, weights=weights, offsets=offsets)


def _negated(ds: xr.Dataset, dim: str, mask: np.ndarray) -> xr.Dataset:
    sign = xr.Variable(dim, np.where(mask, -1, 1).astype(np.int8))
    return ds.copy(data={name: (each.variable * sign).values for name, each in ds.items()})
