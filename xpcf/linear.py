"""The linear pipeline: adjust for the field, then name the confounders."""

from dataclasses import asdict

import numpy as np
import xarray as xr

from xpcf.analysis import Analysis, gather, line_up, reduce_for
from xpcf.core.arrays import orthonormal
from xpcf.core.effect import Samples, least_squares
from xpcf.core.gradient import GradientSettings
from xpcf.core.naming import Namer
from xpcf.core.selection import Tester, confounding_pvalue
from xpcf.core.spectrum import check_components
from xpcf.errors import InputError
from xpcf.inputs.fields import Exclude, Names, Weights, as_dataset
from xpcf.inputs.series import ManySeries, SeriesLike
from xpcf.options import FieldOptions, FitOptions, record
from xpcf.reduced import Field
from xpcf.results import assemble
from xpcf.results.fit import FitResult
from xpcf.results.samples import study_report
from xpcf.results.storage import metadata


def fit(
    data: xr.Dataset | xr.DataArray,
    treatment: SeriesLike,
    outcome: SeriesLike,
    *,
    variables: Names | None = None,
    dim: str | None = None,
    method: str = "auto",
    n_components: int | None = None,
    n_confounders: int | None = None,
    threshold: float = 0.05,
    selection: str = "calibrated",
    gradient: GradientSettings | None = None,
    rank: int | None = None,
    covariates: ManySeries | None = None,
    lag: int = 0,
    field_lag: int = 0,
    exclude: Exclude | None = None,
    weights: Weights | None = "area",
    detrend: bool = True,
    deseason: bool = True,
    buckets: int | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    progress: bool | None = None,
) -> FitResult:
    """Find the confounders of two series in a field, and estimate the linear effect.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        The field: in memory, on disk or as dask arrays. It is read twice and never modified.
    treatment, outcome : str, xarray.DataArray or pandas.Series
        The two series, matched to the field by calendar period.
    variables : str or list of str, optional
        The fields to use, each with equal total variance. By default every variable with the
        sample dimension and at least one more.
    dim : str, optional
        The sample dimension. By default the field's time axis.
    method : {"auto", "pca", "pls", "ica", "shared", "sobi", "varimax", "gd"}
        How confounders are named. It never changes the effect.
    n_components : int, optional
        How many candidates the method makes. By default the number of sources above the noise if
        that is clear, else 10. PLS makes two at most.
    n_confounders : int, optional
        Exactly this many, best first. By default all that pass, possibly none.
    threshold : float
        The level of the tests that a confounder must pass.
    selection : {"calibrated", "paper", "symmetric"}
        The default keeps false alarms near ``threshold``. ``"paper"`` takes every candidate whose
        two p-values sum to less; ``"symmetric"`` is its form for an unknown causal direction.
    gradient : GradientSettings, optional
        The settings of ``method="gd"``.
    rank : int, optional
        How many principal components the effect adjusts for. By default up to a clear gap in the
        spectrum; else a third of the samples (at most 300), and more if signal leaks past those.
    covariates : series, or a list, dict or Dataset of them, optional
        Measured confounders, taken at the treatment's time.
    lag, field_lag : int
        Steps by which the treatment leads the outcome, and the field leads the treatment.
    exclude : dict, xarray.DataArray or a list of them, optional
        Cells to leave out: a box ``{"lat": (south, north), "lon": (west, east)}``, or a mask that
        is True there.
    weights : "area", xarray.DataArray or None
        Area weights where the grid is known, your own areas (not their roots), or none.
    detrend, deseason : bool
        Remove a linear trend, and the seasonal cycle, from field and series alike.
    buckets : int, optional
        The width of the sketch. By default from 32,768 for short records to 2,048 for long ones.
    confidence : float
        The level of the intervals.
    random_state : int
        Seeds the sketch and the methods that start at random.
    progress : bool, optional
        Show a bar. By default one appears after two seconds of reading.

    Returns
    -------
    FitResult

    Raises
    ------
    InputError
        For any mistake in the input, and if the field contains the treatment or the outcome.
    """
    options = FitOptions(
        method=method,
        n_components=n_components,
        n_confounders=n_confounders,
        threshold=threshold,
        selection=selection,
        gradient=gradient,
        rank=rank,
        covariates=covariates,
        lag=lag,
        field_lag=field_lag,
        confidence=confidence,
        random_state=random_state,
    )
    reading = FieldOptions(
        variables=variables,
        dim=dim,
        exclude=exclude,
        weights=weights,
        detrend=detrend,
        deseason=deseason,
        n_components=n_components or n_confounders or None,
        buckets=buckets,
        random_state=random_state,
        progress=progress,
    )
    ds = as_dataset(data)
    series = gather(ds, treatment, outcome, covariates)
    field = Field.of(ds, reading, series)
    return fit_analysis(reduce_for(field, line_up(field.axis, series, options), options), options)


def fit_analysis(analysis: Analysis, options: FitOptions) -> FitResult:
    """Do everything that follows the reading of the field."""
    study, samples, rank = analysis.study, analysis.samples, analysis.rank
    k = _candidates(analysis, options)
    notes = [*study.notes, *analysis.check_overlap(), *analysis.check_rank()]

    # The effect comes from the whole subspace, so it does not depend on naming the confounder.
    adjustment = analysis.adjustment
    effect = adjustment.path[rank]
    confounding = confounding_pvalue(samples, analysis.spectrum.vectors, {k, rank or k})

    problem = analysis.problem(k, options.random_state, with_patterns=options.method == "varimax")
    gradient = options.gradient or GradientSettings()
    tester = Tester(samples, effect.value, options.selection)
    wanted = options.n_confounders
    found = Namer(
        problem, tester, confounding, options.threshold, options.selection, wanted, gradient
    ).candidates(options.method)
    chosen = found.order[found.passed[found.order]] if wanted is None else found.order[:wanted]
    weights = found.weights[:, chosen]

    bare = Samples(samples.treatment, samples.outcome, orthonormal(analysis.design), samples.steps)
    plain = least_squares(bare, np.empty((len(analysis.rows), 0)))
    effects = {
        "none": plain,
        "selected": least_squares(samples, problem.scores @ weights),
        "all": effect,
    }

    level, path = options.confidence, adjustment.path
    groups = {
        "effects": assemble.effect_table(
            [*effects.values()], study, level, "adjustment", [*effects]
        ),
        "effect_by_rank": assemble.effect_table(path, study, level, "rank", range(len(path))),
        "components": assemble.components(analysis, problem, found, chosen),
        **assemble.confounder_groups(analysis, weights, chosen),
    }
    settings = analysis.reduced.settings | record(options)
    if found.descent is not None:
        loss = ("step", found.descent.loss, {"converged": int(found.descent.converged)})
        groups["descent"], settings["gradient"] = xr.Dataset({"loss": loss}), asdict(gradient)
        if not found.descent.converged:
            notes.append("The descent had not converged; raise steps in xpcf.GradientSettings.")
    report = {
        **study_report(study, analysis.reduced.baseline),
        **analysis.report(),
        "method": found.method,
        "reason": found.reason,
        "confounding_pvalue": confounding,
        "dof": effect.dof,
        "partial_autocorrelations": adjustment.noise.partial.tolist(),
        "corrected": adjustment.corrected,
        "spread": assemble.spread(analysis),
        "notes": notes,
    }
    return FitResult(groups, metadata(settings, report))


def _candidates(analysis: Analysis, options: FitOptions) -> int:
    """Return how many components to search."""
    for keyword in ("n_components", "n_confounders"):
        wanted = getattr(options, keyword)
        check_components(keyword, wanted, analysis.dof, len(analysis.spectrum))
        if (wanted or 0) > len(analysis.modes):
            raise InputError(
                f"{keyword}={wanted} asks for too many components: {len(analysis.modes)} were "
                f"mapped. Reduce the field again with proxies(n_components={wanted})."
            )
    usual = min(analysis.spectrum.default_candidates(), len(analysis.modes), analysis.dof - 4)
    return options.n_components or max(usual, options.n_confounders or 1)
