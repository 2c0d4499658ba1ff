import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
import xarray as xr
from eofs.standard import Eof
from helpers import anomalies, correlation, counted, fit, shift
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSSVD
from sklearn.decomposition import PCA, FastICA
from statsmodels.multivariate.factor_rotation import rotate_factors

import xpcf
from xpcf.datasets import load_enso, load_summer_nao, simulate_grid, simulate_paper

METHODS = ["auto", "pca", "pls", "ica", "shared", "sobi", "varimax"]


@pytest.fixture(scope="module")
def paper():
    return simulate_paper(600, n_proxies=400, distribution="uniform", random_state=1)


def standardised(result):
    spread = result.report["spread"]
    return result.effects * spread["treatment"] / spread["outcome"]


class TestRealCases:
    def test_summer_nao_is_found_and_the_link_disappears(self, summer):
        result = summer.drop_vars("nao").pcf.fit(
            "mediterranean", "denmark", method="pca", detrend="linear"
        )
        assert abs(result.compare(summer.nao).correlation[0]) >= 0.85
        effects = standardised(result)
        assert effects.estimate.sel(adjustment="none") == pytest.approx(-0.24, abs=0.005)
        assert abs(effects.estimate.sel(adjustment="selected")) < 0.1
        assert result.effect.lower < 0 < result.effect.upper
        assert effects.lower.sel(adjustment="all") > -0.24

    @pytest.mark.parametrize(("field", "least"), [("slp", 0.85), ("z500", 0.82)])
    @pytest.mark.parametrize("seed", [0, 7])
    def test_the_default_finds_the_nao_for_any_seed(self, data, field, least, seed):
        ds = load_summer_nao(field, data)
        result = ds.pcf.fit("mediterranean", "denmark", random_state=seed)
        assert abs(result.compare(ds.nao).correlation[0]) >= least

    def test_a_field_too_large_for_its_record_is_noted(self, data, summer):
        globe = xr.load_dataarray(data / "fields/z500_monthly.nc").pcf.seasonal_mean("JJA")
        result = globe.pcf.fit(summer.mediterranean, summer.denmark)
        assert result.report["rank"] > 39 // 3
        assert "may remain" in result.report["notes"][0]
        assert summer.pcf.fit("mediterranean", "denmark").report["notes"] == []

    def test_el_nino_lies_behind_the_demo(self):
        ds = load_enso()
        result = ds.pcf.fit("caribbean", "sahara", detrend=False)
        slopes = standardised(result).estimate
        assert slopes.sel(adjustment="none") == pytest.approx(0.64, abs=0.01)
        assert slopes.sel(adjustment="all") == pytest.approx(0.3, abs=0.05)
        assert correlation(result.confounders, ds.sst.pcf.area_mean((-5, 5), (190, 240))) > 0.85


class TestOracles:
    def test_scores_and_maps_agree_with_eofs(self, grid):
        result = fit(grid, n_confounders=6)
        weights = np.sqrt(np.cos(np.radians(grid.lat.values)))[:, None]
        solver = Eof(anomalies(grid.field), weights=weights)
        pcs = solver.pcs(npcs=6, pcscaling=1)
        for i in range(6):
            assert correlation(result.components.scores[:, i], pcs[:, i]) > 1 - 1e-9
        np.testing.assert_allclose(result.components.variance_share, solver.varianceFraction(6))

    def test_loadings_are_the_regression_of_the_unweighted_field(self, grid, result):
        expected = np.tensordot(result.confounders.values.T, anomalies(grid.field), 1) / 240
        np.testing.assert_allclose(result.loadings.field, expected, atol=1e-9)
        assert result.loadings.field.dims == ("confounder", "lat", "lon")
        assert result.loadings.field.units == "K"

    def test_scores_agree_with_scikit_learn(self, paper):
        field, pair = paper.field.values, np.column_stack([paper.treatment, paper.outcome])
        expected = {
            "pca": PCA(20, svd_solver="full").fit_transform(field),
            "pls": PLSSVD(2, scale=False).fit(field, pair / pair.std(0)).transform(field),
            "ica": FastICA(20, random_state=0, tol=1e-7).fit_transform(field),
        }
        for method, theirs in expected.items():
            ours = fit(paper, method=method, detrend=False).components.scores.values
            agreement = np.abs(np.corrcoef(ours.T, theirs.T)[: len(ours.T), len(ours.T) :])
            assert agreement.max(axis=1).min() > (0.995 if method == "ica" else 1 - 1e-9), method

    def test_varimax_agrees_with_statsmodels(self, grid):
        ours = fit(grid, method="varimax", weights=None, n_confounders=6).loadings.field
        plain = fit(grid, weights=None, n_confounders=6).loadings.field.values.reshape(6, -1)
        theirs = rotate_factors(plain.T / np.abs(plain).max(), "varimax", tol=1e-5)[0]
        agreement = np.abs(np.corrcoef(ours.values.reshape(6, -1), theirs.T)[:6, 6:])
        assert agreement.max(axis=1).min() > 0.9999

    @pytest.mark.usefixtures("exact_pcs")
    def test_effects_agree_with_statsmodels(self, paper):
        result = fit(paper, detrend=False, n_confounders=2)
        pcs = PCA(20, svd_solver="full").fit_transform(paper.field.values)
        adjustments = {"none": pcs[:, :0], "selected": result.confounders.values, "all": pcs}
        for name, columns in adjustments.items():
            design = sm.add_constant(np.column_stack([paper.treatment, columns]))
            model, ours = (
                sm.OLS(paper.outcome.values, design).fit("pinv", "HC2"),
                result.effects.sel(adjustment=name),
            )
            assert ours.estimate == pytest.approx(model.params[1], rel=1e-8)
            assert ours.stderr == pytest.approx(model.bse[1], rel=0.01)
            np.testing.assert_allclose([ours.lower, ours.upper], model.conf_int()[1], rtol=2e-3)

    @pytest.mark.parametrize("rule", ["paper", "symmetric"])
    def test_the_papers_selection_agrees_with_statsmodels(self, paper, rule, monkeypatch):
        monkeypatch.setattr("xpcf.core.regression.autoregression.MAX_ORDER", 0)
        result = fit(paper, detrend=False, selection=rule)
        x, y, total = paper.treatment.values, paper.outcome.values, []
        for z in result.components.scores.values.T:
            on_x = sm.OLS(
                x, sm.add_constant(np.column_stack([z, y] if rule == "symmetric" else [z]))
            )
            on_y = sm.OLS(y, sm.add_constant(np.column_stack([z, x])))
            total.append(on_x.fit().pvalues[1] + on_y.fit().pvalues[1])
        np.testing.assert_allclose(result.components.pvalue, np.minimum(total, 1), rtol=1e-6)
        expected = [i for i in np.argsort(total) if total[i] <= 0.05]
        assert list(result.confounders.component.values) == expected != []


class TestInvariance:
    @pytest.mark.parametrize("buckets", [None, 100])
    @pytest.mark.parametrize(
        "change",
        [
            lambda ds: ds.chunk(time=37),
            lambda ds: ds.chunk(time=7, lat=5, lon=9),
            lambda ds: ds.transpose("lon", "time", "lat", ...).chunk(lon=5),
            lambda ds: ds.isel(lat=slice(None, None, -1)),
            lambda ds: ds.isel(time=slice(None, None, -1)).chunk(time=50),
            lambda ds: ds.assign_coords(lon=(ds.lon + 180) % 360 - 180).sortby("lon"),
            lambda ds: ds.rename(lat="latitude", lon="longitude"),
            lambda ds: ds.assign(field=ds.field * 1e-7 + 3),
            lambda ds: ds.assign(field=(ds.field + 5500).astype("float32")),
            lambda ds: ds.assign(field=ds.field.expand_dims(level=[500], axis=2)),
        ],
    )
    def test_storage_does_not_move_the_effect(self, grid, change, buckets):
        assert shift(fit(change(grid), buckets=buckets), fit(grid, buckets=buckets)) < 0.01

    @settings(max_examples=8)
    @given(seed=st.integers(0, 999), scale=st.floats(1e-6, 1e6), offset=st.floats(-300, 300))
    def test_row_order_and_units_of_the_series(self, grid, result, seed, scale, offset):
        treatment = grid.treatment.to_series().sample(frac=1, random_state=seed)
        other = grid.pcf.fit(scale * (treatment + offset), "outcome", method="pca")
        assert other.effect.estimate * scale == pytest.approx(
            float(result.effect.estimate), rel=1e-5
        )

    @pytest.mark.parametrize("method", METHODS)
    def test_the_method_never_changes_the_effect(self, grid, result, method):
        other = fit(grid, method=method, n_confounders=2)
        xr.testing.assert_allclose(other.effect, result.effect, rtol=1e-9)
        np.testing.assert_allclose(other.confounders.mean("time"), 0, atol=1e-9)
        np.testing.assert_allclose(other.confounders.var("time"), 1)
        assert (other.confounders.values.T @ anomalies(grid.treatment) > 0).all()

    def test_the_same_call_gives_the_same_answer_and_leaves_the_input_alone(self, grid, result):
        before = grid.copy(deep=True)
        again = grid.pcf.fit("treatment", "outcome", n_confounders=1)
        xr.testing.assert_identical(again.components, result.components)
        xr.testing.assert_identical(grid, before)

    def test_a_data_array_is_a_field(self, grid, result):
        other = grid.field.rename(None).pcf.fit(grid.treatment, grid.outcome)
        assert shift(other, result) < 1e-6
        assert list(other.loadings) == ["field"]

    def test_each_field_gets_equal_variance(self, grid):
        north = grid.field.sel(lat=slice(0, 90)).rename(lat="y", lon="x").drop_vars(["y", "x"])
        both = grid.assign(north=north)
        scaled = fit(both.assign(north=north * 1e6), n_confounders=1)
        xr.testing.assert_allclose(
            scaled.confounders, fit(both, n_confounders=1).confounders, atol=1e-6
        )
        assert scaled.loadings.north.dims == ("confounder", "y", "x")
        assert list(fit(both, variables="north").loadings) == ["north"]


class TestTruth:
    def test_the_default_recovers_confounder_and_effect(self):
        ds = simulate_paper(1000, n_proxies=300, random_state=2)
        result = ds.pcf.fit("treatment", "outcome")
        assert (result.method, result.confounders.sizes["confounder"]) == ("ica", 1)
        assert correlation(result.confounders, ds.confounder) > 0.97
        assert abs(result.effect.estimate - ds.effect) < 3 * result.effect.stderr < 0.1
        roles = result.components.role.to_series().value_counts()
        assert (roles["instrument"], roles["outcome only"], roles["neither"]) == (6, 6, 7)

    def test_sobi_separates_gaussian_sources_despite_gaps(self):
        memory = [0.1, 0.9, 0.5, -0.3, 0.7]
        ds = simulate_paper(
            3000, distribution="gaussian", n_proxies=100, roles=(2, 1, 1, 1), persistence=memory
        )
        ds = ds.isel(sample=ds.sample % 12 < 4)
        result = ds.pcf.fit("treatment", "outcome")
        assert result.method == "sobi"
        assert correlation(result.confounders[:, 0], ds.confounder) > 0.95

    def test_gaussian_white_sources_fall_back_on_the_shared_mode(self):
        ds = simulate_paper(400, distribution="gaussian", n_proxies=100)
        result = ds.pcf.fit("treatment", "outcome", n_confounders=1)
        assert result.method == "shared"
        assert "ICA" in result.report["reason"]
        assert abs(result.effects.estimate.sel(adjustment="selected") - ds.effect) > 0.3
        assert "Quote the last row" in repr(result)

    @pytest.mark.parametrize("persistence", [0, 0.8])
    def test_few_gaussian_sources_are_not_separated_by_chance(self, persistence):
        model = {"distribution": "gaussian", "n_proxies": 60, "roles": (1, 1, 1, 1)}
        draws = (
            simulate_paper(400, **model, persistence=persistence, random_state=s) for s in range(15)
        )
        assert sum(fit(ds, method="auto").method != "shared" for ds in draws) <= 1

    def test_gradient_descent_improves_on_ica(self):
        ds = simulate_paper(500, n_proxies=300, random_state=4)
        found = {m: fit(ds, method=m) for m in ("ica", "gd")}
        scores = {m: correlation(r.confounders[:, 0], ds.confounder) for m, r in found.items()}
        assert scores["gd"] > max(scores["ica"], 0.97)
        assert found["gd"].loss.shape == (3000,)
        assert found["gd"].loss.converged
        assert found["ica"].loss is None

    @pytest.mark.parametrize("method", ["pls", "shared", "auto"])
    def test_fitted_components_find_nothing_in_white_noise(self, method):
        alarms = 0
        for seed in range(25):
            ds = simulate_paper(60, n_proxies=150, random_state=seed)
            ds["field"].values = np.random.default_rng(seed).standard_normal((60, 150))
            alarms += fit(ds, method=method).confounders.size > 0
        assert alarms <= 2

    def test_intervals_cover_under_strong_persistence_with_few_proxies(self):
        covered = []
        for seed in range(30):
            ds = simulate_paper(840, n_proxies=100, persistence=0.95, random_state=seed)
            effect = fit(ds, n_confounders=0).effect
            covered.append(effect.lower < ds.effect < effect.upper)
        assert sum(covered) >= 26

    def test_a_covariate_removes_what_the_field_misses(self, grid):
        hidden = grid.treatment.copy(data=np.random.default_rng(0).standard_normal(240))
        ds = grid.assign(treatment=grid.treatment + hidden, outcome=grid.outcome + 2.5 * hidden)
        assert fit(ds).effect.lower > 1
        result = fit(ds, covariates={"hidden": hidden})
        assert result.effect.lower < 0.5 < result.effect.upper
        assert "hidden" in repr(result)

    def test_lags_shift_on_the_real_axis_before_samples_are_dropped(self, grid):
        late = grid.assign(
            treatment=grid.treatment.shift(time=2), outcome=grid.outcome.shift(time=5)
        )
        winters = grid.time.dt.season == "DJF"
        lagged = grid.field[winters].pcf.fit(
            late.treatment, late.outcome, field_lag=2, lag=3, history=0
        )
        plain = fit(grid.isel(time=slice(-5)).sel(time=winters[:-5]), history=0)
        assert shift(lagged, plain) < 1e-6
        xr.testing.assert_equal(lagged.confounders.time, plain.confounders.time)

    def test_excluding_a_mediator_restores_the_effect(self):
        ds = simulate_grid(480, shape=(12, 24), persistence=0)
        mediator = ds.treatment + 0.8 * np.random.default_rng(1).standard_normal(480)
        region = (abs(ds.lat) < 20) & (ds.lon <= 60)
        ds = ds.assign(field=ds.field + region * mediator, outcome=ds.outcome + mediator)
        assert fit(ds).effect.upper < 1
        for exclude in (
            region,
            {"lat": (-20, 20), "lon": (0, 60)},
            [{"lat": (20, -20), "lon": (-360, -300)}],
        ):
            result = fit(ds, exclude=exclude, n_confounders=1)
            assert result.effect.lower < 1.5 < result.effect.upper
            assert (result.loadings.field[0].isnull() == region).all()


class TestErrors:
    @pytest.mark.parametrize(
        ("change", "options", "message"),
        [
            (None, {"treatment": "rain"}, "'rain' is not in the Dataset.*'treatment'"),
            (None, {"variables": ["z"]}, "'z' is no numeric variable.*field"),
            (None, {"method": "eof"}, "not known.*pca"),
            (None, {"dim": "day"}, "pass one of"),
            (None, {"n_components": 230}, "too many components: at most 223"),
            (None, {"rank": 500}, "too many components"),
            (None, {"n_components": 3, "n_confounders": 4}, "too many"),
            (None, {"method": "pls", "n_confounders": 3}, "two at most"),
            (None, {"lag": -1}, "at least 0"),
            (None, {"lag": 400}, "no shared period"),
            (None, {"confidence": 95}, "between 0 and 1"),
            (None, {"treatment": np.arange(240.0)}, "matched by their labels"),
            (None, {"treatment": "field"}, "one series.*area_mean"),
            (None, {"outcome": "treatment"}, "copy of the treatment"),
            (None, {"covariates": "treatment"}, "covariates contain"),
            (None, {"exclude": {"lat": (-90, 90)}}, "every cell is excluded"),
            (None, {"exclude": (0, 1, 2, 3)}, "Pass a box"),
            (None, {"weights": "cos"}, "not known"),
            (
                lambda ds: ds.isel(time=[0, *range(240)]),
                {},
                "duplicate times.*1980-01.*drop_duplicates",
            ),
            (lambda ds: ds.assign(outcome=ds.outcome * 0 + 1), {}, "'outcome' is constant.*varies"),
            (lambda ds: ds.assign(outcome=ds.time.dt.month), {}, "constant apart from"),
            (
                lambda ds: ds.assign(outcome=ds.outcome.where(ds.outcome < 3, np.inf)),
                {},
                "infinite.*isfinite",
            ),
            (lambda ds: ds.assign(outcome=ds.outcome * np.nan), {}, "no shared period.*missing"),
            (lambda ds: ds.assign(field=ds.field * np.nan), {}, "empty: all of its values"),
            (lambda ds: ds.assign(field=ds.field * 0), {}, "empty: no cell"),
            (lambda ds: ds.assign(field=ds.field * 0 + ds.time.dt.month), {}, "nothing but"),
            (lambda ds: ds.sel(lat=slice(50, 20)), {}, "empty.*slice"),
            (lambda ds: ds.drop_vars("field"), {}, "no field"),
            (lambda ds: ds.isel(time=slice(6)), {}, "Too few samples: 6.*longer"),
            (lambda ds: ds.isel(time=slice(18)), {}, "Too few samples.*deseason=False"),
            (
                lambda ds: ds.assign(outcome=ds.outcome.expand_dims(member=3)),
                {},
                "'member' is an ensemble",
            ),
            (lambda ds: ds.assign(field=ds.field.expand_dims(member=3)), {}, "ensemble dimension"),
        ],
    )
    def test_mistakes_name_cause_and_remedy(self, grid, change, options, message):
        ds = change(grid) if change else grid
        with pytest.raises(xpcf.InputError, match=message):
            ds.pcf.fit(**{"treatment": "treatment", "outcome": "outcome", **options})

    def test_no_shared_period_gives_both_spans_and_reads_nothing(self, grid):
        lazy, store = counted(grid.isel(time=slice(100)))
        with pytest.raises(xpcf.InputError, match=r"1980-01 to 1988-04.*1990-01 to 1999-12"):
            lazy.pcf.fit(grid.treatment[120:], "outcome")
        assert store.reads == 0


def test_a_result_is_frozen(result):
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.effect = 1
    result.confounders.values[:] = 0
    assert result.confounders.var() == pytest.approx(1)


def test_importing_changes_no_setting_and_loads_nothing_heavy():
    code = """
import copy, sys, dask, numpy, xarray
state = lambda: (dict(xarray.get_options()), numpy.geterr(), dask.config.get("scheduler", None))
before = state()
import xpcf
xpcf.datasets.load_enso().pcf.fit("caribbean", "sahara")
assert state() == before
print([name for name in ("jax", "cartopy", "matplotlib", "scipy.stats") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), done.stderr) == ("[]", "")
