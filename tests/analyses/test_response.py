"""Responses, against statsmodels cell by cell and against planted truth."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from helpers import Counted
from statsmodels.stats.multitest import multipletests
from worlds import SYSTEMS, remembered, sources, true_response

import xpcf
from xpcf.cli import main

N = 300
TIME = xr.date_range("1980", periods=N, freq="MS")


@pytest.fixture(scope="module")
def ds():
    """Two linked indices, three stations as the field, and a map that the first index pushes."""
    rng = np.random.default_rng(0)
    a = remembered(rng.standard_normal(N))
    b = 0.6 * a + remembered(rng.standard_normal(N))
    pattern = np.outer([0, 0, 1, 1], [0.5, 1, 0, -1, 0])
    rain = 50 + remembered(a[:, None, None] * pattern + rng.standard_normal((N, 4, 5)), 0.5)
    variables = {
        "a": ("time", a, {"units": "K"}),
        "b": ("time", b),
        "rain": (("time", "lat", "lon"), rain, {"units": "mm"}),
        "stations": (("time", "station"), remembered(rng.standard_normal((N, 3)))),
    }
    return xr.Dataset(
        variables, {"time": TIME, "lat": [0.0, 20, 40, 60], "lon": np.arange(5.0) * 10}
    )


def respond(ds, treatment="a", outcome="rain", **options):
    return ds.pcf.response(treatment, outcome, **{"variables": "stations", **options})


def oracle(ds, y, names="a", lag=0):
    """Least squares with two earlier steps of everything."""
    frame = pd.DataFrame(np.column_stack([*(ds[name] for name in names), y, ds.stations]))
    t = np.arange(N)
    design = np.c_[
        frame.iloc[:, : len(names)], frame.shift(1), frame.shift(2), t, np.eye(12)[t % 12]
    ]
    return sm.OLS(frame[len(names)].shift(-lag).values, design, missing="drop").fit(cov_type="HC2")


def test_each_cell_is_least_squares_with_its_own_past(ds):
    rain = ds.rain.copy()
    gaps = np.random.default_rng(1).random(rain.shape) < 0.05
    rain.values[gaps & (ds.lat.values == 40)[:, None]] = np.nan
    rain[:100, 3, 0] = np.nan
    result = respond(ds, ["a", "b"], rain, history=2, rank=3)
    assert result.impulse.estimate.dims == ("treatment", "lag", "lat", "lon")
    for i, j in np.ndindex(4, 5):
        expected, cell = oracle(ds, rain[:, i, j], "ab"), result.impulse.isel(lag=0, lat=i, lon=j)
        np.testing.assert_allclose(cell.estimate, expected.params[:2], atol=1e-6)
        assert (
            1 - 1e-6
            <= min(cell.stderr / expected.bse[:2])
            <= max(cell.stderr / expected.bse[:2])
            < 1.06
        )
        assert result.counts[0, i, j] == expected.nobs


def test_later_lags_differ_from_least_squares_only_by_a_small_correction(ds):
    result = respond(ds, lags=[3], history=2, rank=3)
    for i, j in np.ndindex(4, 5):
        expected, cell = (
            oracle(ds, ds.rain[:, i, j], lag=3),
            result.impulse.isel(lag=0, lat=i, lon=j),
        )
        assert cell.estimate == pytest.approx(expected.params[0], abs=0.06)
        t = np.arange(1, N - 3)
        plain = sm.OLS(ds.rain.values[t + 3, i, j], np.c_[ds.a[t], t, np.eye(12)[t % 12]]).fit()
        assert result.unadjusted.estimate[0, i, j] == pytest.approx(plain.params[0], abs=1e-7)


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_true_impulse_response_is_found(system):
    n, rng = 3000, np.random.default_rng(2)
    field, u = sources(rng, n, 0.8)
    x, y = SYSTEMS[system](u, *rng.standard_normal((2, n)), np.zeros(n))
    data = xr.Dataset(
        {"f": (("step", "cell"), field), "x": ("step", x), "y": ("step", y)}, {"step": range(n)}
    )
    result, truth = data.pcf.response("x", "y", lags=range(7)), true_response(SYSTEMS[system], 6)
    for table, expected in ((result.impulse, truth), (result.cumulative, truth.cumsum())):
        assert (abs(table.estimate - expected) < 3 * table.stderr).all()
    assert abs(result.unadjusted.estimate - truth).max() > 0.2 or system == "oscillator"


def test_the_sum_runs_over_every_lag_whether_asked_for_or_not(ds):
    every, some = respond(ds, lags=range(5)), respond(ds, lags=[4, 0])
    np.testing.assert_allclose(every.cumulative.estimate, every.impulse.estimate.cumsum("lag"))
    xr.testing.assert_allclose(some.cumulative, every.cumulative.sel(lag=[0, 4]))
    xr.testing.assert_allclose(every.cumulative.isel(lag=0), every.impulse.isel(lag=0))


def test_a_cell_gets_the_answer_of_its_own_series(ds):
    whole, cell = respond(ds, lags=[0, 2]), ds.rain[:, 2, 1]
    expected = whole.effect.isel(lat=2, lon=1).drop_vars("significant")
    xr.testing.assert_allclose(respond(ds, outcome=cell, lags=[0, 2]).effect[[*expected]], expected)
    frame = pd.DataFrame({"Oslo": cell.to_series(), "Rome": ds.rain[:, 0, 0].to_series()})
    named = respond(ds, outcome=frame, lags=[0, 2]).effect.sel(outcome="Oslo")
    np.testing.assert_allclose(named.stderr, expected.stderr)
    assert whole.effect.estimate.attrs["units"] == "mm / K"


def test_discoveries_follow_benjamini_and_hochberg(ds):
    result = respond(ds, outcome=ds.rain.where(ds.lon < 40), lags=[0, 6], fdr=0.2)
    for lag in (0, 6):
        table = result.effect.sel(lag=lag, lon=slice(30))
        expected = multipletests(table.pvalue.values.ravel(), 0.2, "fdr_bh")[0]
        np.testing.assert_array_equal(table.significant.values.ravel(), expected)
        share = table.significant.weighted(np.cos(np.radians(ds.lat))).mean()
        assert result.area_share.effect.sel(lag=lag) == pytest.approx(float(share))
    assert not result.effect.significant.sel(lon=40).any()
    assert result.effect.significant.sel(lag=0, lat=[40, 60], lon=[0, 10, 30]).all()


def test_odd_cells_are_counted_and_stop_nothing(ds):
    rain = (ds.rain - 50).clip(0)
    rain[:, 0, 0], rain[:, 0, 1], rain[20:, 0, 2] = np.nan, 0, np.nan
    rain[:, 0, 3], rain[::7, 0, 4] = ds.time.dt.month, np.nan
    result = respond(ds, outcome=rain)
    assert result.effect.estimate.isnull().values.ravel().nonzero()[0].tolist() == [0, 1, 2, 3]
    text = " ".join(repr(result).split())
    assert "1 cell empty; 3 cells constant or too short; 1 cell with fewer samples" in text


def test_the_outcome_may_be_the_field_that_the_index_is_made_from(grid):
    index = grid.field.pcf.area_mean(lat=(-20, 20), lon=(0, 60)).rename("index")
    result = grid.pcf.response(index, "field")
    box = result.effect.estimate.isel(lag=0).pcf.area_mean(lat=(-20, 20), lon=(0, 60))
    assert box == pytest.approx(1, abs=0.03)
    with pytest.raises(xpcf.InputError, match="field itself"):
        grid.pcf.response("treatment", "field", field_lag=0)


@pytest.mark.parametrize("chunks", [(N, 1, 2), (7, 4, 5), (50, 2, 3)])
def test_any_chunks_give_one_answer_in_one_read(ds, chunks):
    store = Counted(ds.rain.values)
    lazy = ds.rain.copy(data=da.from_array(store, chunks, name=False, meta=np.empty((0, 0, 0))))
    xr.testing.assert_allclose(
        respond(ds, outcome=lazy, lags=[0, 3]).effect, respond(ds, lags=[0, 3]).effect
    )
    assert store.reads <= 1


def test_the_static_models_keep_their_level_under_persistence(ds):
    rng, rates = np.random.default_rng(3), []
    cells = remembered(rng.standard_normal((N, 300)), 0.8)
    slow = xr.DataArray(cells, {"time": TIME}, ("time", "cell"))
    proxies = ds.stations.pcf.proxies()
    for _ in range(10):
        result = proxies.response(
            ds.a.copy(data=remembered(rng.standard_normal(N), 0.9)), slow, history=0, lags=[2]
        )
        rates.append(
            [
                (t.pvalue < 0.05).mean()
                for t in (result.effect, result.cumulative, result.unadjusted)
            ]
        )
    assert (np.abs(np.mean(rates, axis=0) - 0.05) < 0.03).all()


class TestSeasons:
    def test_they_go_in_causal_order(self, grid):
        season = {"field": "MAM", "treatment": "OND", "outcome": "JFM"}
        field, x, y = (
            grid[name].pcf.seasonal_mean(months)
            for name, months in zip(season, season.values(), strict=True)
        )
        relabelled = [
            each.assign_coords(year=each.year.values + years)
            for each, years in ((field, -1), (x, 0), (y, -1))
        ]
        given = grid.pcf.response("treatment", "outcome", season=season, history=0, rank=2)
        expected = relabelled[0].pcf.response(*relabelled[1:], history=0, rank=2)
        np.testing.assert_allclose(given.effect.estimate, expected.effect.estimate)
        assert "outcome: JFM 1981" in repr(given)

    @pytest.mark.parametrize(
        ("verb", "member"), [("fit", "effect"), ("response", "effect"), ("dose_response", "curve")]
    )
    def test_every_interface_takes_them(self, verb, member):
        grid = xpcf.datasets.simulate_grid(720, shape=(6, 8))
        options = {"season": "DJF", "field_lag": 1}
        direct = getattr(grid.pcf, verb)("treatment", "outcome", **options)
        other = getattr(grid.pcf.proxies(), verb)("treatment", "outcome", **options)
        xr.testing.assert_allclose(getattr(other, member), getattr(direct, member), atol=2e-3)
        autumn = grid.chunk(time=100).pcf.proxies(season="SON")
        other = getattr(autumn, verb)("treatment", "outcome", **options)
        seasons = {"field": "SON", "treatment": "DJF"}
        named = getattr(grid.pcf, verb)("treatment", "outcome", season=seasons, field_lag=1)
        xr.testing.assert_allclose(getattr(other, member), getattr(named, member), atol=2e-3)
        means = [grid[name].pcf.seasonal_mean("DJF") for name in ("treatment", "outcome")]
        yearly = getattr(grid.field.pcf.seasonal_mean("SON").pcf, verb)(
            *means, field_lag=1, history=0
        )
        static = getattr(grid.pcf, verb)("treatment", "outcome", history=0, **options)
        xr.testing.assert_allclose(getattr(yearly, member), getattr(static, member), atol=1e-4)

    def test_a_winter_before_its_treatment_is_refused(self, grid):
        field, x, y = (
            grid[name].pcf.seasonal_mean(s)
            for name, s in (("field", "OND"), ("treatment", "OND"), ("outcome", "JFM"))
        )
        with pytest.raises(xpcf.InputError, match="lags=1"):
            field.pcf.response(x, y, rank=1)
        result = field.pcf.response(x, y, rank=1, lags=1, history=0)
        xr.testing.assert_allclose(result.cumulative, result.impulse)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": -1001}, "past 1000"),
        ({"lags": []}, "lags="),
        ({"lags": [0.5]}, "lags=0.5"),
        ({"lags": range(10**9)}, "past 1000"),
        ({"fdr": 5}, "fdr=5"),
        ({"treatment": ["a", "a"]}, "its own name"),
        ({"treatment": {"a": "a", "twin": "a"}}, "determine"),
        ({"treatment": "rain"}, "one series"),
        ({"outcome": "snow"}, "not in the Dataset"),
        ({"history": 100}, "too much"),
    ],
)
def test_mistakes_are_named(ds, options, message):
    with pytest.raises(xpcf.InputError, match=message):
        respond(ds, **options)


@pytest.mark.parametrize("writer", ["to_netcdf", "to_zarr"])
def test_it_comes_back_whole(ds, tmp_path, writer):
    result = respond(ds, {"<b>$a": "a", "b": "b"}, lags=[0, 1])
    getattr(result, writer)(tmp_path / "saved")
    reopened = xpcf.open_result(tmp_path / "saved")
    for member in (
        "effect",
        "impulse",
        "event",
        "unadjusted",
        "cumulative",
        "counts",
        "area_share",
        "samples",
    ):
        xr.testing.assert_identical(getattr(reopened, member), getattr(result, member))
    assert repr(reopened) == repr(result)
    assert "<b>" not in reopened._repr_html_()
    maps = reopened.plot(lag=0, cumulative=True, vmax=1).axes
    assert [{each.norm.vmax for each in ax.collections} - {None} for ax in maps] == [{1}, {1}]


def test_the_command_line(ds, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds[["stations", "a", "b"]].to_netcdf("field.nc")
    ds.rain.to_netcdf("rain.nc")
    files = "field.nc --outcome rain.nc --output r.nc --plot r.png --json"
    main(f"response {files} --treatment a --treatment b --lags -2--1,0-1,3".split())
    expected = respond(ds, ["a", "b"], lags=[-2, -1, 0, 1, 3])
    xr.testing.assert_allclose(xpcf.open_result("r.nc").effect, expected.effect)
    printed = [row["estimate"] for row in json.loads(capsys.readouterr().out)["effect"]]
    np.testing.assert_allclose(sorted(printed), np.sort(expected.effect.estimate, axis=None))
    season = "treatment=OND,outcome=JFM"
    main(f"response field.nc --treatment a --outcome b --season {season}".split())
    assert "b: JFM 1981" in capsys.readouterr().out


def test_el_nino_deepens_the_aleutian_low(data):
    sst, slp = (
        xr.load_dataarray(data / f"fields/{name}.nc")
        for name in ("kaplan_sst_pacific", "slp_monthly_nh")
    )
    nino = xpcf.read_series(data / "series/nino34.long.anom.data.txt")
    result = sst.pcf.response(
        nino, slp, season={"field": "MAM", "treatment": "OND", "outcome": "JFM"}
    )
    assert result.effect.upper.sel(lat=45, lon=210) < 0


def test_a_lag_does_not_depend_on_which_others_are_asked_for(ds):
    late = ds.rain[60:]
    few, many = (ds.stations.pcf.response(ds.a, late, lags=lags).effect for lags in (1, range(30)))
    xr.testing.assert_allclose(few.estimate, many.estimate.sel(lag=[1]))


def test_a_few_places_are_listed_by_name(ds):
    result = ds.stations.pcf.response(
        ds.a, {"Spain": ds.b, "Norway": ds.rain[:, 0, 0]}, lags=[0, 1]
    )
    lines = map(str.split, repr(result).splitlines())
    (line,) = (line for line in lines if line[:3] == ["Norway", "[mm]", "1"])
    assert float(line[3]) == pytest.approx(float(result.effect.estimate[1, 1]), rel=0.01)
    assert "area" not in repr(result).split("Samples")[0]


@pytest.mark.parametrize("cells", [3, 60])
def test_a_fit_whose_field_leads_gives_the_same_number(cells):
    rng = np.random.default_rng(4)
    field, u = sources(rng, N, 0.8, cells)
    x, y = SYSTEMS["feedback"](u, *rng.standard_normal((2, N)), np.zeros(N))
    data = xr.Dataset({"f": (("t", "cell"), field), "x": ("t", x), "y": ("t", y)}, {"t": range(N)})
    options = {"history": 2, "field_lag": 1, "rank": min(cells, 10)}
    for lag, tolerance in ((0, 1e-6), (3, 0.02)):  # At a lag, the fit's PCs lack the last steps.
        fit = data.pcf.fit("x", "y", lag=lag, method="pca", n_components=2, **options)
        response = data.pcf.response("x", "y", lags=lag, **options).impulse.squeeze()
        for name in ("estimate", "stderr"):
            assert abs(fit.effect[name] - response[name]) < tolerance * response.stderr
