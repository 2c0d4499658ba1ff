"""A climate that warms along a curve, and memories and drivers that change."""

import numpy as np
import pytest
import statsmodels.api as sm
import xarray as xr
from helpers import fit, shift
from patsy import dmatrix
from worlds import growing_driver, seasonal_memory, sources, store, warming

import xpcf
from xpcf.cli import main


def climate(world, n, freq="MS", seed=0, start="1850"):
    rng = np.random.default_rng(seed)
    field, u = sources(rng, n, 0.5, 60)
    x, y = world(u, *rng.standard_normal((2, n)), np.zeros(n))
    variables = {
        "field": (("time", "cell"), field),
        "treatment": ("time", x),
        "outcome": ("time", y),
    }
    return xr.Dataset(variables, {"time": xr.date_range(start, periods=n, freq=freq)})


def warms(u, e, f, _):
    shared = u + 2 * warming(np.linspace(1850, 2025, len(u)), False)
    return shared + e, shared + f


def misses(table):
    return abs(table.estimate) / table.stderr


def said(result):
    return " ".join(repr(result).split())


class TestTrend:
    def test_series_that_merely_warm_are_not_linked(self):
        ds = climate(warms, 175, "YS")
        assert (
            misses(fit(ds).effect)
            < 2
            < misses(fit(ds, detrend="linear").effects.sel(adjustment="selected"))
        )
        assert "smooth trend" in said(fit(ds))
        assert "linear trend" in said(fit(ds, detrend="linear"))

    def test_it_is_a_natural_spline_with_knots_30_years_apart(self):
        ds, t = climate(warms, 150, "YS"), np.linspace(0, 150, 150)
        spline = dmatrix("cr(t, knots=[30, 60, 90, 120]) - 1", {"t": t})
        oracle = sm.OLS(ds.outcome.values, np.c_[ds.treatment, spline]).fit()
        assert fit(ds).effects.estimate.sel(adjustment="none") == pytest.approx(oracle.params[0])

    def test_it_is_straight_where_the_series_are_short(self):
        ds = climate(warms, 175, "YS")
        short = ds.assign(outcome=ds.outcome[-44:])
        assert shift(fit(short), fit(short, detrend="linear")) < 1e-9

    def test_each_member_has_its_own(self):
        runs = [
            climate(lambda *a, k=k: np.multiply(warms(*a), [[1], [k]]), 175, "YS", k)
            for k in (1, 2)
        ]
        ds = xr.concat(runs, "member")
        left = fit(ds, n_confounders=1).confounders[..., 0]
        bend = dmatrix("cr(t, df=7) - 1", {"t": np.arange(175)})
        np.testing.assert_allclose(left.values @ bend, 0, atol=1e-6)

    @pytest.mark.parametrize("reduced", [False, True])
    def test_transform_carries_it_on_in_a_straight_line(self, reduced):
        ds = climate(warms, 200, "YS")
        ds["field"] = ds.field + ds.field[0].drop_vars("time") * xr.DataArray(
            np.arange(200) ** 2 / 4e3, dims="time"
        )
        interface = ds.pcf.proxies() if reduced else ds.pcf
        result = interface.fit(ds.treatment[50:150], "outcome", n_confounders=1, history=0)
        np.testing.assert_allclose(result.transform(ds)[50:150], result.confounders, atol=1e-8)
        trend = result.transform(0 * ds.field).values[:, 0]
        assert abs(np.diff(trend[50:150], 2)).max() > 1e-5
        np.testing.assert_allclose([np.diff(trend[:51], 2), np.diff(trend[149:], 2)], 0, atol=1e-10)

    def test_the_command_line_and_saved_results_keep_the_choice(self, tmp_path):
        ds = climate(warms, 100, "YS")
        ds.to_netcdf(path := tmp_path / "in.nc")
        for detrend, flags in (
            (True, []),
            ("linear", ["--linear-trend"]),
            (False, ["--no-detrend"]),
        ):
            saved = tmp_path / f"{detrend}.nc"
            roles = ["--treatment", "treatment", "--outcome", "outcome", "--n-confounders", "1"]
            main(["fit", str(path), *roles, *flags, "--output", str(saved)])
            result = xpcf.open_result(saved)
            assert shift(result, fit(ds, detrend=detrend)) < 1e-6
            np.testing.assert_allclose(result.transform(ds), result.confounders, atol=1e-8)

    def test_another_word_is_refused(self):
        with pytest.raises(xpcf.InputError, match="detrend='cubic' is not known"):
            fit(climate(warms, 60, "YS"), detrend="cubic")


@pytest.mark.parametrize(
    ("world", "n", "freq", "words"),
    [
        (seasonal_memory, 4800, "MS", "a memory that follows the season"),
        (growing_driver, 1200, "MS", "a strength that changes over the record"),
        (store, 7300, "D", "the field, averaged over"),
    ],
)
def test_what_changes_is_found_and_makes_no_link(world, n, freq, words):
    result = fit(climate(world, n, freq))
    assert words in said(result)
    assert misses(result.effect) < 2.5


def test_a_pooled_effect_lies_among_those_of_its_models():
    strength = np.repeat([0.5, 1, 1.5], 3 * 480)
    ds = climate(lambda u, e, f, _: (strength * u + e, strength * u + f), len(strength))
    runs = [ds.isel(time=slice(i, i + 480)) for i in range(0, len(strength), 480)]
    runs = [each.assign_coords(time=runs[0].time) for each in runs]
    result = fit(
        xr.concat(runs, "member").assign_coords(model=("member", np.repeat(list("ABC"), 3)))
    )
    by_model = result.effect_by("model").estimate
    assert "differs between members" in said(result)
    assert misses(result.effect) < 2.5
    assert by_model.min() < result.effect.estimate < by_model.max()
