import numpy as np
import pytest
import statsmodels.api as sm
import xarray as xr
from helpers import anomalies, correlation, fit

import xpcf
from xpcf.datasets import simulate_paper


class TestTransform:
    def test_new_months_use_the_fitted_climatology(self, grid):
        result = fit(grid.isel(time=slice(180)), method="ica", n_confounders=1, buckets=150)
        whole = result.transform(
            grid.isel(lat=slice(None, None, -1)).transpose("lon", ...).chunk(lon=7)
        )
        xr.testing.assert_allclose(whole[:180], result.confounders, atol=1e-8)
        assert correlation(whole[180:], grid.confounder[180:]) > 0.9
        np.testing.assert_allclose(result.transform(grid.isel(time=200)), whole[[200]])

    def test_one_gap_or_code_barely_matters(self, grid, result):
        field = grid.field.copy()
        field[3, 4, 5], field[9, 2, 2] = np.nan, -999
        np.testing.assert_allclose(result.transform(field), result.confounders, atol=0.1)

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda ds: ds.rename(field="z"), "lack"),
            (lambda ds: ds.isel(lat=slice(5)), "same cells"),
            (lambda ds: ds.assign_coords(lon=ds.lon + 1), "no value at lon"),
            (lambda ds: ds.pcf.seasonal_mean("JJA"), "yearly"),
            (lambda ds: ds.assign(field=ds.field.assign_attrs(units="degC")), "fitted in 'K'"),
        ],
    )
    def test_other_data_are_refused(self, grid, result, change, message):
        with pytest.raises(xpcf.InputError, match=message):
            result.transform(change(grid))

    def test_an_unseen_season_is_refused(self, grid):
        with pytest.raises(xpcf.InputError, match="no climatology"):
            fit(grid.sel(time=grid.time.dt.season == "DJF")).transform(grid)


def test_effect_is_one_row_of_effects_and_of_the_path(result):
    xr.testing.assert_equal(result.effect, result.effects.sel(adjustment="all", drop=True))
    xr.testing.assert_equal(
        result.effect, result.effect_by_rank.sel(rank=result.report["rank"], drop=True)
    )


def test_sensitivity_predicts_what_a_missed_confounder_does():
    ds = simulate_paper(400, n_proxies=300, roles=(1, 1, 1, 1))
    hidden = ds.treatment.copy(data=np.random.default_rng(5).standard_normal(400)).rename("hidden")
    ds = ds.assign(treatment=ds.treatment + hidden, outcome=ds.outcome + (ds.effect + 0.7) * hidden)
    result = fit(ds, detrend=False, method="ica")
    given = sm.add_constant(result.samples.principal_components.values)
    on_x = sm.OLS(ds.treatment.values, np.column_stack([hidden, given])).fit()
    on_y = sm.OLS(ds.outcome.values, np.column_stack([hidden, ds.treatment, given])).fit()
    shares = [m.tvalues[0] ** 2 / (m.tvalues[0] ** 2 + m.df_resid) for m in (on_x, on_y)]
    table = result.sensitivity()
    assert table.estimate.interp(treatment_r2=shares[0], outcome_r2=shares[1]) == pytest.approx(
        on_y.params[1], abs=1e-3
    )
    even = float(table.robustness_value)
    assert table.estimate.interp(treatment_r2=even, outcome_r2=even) == pytest.approx(0, abs=2e-3)
    assert 0 < table.robustness_value_interval < even


def test_a_hidden_twin_of_the_found_confounder_explains_the_effect_away():
    ds = simulate_paper(4000, n_proxies=100, roles=(0, 1, 0, 2), distribution="uniform")
    twin, first, second = np.random.default_rng(3).standard_normal((3, 4000))
    both = 0.8 * (ds.confounder + twin)
    table = fit(
        ds.assign(treatment=both + first, outcome=both + second), method="ica"
    ).sensitivity()
    shares = {name: table[f"found_{name}"] for name in ("treatment_r2", "outcome_r2")}
    assert shares["treatment_r2"] == pytest.approx(0.64 / 1.64, abs=0.04)
    assert table.estimate.interp(shares) == pytest.approx(0, abs=0.06)


def test_the_placebo_null_is_as_wide_as_the_error_under_persistence():
    ds = simulate_paper(400, n_proxies=300, roles=(1, 1, 1, 1), persistence=0.8, effect=0)
    result = fit(ds)
    placebo = result.placebo()
    assert placebo["null"].std() == pytest.approx(float(result.effect.stderr), rel=0.15)
    assert placebo.pvalue == pytest.approx(float(result.effect.pvalue), abs=0.1)


def test_compare_matches_by_period_and_detrends(grid):
    result = fit(grid, n_confounders=2)
    index = (grid.confounder + np.arange(240)).to_series().iloc[:35:-1]
    table = result.compare(index)
    known, found = anomalies(grid.confounder[36:]), anomalies(result.confounders[36:])
    np.testing.assert_allclose(table.correlation, np.corrcoef(known, found.T)[0, 1:])
    assert table.variance_explained == pytest.approx(sm.OLS(known, found).fit().rsquared)
    assert table.samples == 204


def test_the_summary_is_plain_about_no_confounder_and_states_the_assumption():
    result = simulate_paper(200, n_proxies=60, roles=(2, 0, 2, 0)).pcf.fit("treatment", "outcome")
    assert result.confounders.shape == (200, 0)
    assert result.effects.estimate[1] == pytest.approx(float(result.effects.estimate[0]))
    assert "No confounder was found" in repr(result)
    assert "mediator" in repr(result)
    assert result.compare(result.samples.outcome).variance_explained == pytest.approx(0)


def test_names_stay_text_in_html(grid):
    treatment = grid.treatment.rename("<b>rain</b>").assign_attrs(units="<script>")
    result = grid.rename(field="<i>z").pcf.fit(treatment, "outcome")
    for html in (result._repr_html_(), result.dose_response()._repr_html_()):
        assert "&lt;b&gt;rain" in html
        assert not any(tag in html for tag in ("<b>", "<script>", "<i>"))
