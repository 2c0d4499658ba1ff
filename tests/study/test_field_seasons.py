"""With season=, a gap in a field does not cost a cell its whole season."""

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from helpers import counted, fit, shift

import xpcf
from xpcf.inputs.time.months import Season
from xpcf.study.field_seasons import field_in_season

MAM = Season.parse("MAM")


def clouded(field, share):
    return field.where(np.random.default_rng(0).random(field.shape) >= share)


def by_hand(field):
    """Fill with monthly means, and average the springs that have half of their steps."""
    spring = field.astype(float).sel(time=field.time.dt.season == "MAM")
    months = spring.groupby("time.month")
    means = months.fillna(months.mean()).groupby("time.year").mean()
    return means.where(spring.isnull().groupby("time.year").mean() <= 0.5)


def means_of(field, members=()):
    return field_in_season(field.to_dataset(), ["field"], MAM, "time", members, 0.2)


@pytest.mark.parametrize("chunks", [None, 1, 7, 50, -1])
def test_gaps_take_the_mean_of_their_month(grid, chunks):
    field = clouded(grid.field[:72], 0.25).transpose("lat", "time", "lon")
    found, notes = means_of(field if chunks is None else field.chunk(time=chunks, lon=10))
    np.testing.assert_allclose(found.field, by_hand(field).transpose(*found.field.dims))
    assert "gaps filled before averaging" in notes["field"]


def test_daily_data_have_hardly_a_complete_season():
    time = xr.date_range("2000", "2003-12-31")
    values = np.random.default_rng(0).standard_normal((len(time), 5)) + time.month.values[:, None]
    field = clouded(xr.DataArray(values, {"time": time}, ("time", "cell"), "field"), 0.25)
    assert field.pcf.seasonal_mean("MAM").isnull().all()
    np.testing.assert_allclose(means_of(field.chunk(time=200))[0].field, by_hand(field))


def test_a_month_that_a_member_lacks_is_not_made_up(grid):
    field = xr.concat([grid.field[:72], grid.field[:72] + 5], "member")
    field[1, 14] = np.nan
    found = means_of(field, ["member"])[0].field
    assert found[1, 1].isnull().all()
    np.testing.assert_allclose(found[0], by_hand(field[0]))


def test_a_mask_costs_no_further_read(grid):
    ds, store = counted(grid.assign(field=grid.field.where(grid.lat > -30)))
    fit(ds, season="MAM")
    assert store.reads <= 2


def test_the_effect_survives_cloud():
    ds = xpcf.datasets.simulate_grid(960, shape=(12, 24))
    result = fit(ds.assign(field=clouded(ds.field, 0.12)), season="MAM")
    assert result.report["fields"]["field"]["gappy"] == 0
    assert "gaps filled before averaging" in " ".join(repr(result).split())
    assert shift(result, fit(ds, season="MAM")) < 0.7


def test_a_file_opened_without_chunks_stays_off_the_cluster(grid, tmp_path):
    field = clouded(grid.field[:72], 0.25)
    field.to_netcdf(tmp_path / "field.nc")
    with (
        xr.open_dataarray(tmp_path / "field.nc") as opened,
        Client(processes=False, n_workers=1, dashboard_address=None),
    ):
        np.testing.assert_allclose(means_of(opened)[0].field, by_hand(field))


@pytest.mark.parametrize("field_lag", [0, 1])
def test_transform_averages_as_the_fit_did(grid, field_lag):
    ds = grid.assign(field=clouded(grid.field, 0.05))
    result = fit(ds, season="JJA", field_lag=field_lag, n_confounders=1)
    found = result.transform(ds).sel(year=result.confounders.year)
    np.testing.assert_allclose(found, result.confounders, atol=1e-4)
