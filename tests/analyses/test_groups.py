"""Effects by group, against planted truth and Welch's test."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import counted, fit
from statsmodels.stats.oneway import anova_generic

import xpcf
from xpcf.core.regression.groups import equality_pvalue
from xpcf.core.regression.solver import Estimate
from xpcf.datasets import simulate_ensemble, simulate_grid


@pytest.fixture(scope="module")
def ds():
    return simulate_grid(960, shape=(6, 10), effect=0, random_state=1)


def with_effect(ds, effect, **options):
    return fit(ds.assign(outcome=ds.outcome + effect * ds.treatment), **options)


def near(table, truth):
    return bool((abs(table.estimate - truth) < 3 * table.stderr).all())


def test_seasons_and_months(ds):
    winter = ds.time.dt.season == "DJF"
    result = with_effect(ds, 1.0 * winter)
    table = result.effect_by("season")
    assert table.season.values.tolist() == ["DJF", "MAM", "JJA", "SON"]
    assert near(table, [1, 0, 0, 0])
    assert table.homogeneity < 1e-6
    assert near(result.effect_by("month"), winter[:12].values)
    xr.testing.assert_allclose(result.effect_by(ds.time.dt.season).sel(season=table.season), table)


def test_the_month_is_that_of_the_treatment(ds):
    result = with_effect(ds, 3.0 * (ds.time.dt.month == 5), field_lag=1)
    assert result.effect_by("month").estimate.idxmax() == 5
    assert result.effect_by(ds.time.dt.month).estimate.idxmax() == 5


def test_running_windows(ds):
    yearly = ds.assign_coords(time=np.arange(1000, 1960)).rename(time="year")
    table = with_effect(yearly, 1.0 * (yearly.year >= 1480)).effect_by(window=201)
    assert table.window[0] == 1100
    assert (table.samples[1:] == 201).all()
    assert near(table.isel(window=[0, -1]), [0, 1])
    assert table.homogeneity < 1e-6


@pytest.mark.parametrize("effects", [[0.0, 1.0], [0.2, 0.2, 1.0, 0.6]])
def test_members(effects):
    ds = simulate_ensemble(len(effects), 360, shape=(6, 10), effect=effects)
    ds = ds.assign_coords(physics=("member", ["old"] + ["new"] * (len(effects) - 1)))
    lazy, store = counted(ds, -1)
    result = fit(lazy)
    table = result.effect_by("member")
    assert near(table, effects)
    assert table.homogeneity < 1e-4
    assert store.reads == 2
    by_name, by_labels = result.effect_by("physics"), result.effect_by(ds.physics)
    xr.testing.assert_allclose(by_name.sortby("physics"), by_labels)


def test_the_members_of_a_model_with_two_runs():
    ds = simulate_ensemble(5, 180, shape=(6, 10)).assign_coords(model=("member", list("AAABB")))
    assert (fit(ds).effect_by("member").stderr < 0.25).all()


def test_a_confounder_that_is_stronger_in_one_era_makes_no_difference(ds):
    late = (ds.time.dt.year > 2020).rename("late")
    extra = 2 * late * ds.confounder
    table = fit(ds.assign(outcome=ds.outcome + extra)).effect_by(late)
    assert table.homogeneity > 0.01


def test_one_group_has_the_effect_and_small_or_unlabelled_ones_have_none(ds):
    result = fit(ds)
    whole = result.effect_by(xr.ones_like(ds.treatment).rename(None))
    assert whole.estimate.item() == pytest.approx(result.effect.estimate.item())
    assert whole.stderr.item() == pytest.approx(result.effect.stderr.item(), rel=0.02)
    assert np.isnan(whole.homogeneity)
    labels = pd.Series(["a"] * 400 + ["b"] * 3 + [None] * 100, ds.indexes["time"][:503], name="era")
    table = result.effect_by(labels)
    assert table.samples.values.tolist() == [400, 3]
    assert table.estimate.isnull().values.tolist() == [False, True]


def test_independent_groups_get_welchs_test():
    means, variances, sizes = (
        np.array([0.1, 0.5, 0.9]),
        np.array([1, 2, 0.5]),
        np.array([9, 20, 14]),
    )
    estimate = Estimate(means, np.sqrt(variances / sizes), sizes - 1)
    expected = anova_generic(means, variances, sizes).pvalue
    assert equality_pvalue(estimate, np.diag(variances / sizes)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either a group"),
        ({"group": "season", "window": 9}, "either a group"),
        ({"group": "member"}, r"one of \['season', 'month'\]"),
        ({"group": [0, 1] * 120}, "Cannot group"),
        ({"window": 241}, "does not fit"),
        ({"window": 5}, "No group has an effect"),
        ({"window": 2.5}, "integer"),
    ],
)
def test_mistakes_are_named(result, arguments, message):
    with pytest.raises(xpcf.InputError, match=message):
        result.effect_by(**arguments)


def test_the_figures(result):
    ds = simulate_ensemble(5, 120, shape=(6, 10))
    pooled = fit(ds, n_confounders=1)
    for group, window in (("member", None), ("season", None), (None, 60)):
        (ax,) = pooled.plot_effect_by(group, window=window).axes
        low, high = sorted(
            [ax.get_xlim(), ax.get_ylim()], key=lambda ends: abs(np.mean(ends) - 0.5)
        )[0]
        assert low < pooled.effect.estimate < high
    assert pooled.plot_members(result).axes
    assert len(pooled.plot().axes) >= 3
    assert pooled.plot_compare(ds.confounder, member=2).axes
    turned = pooled.orient(-pooled.confounders[..., 0])
    xr.testing.assert_allclose(turned.transform(ds), -pooled.confounders, atol=1e-6)
    with pytest.raises(xpcf.InputError, match="needs the fit of an ensemble"):
        result.plot_members(pooled)


def test_names_combine_and_take_the_spelling_of_groupby():
    ds = simulate_ensemble(3, 360, shape=(4, 6), effect=0)
    effect = 1.0 * (ds.member == 1) * (ds.time.dt.season == "JJA")
    table = with_effect(ds, effect).effect_by(["member", "time.season"])
    assert table.estimate.dims == ("member", "season")
    assert near(table, np.outer([0, 1, 0], [0, 0, 1, 0]))


def test_the_label_of_a_year_holds_for_its_months(ds):
    result, years = fit(ds, field_lag=1), np.arange(1980, 2060)
    yearly = pd.Series([("odd", 1) if year % 2 else ("even", 0) for year in years], years)
    table, expected = result.effect_by(yearly), result.effect_by(ds.time.dt.year % 2)
    np.testing.assert_allclose(table.estimate, expected.estimate)


def test_a_window_is_labelled_by_the_treatments_time(ds):
    result = fit(ds.isel(time=slice(60)), field_lag=3, history=0)
    table = result.effect_by(window=21).sel(window=ds.time[30])
    inside = (ds.time >= ds.time[20]) & (ds.time <= ds.time[40])
    assert table.estimate.item() == pytest.approx(result.effect_by(inside).estimate[1].item())
