"""The further questions that can be put to a fit. None of them reads the field."""

from typing import Any

import numpy as np
import xarray as xr

from xpcf.analyses.timing import Timing
from xpcf.core.arrays import orthonormal, residual, standardize
from xpcf.core.regression.diagnostics import Sensitivity, placebo_effects
from xpcf.core.regression.groups import FEWEST, Groups
from xpcf.core.regression.solver import Estimate
from xpcf.core.spectrum import require_samples
from xpcf.core.threads import Threads, blas_threads
from xpcf.errors import InputError
from xpcf.inputs.time.labels import gathered, spread
from xpcf.options import Question, check_integer
from xpcf.results import tables
from xpcf.study.groups import Grouping, windows
from xpcf.study.study import FittedModel


@blas_threads(Threads.NUMPY)
def sensitivity(fit: FittedModel, confounders: xr.DataArray, confidence: float) -> xr.Dataset:
    """Tabulate the effect against the strength of a missed confounder."""
    model = Sensitivity(fit.regression, fit.effect)
    series = gathered(fit.study.whole, confounders)[fit.regression.design.rows]
    found = [model.benchmark(each) for each in series.T]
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
        "found_treatment_r2": (
            strongest[0],
            "share of the treatment, for a twin of the strongest found",
        ),
        "found_outcome_r2": (
            strongest[1],
            "share of the outcome, for a twin of the strongest found",
        ),
    }
    return xr.Dataset(
        {name: ((), number, {"long_name": text}) for name, (number, text) in described.items()}
        | {
            "estimate": (("treatment_r2", "outcome_r2"), adjusted, {"long_name": "adjusted effect"})
        },
        {"treatment_r2": shares, "outcome_r2": shares},
    )


@blas_threads(Threads.NUMPY)
def placebo(fit: FittedModel, table: xr.Dataset, draws: int, seed: int) -> xr.Dataset:
    """Set the estimate beside the effects of surrogate treatments."""
    effects, estimate = placebo_effects(fit.regression, draws, seed), table.estimate
    if fit.regression.design.adjustment.in_part:
        # The surrogates take the components as given, and do not ask which ones matter.
        effects *= max(fit.effect.stderr / np.sqrt(np.mean(effects**2)), 1)
    confidence = table.attrs["confidence"]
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


def compare(
    fit: FittedModel, confounders: xr.DataArray, series: xr.DataArray, question: Question
) -> xr.Dataset:
    """Correlate an index with the confounders, both less the same trend and season."""
    index = Timing.of(fit.study.whole, question).term(series, fit.study.whole, "index")
    study = fit.study.adding([index])
    rows, background = study.rows, study.background
    require_samples(len(rows), background.rank, f"are shared with {index.name!r}")
    known = standardize(background.remove(index.values[rows]))
    found = standardize(background.remove(gathered(study.whole, confounders)[rows]))
    anomalies = np.full(len(study.whole), np.nan)
    anomalies[rows] = known
    return xr.Dataset(
        {
            "correlation": ("confounder", known @ found / len(known)),
            "variance_explained": 1 - residual(known, orthonormal(found)).var(),
            "samples": len(known),
            "index": spread(study.whole, anomalies, long_name=index.name),
        },
        confounders.coords,
        {"notes": " ".join(index.notes)} if index.notes else {},
    )


@blas_threads(Threads.NUMPY)
def effect_by(
    fit: FittedModel, given: Any, window: int | None, question: Question, confidence: float
) -> xr.Dataset:
    """Tabulate the effect by group, with the p-value of there being no difference."""
    if (given is None) == (window is None):
        raise InputError("Pass either a group, as in effect_by('season'), or window=.")
    check_integer("window", window, 2, optional=True)
    study, rows = fit.study, fit.regression.design.rows
    model = Groups(fit.regression, fit.effect, study.background.take(rows))
    shift = Timing.of(study.whole, question).field_shift
    if window is None:
        grouping = Grouping.of(given, study.axis, shift)
        group, grid = grouping.group[rows], grouping.grid
        estimates, homogeneity = model.estimate(group, grid.size)
        counts = np.bincount(group[group >= 0], minlength=grid.size)
    else:
        outside, grid, stretches = windows(study.axis, window, shift)
        estimates = Estimate.stack([model.estimate(each[rows], 2)[0][0] for each in outside])
        homogeneity = model.estimate(stretches[rows], int(stretches.max()) + 1)[1]
        counts = np.array([np.count_nonzero(each[rows] == 0) for each in outside])
    if np.isnan(estimates.value).all():
        raise InputError(
            f"No group has an effect: each needs {FEWEST} samples in which the treatment varies, "
            f"and the largest has {counts.max(initial=0)}. Use fewer groups, or a longer window."
        )
    table = tables.effects_on(grid, estimates, study, confidence)
    test = {"long_name": "p-value for equal effects"}
    return table.assign(
        samples=grid.copy(data=counts.reshape(grid.shape)), homogeneity=((), homogeneity, test)
    )
