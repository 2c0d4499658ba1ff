"""Label the diagnostics of a fit. None of them reads the field."""

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats, orthonormal, residual, standardize
from xpcf.core.robustness import Sensitivity
from xpcf.core.spectrum import require_samples
from xpcf.inputs.study import Aligned


def sensitivity(model: Sensitivity, confounders: Floats, confidence: float) -> xr.Dataset:
    """Tabulate the effect against the strength of a missed confounder."""
    found = [model.benchmark(confounder) for confounder in confounders.T]
    strongest = max(found, key=np.prod, default=(np.nan, np.nan))
    shares = np.linspace(0, 0.95, 96)
    value = model.effect.value
    adjusted = value - np.sign(value) * model.bias(shares[:, None], shares)
    described = {
        "robustness_value": (model.robustness(), "share of both series that removes the effect"),
        "robustness_value_interval": (
            model.robustness(confidence),
            "share of both series that takes the interval to zero",
        ),
        "found_treatment_r2": (strongest[0], "share of the treatment, strongest confounder found"),
        "found_outcome_r2": (strongest[1], "share of the outcome, strongest confounder found"),
    }
    return xr.Dataset(
        {name: ((), number, {"long_name": text}) for name, (number, text) in described.items()}
        | {
            "estimate": (("treatment_r2", "outcome_r2"), adjusted, {"long_name": "adjusted effect"})
        },
        {"treatment_r2": shares, "outcome_r2": shares},
    )


def placebo(effects: Floats, estimate: xr.DataArray, confidence: float) -> xr.Dataset:
    """Set the estimate beside the effects of surrogate treatments."""
    extreme = np.count_nonzero(np.abs(effects) >= abs(float(estimate)))
    lower, upper = np.quantile(effects, [(1 - confidence) / 2, (1 + confidence) / 2])
    return xr.Dataset(
        {
            "null": ("draw", effects, estimate.attrs | {"long_name": "effect of a surrogate"}),
            "estimate": estimate,
            "lower": lower,
            "upper": upper,
            "pvalue": (1 + extreme) / (1 + len(effects)),
        }
    )


def compare(confounders: xr.DataArray, index: Aligned, design: Floats) -> xr.Dataset:
    """Correlate an index with the confounders, both less the same trend and season."""
    rows = ~np.isnan(index.values)
    basis = orthonormal(design[rows])
    require_samples(int(rows.sum()), basis.shape[1], f"are shared with {index.name!r}")
    known = standardize(residual(index.values[rows], basis))
    found = standardize(residual(confounders.values[rows], basis))
    anomalies = np.full(len(rows), np.nan)
    anomalies[rows] = known
    return xr.Dataset(
        {
            "correlation": ("confounder", known @ found / len(known)),
            "variance_explained": 1 - residual(known, orthonormal(found)).var(),
            "samples": len(known),
            "index": (confounders.dims[0], anomalies, {"long_name": index.name}),
        },
        confounders.coords,
        {"notes": " ".join(index.notes)} if index.notes else {},
    )
