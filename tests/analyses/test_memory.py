"""The effect in records with memory, and in short ones, against planted truth."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
import xarray as xr
from helpers import anomalies, counted, fit, shift
from worlds import WORLDS, sources, true_response

import xpcf


def climate(world, n=1200, seed=0, memory=0.8):
    rng = np.random.default_rng(seed)
    field, u = sources(rng, n, memory)
    x, y = WORLDS[world](u, *rng.standard_normal((2, n)), np.zeros(n))
    variables = {
        "field": (("time", "cell"), field),
        "treatment": ("time", x),
        "outcome": ("time", y),
    }
    return xr.Dataset(
        variables, {"time": xr.date_range("1900", periods=n, freq="MS"), "u": ("time", u)}
    )


def truth(world, lag=0):
    return true_response(WORLDS[world], lag)[lag]


def misses(result, value):
    """By how many standard errors."""
    return abs(float((result.effect.estimate - value) / result.effect.stderr))


@pytest.mark.parametrize("world", WORLDS)
def test_the_default_is_right_where_the_static_model_is_not(world):
    proxies = climate(world, n=2400).pcf.proxies()
    result = proxies.fit("treatment", "outcome", method="pca")
    assert misses(result, truth(world)) < 2.6
    assert result.effect.stderr < 0.03
    xr.testing.assert_equal(result.effect_by_rank.sel(rank=10, drop=True), result.effect)
    later = proxies.fit("treatment", "outcome", method="pca", lag=2)
    assert misses(later, truth(world, 2)) < 2.6
    if world not in ("static", "reverse"):
        assert (
            misses(proxies.fit("treatment", "outcome", method="pca", history=0), truth(world)) > 3
        )


@pytest.mark.parametrize(
    ("world", "kind", "words"),
    [
        ("static", None, "none needed"),
        ("early driver", "field", "the field, "),
        ("feedback", "series", "treatment and outcome, 1"),
        ("winter driver", "season", "follows the season"),
        ("threshold", "bend", "nonlinear"),
    ],
)
def test_the_summary_says_what_entered(world, kind, words):
    result = fit(climate(world))
    entered = result.report["dynamics"]
    assert entered[kind] if kind else not any(entered[k] for k in ("series", "field", "season"))
    assert words in " ".join(repr(result).split())


def test_a_given_history_is_least_squares_on_those_lags():
    ds = climate("feedback", n=300)
    ds["field"] = ds.field[:, :3].rename(cell="station")
    result = fit(ds, history=2, rank=3, n_components=2)
    columns = np.c_[ds.treatment, ds.outcome, ds.field]
    t = np.arange(2, 300)
    design = np.c_[
        columns[t, 0], columns[t, 2:], columns[t - 1], columns[t - 2], t, np.eye(12)[t % 12]
    ]
    oracle = sm.OLS(columns[t, 1], design).fit(cov_type="HC2")
    assert result.effect.estimate == pytest.approx(oracle.params[0], rel=1e-6)
    assert 0.999 < result.effect.stderr / oracle.bse[0] < 1.03


def test_too_long_a_history_is_refused():
    with pytest.raises(xpcf.InputError, match="history=12 asks for too much"):
        fit(climate("static", n=100), history=12)


def test_the_past_lies_on_the_real_calendar():
    ds = climate("early driver", n=4800, memory=0.0)
    winter = ds.time.dt.month.isin([1, 2])
    x, y = ds.treatment[winter], ds.outcome[winter]
    # The driver acts from November and December, which only the field holds.
    direct, reused = ds.field.pcf.fit(x, y), ds.field.pcf.proxies().fit(x, y)
    assert direct.effects.estimate.sel(adjustment="none") > 0.4
    assert misses(direct, 0) < 2.5
    assert direct.report["dynamics"]["field"] == [2]
    assert shift(reused, direct) < 0.01
    gappy = climate("the outcome remembers", n=3000, memory=0.0)
    assert misses(fit(gappy.isel(time=np.random.default_rng(0).random(3000) > 0.2)), 0.5) < 2.5


def test_the_past_costs_no_read_and_no_cell(grid):
    summer = grid.time.dt.season == "JJA"
    lazy, store = counted(grid)
    lazy.field.pcf.fit(grid.treatment[summer], grid.outcome[summer])
    assert store.reads <= 2
    icy = grid.field.where(summer | (grid.lat < 60))
    result = icy.pcf.fit(grid.treatment[summer], grid.outcome[summer])
    assert result.report["fields"]["field"]["gappy"] == 0


def test_noise_in_the_outcome_does_not_move_a_lagged_effect():
    ds = climate("feedback", n=2400)
    noise = np.random.default_rng(1).standard_normal(2400)
    assert misses(fit(ds.assign(outcome=ds.outcome + noise), lag=3), truth("feedback", 3)) < 2.5


@pytest.mark.parametrize("world", ["the outcome remembers", "early driver", "winter driver"])
def test_the_curve_has_the_true_slope(world):
    ds = climate(world)
    for curve in (
        ds.pcf.dose_response("treatment", "outcome", confidence=None),
        fit(ds).dose_response(),
    ):
        assert np.diff(curve.predict([-1, 1])) / 2 == pytest.approx(truth(world), abs=0.09)


def test_the_checks_question_the_new_estimate(tmp_path):
    fit(climate("both remember")).to_netcdf(tmp_path / "fit.nc")
    result = xpcf.open_result(tmp_path / "fit.nc")
    placebo = result.placebo()
    assert placebo.pvalue == pytest.approx(float(result.effect.pvalue), abs=0.08)
    assert placebo["null"].std() == pytest.approx(float(result.effect.stderr), rel=0.15)
    assert result.sensitivity().robustness_value_interval == 0


class TestSummary:
    def test_it_admits_a_move_that_only_the_past_makes(self):
        result = fit(climate("early driver", memory=0.0))
        assert result.confounders.shape[1] == 0
        assert "by more than chance" in repr(result)

    def test_it_admits_a_move_that_whitening_hides(self):
        for seed in range(5):
            ds = climate("static", n=900, seed=seed, memory=0.97)
            noise = np.random.default_rng(seed).standard_normal((2, 900))
            result = fit(ds.assign(treatment=ds.u + noise[0], outcome=ds.u + 0.5 * noise[1]))
            assert result.report["confounding_pvalue"] < 1e-3

    def test_a_row_with_a_covariate_says_so(self, grid):
        text = repr(fit(grid.reset_coords("confounder"), covariates="confounder", n_confounders=0))
        assert "0 named" not in text
        assert "\n  1 covariate " in text

    def test_the_test_for_confounding_keeps_its_level(self):
        pvalues = []
        for seed in range(40):
            ds = xpcf.datasets.simulate_paper(
                120, n_proxies=60, roles=(1, 0, 1, 1), persistence=0.6, random_state=seed
            )
            pvalues.append(fit(ds).report["confounding_pvalue"])
        assert np.mean(np.less(pvalues, 0.05)) <= 0.125
        assert np.median(pvalues) < 0.75

    def test_a_lone_series_gets_no_confidence_band(self):
        ds = xpcf.datasets.simulate_poster(300, proxy_noise=0.3)
        result = ds.pcf.dose_response("treatment", "outcome", variables="proxy")
        skpv = ds.pcf.dose_response("treatment", "outcome", variables="proxy", method="skpv")
        assert "confidence band" not in repr(result)
        np.testing.assert_allclose(result.curve.skpv, skpv.curve.estimate)
        assert "adjusted by SKPV" in [line.get_label() for line in result.plot().axes[0].lines]


class TestShortRecords:
    @pytest.fixture
    def winters(self, data):
        slp = xr.load_dataarray(data / "fields/slp_monthly_nh.nc")
        names = (
            "nao.data",
            *(f"crucy.v4.07.1901.2022.{n}.per" for n in ("Sweden.tmp", "Norway.pre", "Spain.pre")),
        )
        return slp, *(xpcf.read_series(data / "series" / name) for name in names)

    def test_the_autumns_pressure_leaves_the_nao_its_effect(self, winters):
        slp, nao, sweden, *_ = winters
        effect = slp.pcf.fit(nao, sweden, season="DJF", field_lag=1).effect
        assert 0.8 < effect.lower < effect.upper < 2.6
        fixed = slp.pcf.fit(
            nao, sweden, season="DJF", field_lag=1, rank=5, history=0, detrend="linear"
        )
        assert [fixed.effect.lower, fixed.effect.upper] == pytest.approx([1.2, 2.4], abs=0.06)

    def test_an_index_of_the_field_gets_both_answers(self, winters):
        slp, nao, sweden = (each.pcf.seasonal_mean("DJF") for each in winters[:3])
        result = slp.pcf.fit(nao, sweden)
        assert "\n\nThe field accounts for most" in repr(result)
        assert result.effect.lower < 0 < result.effect_given_past.lower
        event = slp.pcf.response(nao, sweden).effect.squeeze()
        assert abs(result.effect_given_past.estimate - event.estimate) < 0.2 * event.stderr
        assert slp.pcf.fit(nao, sweden, field_lag=1).effect_given_past is None

    def test_the_nao_is_all_that_links_norway_and_spain(self, winters):
        slp, nao, _, norway, spain = winters
        result = slp.pcf.fit(spain, norway, season="DJF")
        assert result.effect.lower < 0 < result.effect.upper
        assert abs(result.compare(nao).correlation[0]) > 0.7

    def test_a_strong_local_driver_is_covered(self, summer):
        proxies, cells = summer.slp.pcf.proxies(), anomalies(summer.slp, False).reshape(70, -1)
        covered = []
        for seed in range(30):
            rng = np.random.default_rng(seed)
            u = cells[:, rng.choice(cells.shape[1], 2, replace=False)] @ [1, -1]
            x = summer.denmark.copy(data=u / u.std() + 0.7 * rng.standard_normal(70))
            y = 0.5 * x - 1.5 * u / u.std() + 0.5 * rng.standard_normal(70)
            effect = proxies.fit(x, y.rename("y"), method="pca").effect
            covered.append(effect.lower < 0.5 < effect.upper)
        assert np.mean(covered) >= 0.85


def test_the_bends_of_a_driver_do_not_stand_in_for_it_in_the_checks():
    ds = xpcf.datasets.simulate_grid(960, shape=(6, 10), distribution="gaussian")
    driver = 2 * ds.confounder.clip(0) + ds.confounder
    x, y = (driver + e for e in np.random.default_rng(0).normal(size=(2, 960)))
    result = ds.field.pcf.fit(x.rename("x"), y.rename("y"))
    assert result.report["dynamics"]["bend"]
    plain = result.effects.estimate.sel(adjustment="none")
    assert result.effect_by_rank.estimate.sel(rank=0) == pytest.approx(float(plain), abs=0.05)
    assert result.sensitivity().found_treatment_r2 == 1


@pytest.mark.parametrize("n", [10, 11, 12])
def test_the_shortest_records_are_fitted_even_if_the_field_holds_the_treatment(n):
    made = (xpcf.datasets.simulate_paper(n, n_proxies=200, random_state=s) for s in range(12))
    with warnings.catch_warnings(action="ignore", category=xpcf.OverlapWarning):
        fits = [ds.pcf.fit("treatment", "outcome", detrend=False) for ds in made]
    held = [each for each in fits if each.report["field_share"]]
    assert held
    assert n > 10 or all(each.effect_given_past is None for each in held)
