"""Put labels on estimates and samples."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core import kernels
from xpcf.core.arrays import Floats, Ints
from xpcf.core.regression.solver import Estimate
from xpcf.inputs.time.labels import axis_dataset, time_coords
from xpcf.inputs.time.order import describe
from xpcf.study.study import Study


def effects(
    estimate: Estimate, study: Study, confidence: float, **keys: Sequence[Any]
) -> xr.Dataset:
    """Tabulate estimates, whose dimensions are labelled by ``keys``."""
    x, y, dims = study.treatment, study.outcome, tuple(keys)
    attrs = {"long_name": f"effect of {x.name} on {y.name}"}
    if x.units or y.units:
        attrs["units"] = _ratio(y.units or f"{y.name} units", x.units or f"{x.name} units")
    lower, upper = estimate.interval(confidence)
    return xr.Dataset(
        {
            "estimate": (dims, estimate.value, attrs),
            "stderr": (dims, estimate.stderr, attrs | {"long_name": "standard error"}),
            "lower": (dims, lower, attrs | {"long_name": "lower end of the interval"}),
            "upper": (dims, upper, attrs | {"long_name": "upper end of the interval"}),
            "pvalue": (dims, np.exp(estimate.log_pvalue)),
        },
        {dim: list(labels) for dim, labels in keys.items()},
        {"treatment": x.name, "outcome": y.name, "confidence": confidence},
    )


def _ratio(above: str, below: str) -> str:
    parts = [unit if unit.isalnum() else f"({unit})" for unit in (above, below)]
    return above if below == "1" else " / ".join(parts)


def confounders(series: Floats, chosen: Ints, study: Study) -> xr.Dataset:
    """Label the confounders, each with its number among the candidates."""
    attrs = {"long_name": "standardised confounder", "units": "1"}
    index = {"confounder": np.arange(len(chosen)), "component": ("confounder", chosen)}
    variable = (study.axis.coord.dims[0], "confounder"), series, attrs
    return xr.Dataset({"confounders": variable}, time_coords(study.axis) | index)


def curve(model: kernels.Curve, at: Floats, study: Study, **others: kernels.Curve) -> xr.Dataset:
    """Tabulate a curve and its band, beside ``others``."""
    lower, upper = model.band(at)
    columns = {"estimate": model.predict(at), "lower": lower, "upper": upper}
    columns |= {name: other.predict(at) for name, other in others.items()}
    near = {"long_name": "samples nearby", "extrapolation_below": kernels.MIN_SUPPORT}
    return xr.Dataset(
        {name: ("treatment", values, study.outcome.labels) for name, values in columns.items()}
        | {"support": ("treatment", kernels.support(study.samples.treatment, at), near)},
        {"treatment": ("treatment", at, study.treatment.labels)},
        {"band": model.band_kind, "discrete": int(model.levels.size > 0)},
    )


def samples(study: Study, components: Floats | None = None) -> xr.Dataset:
    """Label the samples in use. With lags, a row holds the values paired with a field step."""
    ds = axis_dataset(study.axis)
    dim = ds.period_number.dims[0]
    for term in (study.treatment, study.outcome):
        ds[term.role] = (dim, term.values[study.rows], term.labels)
    if covariates := study.playing("covariate"):
        ds["covariates"] = ((dim, "covariate"), study.columns("covariate"))
        ds.coords["covariate"] = [term.name for term in covariates]
    if components is not None:
        scores = components * np.sqrt(len(components))
        ds["principal_components"] = ((dim, "principal_component"), scores)
    return ds


def study_report(study: Study) -> dict[str, Any]:
    """Describe the samples that were kept, and count the others by reason."""
    periods = {
        term.name: describe(term.pairing.series, term.pairing.rows(term.shift)[study.rows])
        for term in study.playing("treatment", "outcome")
    }
    return {
        "samples": len(study.rows),
        "span": describe(study.whole, study.rows),
        "periods": periods,
        "frequency": str(study.axis.frequency),
        "breaks": study.index.breaks,
        "dropped": study.dropped,
        "baseline": asdict(study.baseline),
        "covariates": [term.name for term in study.playing("covariate")],
    }
