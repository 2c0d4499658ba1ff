"""The checks on a fit. None of them reads the field."""

import numpy as np
import xarray as xr

from xpcf.analyses.timing import Timing
from xpcf.core.arrays import orthonormal, residual, standardize
from xpcf.core.regression.design import Adjustment
from xpcf.core.regression.diagnostics import Sensitivity, placebo_effects
from xpcf.core.spectrum import require_samples
from xpcf.inputs.time.labels import gathered, spread
from xpcf.options import Question
from xpcf.results.fit import FitFindings


def sensitivity(fit: FitFindings) -> xr.Dataset:
    """Tabulate the effect against the strength of a missed confounder."""
    model, confidence = Sensitivity(fit._regression, fit._estimate), fit.settings["confidence"]
    confounders = gathered(fit._study.whole, fit.confounders)[fit._regression.design.rows]
    found = [model.benchmark(each) for each in confounders.T]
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


def placebo(fit: FitFindings, draws: int, seed: int) -> xr.Dataset:
    """Set the estimate beside the effects of surrogate treatments."""
    effects, estimate = placebo_effects(fit._regression, draws, seed), fit.effect.estimate
    if fit._regression.design.adjustment is Adjustment.SHRUNK:
        # The surrogates take the components as given, and miss the doubt about which ones matter.
        effects *= max(float(fit.effect.stderr) / np.sqrt(np.mean(effects**2)), 1)
    confidence = fit.settings["confidence"]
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


def compare(fit: FitFindings, series: xr.DataArray) -> xr.Dataset:
    """Correlate an index with the confounders, both less the same trend and season."""
    timing = Timing.of(
        fit._study.whole,
        Question(season=fit.settings.get("season"), screen=fit.settings.get("screen", True)),
    )
    confounders, index = fit.confounders, timing.term(series, fit._study.whole, "index")
    study = fit._study.adding([index])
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
