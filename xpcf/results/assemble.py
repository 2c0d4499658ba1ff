"""Put labels on the arrays of a linear fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from xpcf.analysis import Analysis
from xpcf.core.arrays import Floats, Ints, orthonormal, residual
from xpcf.core.effect import Estimate
from xpcf.core.naming import Candidates, bias_shares
from xpcf.core.reductions import Problem
from xpcf.inputs.space.grids import restore
from xpcf.inputs.study import Study
from xpcf.inputs.time.labels import time_coords
from xpcf.results.samples import labels, study_dataset


def effect_table(
    estimates: Sequence[Estimate], study: Study, confidence: float, dim: str, keys: Sequence[Any]
) -> xr.Dataset:
    """Tabulate estimates along ``dim``."""
    x, y = study.treatment, study.outcome
    attrs = {"long_name": f"effect of {x.name} on {y.name}"}
    if x.units or y.units:
        attrs["units"] = _ratio(y.units or f"{y.name} units", x.units or f"{x.name} units")
    lower, upper = np.transpose([each.interval(confidence) for each in estimates])
    return xr.Dataset(
        {
            "estimate": (dim, [each.value for each in estimates], attrs),
            "stderr": (
                dim,
                [each.stderr for each in estimates],
                attrs | {"long_name": "standard error"},
            ),
            "lower": (dim, lower, attrs | {"long_name": "lower end of the interval"}),
            "upper": (dim, upper, attrs | {"long_name": "upper end of the interval"}),
            "pvalue": (dim, np.exp([each.log_pvalue for each in estimates])),
        },
        {dim: list(keys)},
        {"treatment": x.name, "outcome": y.name, "confidence": confidence},
    )


def _ratio(above: str, below: str) -> str:
    parts = [unit if unit.isalnum() else f"({unit})" for unit in (above, below)]
    return above if below == "1" else " / ".join(parts)


def spread(analysis: Analysis) -> dict[str, float]:
    """Return the standard deviations of the two series, less trend and season."""
    basis, samples = orthonormal(analysis.design), analysis.samples
    pair = {"treatment": samples.treatment, "outcome": samples.outcome}
    return {role: float(residual(values, basis).std()) for role, values in pair.items()}


def components(analysis: Analysis, problem: Problem, found: Candidates, chosen: Ints) -> xr.Dataset:
    """Describe every candidate."""
    study, samples, n = analysis.study, analysis.samples, len(analysis.rows)
    scores = problem.scores @ found.weights
    free = residual(scores, samples.controls)
    energy = np.sum(free**2, axis=0).clip(1e-8 * n)
    remainder = samples.outcome - analysis.adjustment.path[analysis.rank].value * samples.treatment
    columns = {
        "treatment_coefficient": (samples.treatment @ free / energy, labels(study.treatment)),
        "outcome_coefficient": (remainder @ free / energy, labels(study.outcome)),
        "treatment_pvalue": (np.exp(found.evidence.treatment), {}),
        "outcome_pvalue": (np.exp(found.evidence.outcome), {}),
        "pvalue": (found.pvalue, {}),
        "bias_share": (bias_shares(problem, found.weights), {}),
        "variance_share": (n * problem.energy @ found.weights**2 / analysis.spectrum.total, {}),
        "role": (found.role, {}),
        "stability": (found.stability, {}),
        "selected": (np.isin(np.arange(len(energy)), chosen), {}),
    }
    return xr.Dataset(
        {"scores": ((study.axis.coord.dims[0], "component"), scores)}
        | {name: ("component", values, attrs) for name, (values, attrs) in columns.items()},
        time_coords(study.axis) | {"component": np.arange(len(energy))},
    )


def confounder_groups(analysis: Analysis, weights: Floats, chosen: Ints) -> dict[str, xr.Dataset]:
    """Return the confounders, their maps, what `transform` needs, and the samples."""
    reduction, axis = analysis.reduced.reduction, analysis.study.axis
    dim, root = axis.coord.dims[0], np.sqrt(len(axis))
    index = {"confounder": np.arange(len(chosen))}
    scores = analysis.modes.vectors @ weights * root
    original = analysis.mixing @ weights * root
    # On part of the reduction's record, the confounders have lost a trend and season of their own.
    removed = reduction.spectrum.vectors[analysis.rows, : len(original)] @ original - scores
    offsets = reduction.offsets @ original + np.linalg.lstsq(analysis.design, removed, 1e-10)[0]

    loadings, patterns, climatology = {}, {}, {}
    parts = zip(analysis.reduced.grids, reduction.variables, analysis.maps(weights), strict=True)
    for grid, cells, maps in parts:
        attrs = {key: grid.attrs[key] for key in ("units", "grid_mapping") if key in grid.attrs}
        attrs["long_name"] = f"{grid.name} per standard deviation of the confounder"
        loadings[grid.name] = restore(maps, grid, "confounder").assign_attrs(attrs)
        patterns[grid.name] = restore(cells.patterns(original), grid, "confounder")
        if "units" in attrs:
            patterns[grid.name].attrs["field_units"] = attrs["units"]
        if cells.means is not None:
            climatology[grid.name] = restore(cells.means, grid, "season_of_year")

    described = (dim, "confounder"), scores, {"long_name": "standardised confounder", "units": "1"}
    coords = time_coords(axis) | index | {"component": ("confounder", chosen)}
    samples = study_dataset(analysis.study)
    adjusted = analysis.spectrum.vectors[:, : analysis.rank] * root
    samples["principal_components"] = ((dim, "principal_component"), adjusted)
    return {
        "confounders": xr.Dataset({"confounders": described}, coords),
        "loadings": xr.Dataset(loadings, index),
        "patterns": xr.Dataset(patterns, index),
        "climatology": xr.Dataset(climatology),
        "offsets": xr.Dataset({"offsets": (("term", "confounder"), offsets)}, index),
        "samples": samples,
    }
