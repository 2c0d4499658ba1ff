import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit, shift

import xpcf
from xpcf.inputs.conventions import LATITUDE, find
from xpcf.inputs.fields import as_dataset
from xpcf.inputs.space.geometry import cell_areas


def by_hand(field, lats, lons):
    box = field.sel(lat=lats, lon=lons)
    return box.weighted(np.cos(np.radians(box.lat))).mean(["lat", "lon"])


@pytest.mark.parametrize("flip", [1, -1])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("lon", "cells"),
    [
        ((-20, 20), [345, 0, 15]),
        ((340, 20), [345, 0, 15]),
        ((160, -160), [165, 180, 195]),
        (slice(165, 195), [165, 180, 195]),
        ((-75, -60), [285, 300]),
    ],
)
def test_area_mean_in_any_convention(grid, lon, cells, signed, flip):
    field = grid.field[:, ::flip].where(grid.lon != 15)
    expected = by_hand(field, [7.5, 22.5, 37.5], cells)
    if signed:
        field = field.assign_coords(lon=(field.lon + 180) % 360 - 180).sortby("lon")
    mean = field.chunk(time=100).pcf.area_mean(lat=(0, 37.5)[::flip], lon=lon)
    assert mean.chunks
    np.testing.assert_allclose(mean, expected)
    assert mean.units == "K"


def test_area_mean_skips_undeclared_fill_values(grid):
    coded = grid.field.where(grid.lon != 15, -999)
    xr.testing.assert_allclose(
        coded.pcf.area_mean(), grid.field.where(grid.lon != 15).pcf.area_mean()
    )


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ({"lat": (1, 2)}, "no cell"),
        ({"lon": (-55, -70)}, "round the globe"),
        ({"lat": (190, 240)}, "swapped"),
        ({"lat": 5}, "two numbers"),
    ],
)
def test_bad_boxes(grid, box, message):
    with pytest.raises(xpcf.InputError, match=message):
        grid.pcf.area_mean(**box)


def test_a_winter_carries_januarys_year_and_must_be_whole(grid):
    series = grid.treatment.drop_isel(time=24)
    winters = series.pcf.seasonal_mean("DJF")
    assert list(winters.year.values) == [1981, *range(1983, 2000)]
    assert winters.sel(year=1990) == pytest.approx(
        float(series.sel(time=slice("1989-12", "1990-02")).mean())
    )
    assert grid.pcf.seasonal_mean("jja").field.dims == ("year", "lat", "lon")
    assert series.where(series.time.dt.year != 1990).pcf.seasonal_mean("JJA").size == 19


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_daily_seasons(calendar):
    time = xr.date_range("1999-12-05", "2004-03-01", calendar=calendar)
    months = xr.DataArray(time.month * 1.0, {"time": time})
    winters = months.pcf.seasonal_mean("DJF")
    assert list(winters.year.values) == [2001, 2002, 2003, 2004]
    assert winters[0] == pytest.approx(5 if calendar == "360_day" else (31 * 13 + 56) / 90)


@pytest.mark.parametrize("season", ["JAJ", "J", "summer"])
def test_unknown_seasons(grid, season):
    with pytest.raises(xpcf.InputError, match="initials"):
        grid.pcf.seasonal_mean(season)


def test_weights_and_masks_match_within_rounding_and_by_role(grid):
    ds = grid.assign_coords(lat=grid.lat * 0.9871, lon=grid.lon + 0.1)
    theirs = (
        ds.field[0, ::-1]
        .drop_vars("time")
        .assign_coords(
            lat=lambda d: d.lat.astype("f4"), lon=lambda d: ((d.lon + 180) % 360 - 180).astype("f4")
        )
    )
    theirs = theirs.rename(lat="latitude", lon="longitude")
    assert shift(fit(ds, weights=np.cos(np.radians(theirs.latitude))), fit(ds)) < 1e-4
    masked = fit(ds, exclude=(theirs.latitude > 30) & (theirs.longitude < 0))
    assert shift(masked, fit(ds, exclude={"lat": (30, 90), "lon": (180, 359)})) < 1e-6
    with pytest.raises(xpcf.InputError, match="no value at lat"):
        fit(ds, weights=grid.lat * 0 + 1)


def areas(ds, name):
    ds = as_dataset(ds)
    found, origin = cell_areas(ds, ds[name], "time")
    return xr.DataArray(found / found.max()), origin


def test_a_pole_in_float32_and_a_meridian_at_360_get_sound_weights():
    lat, lon = np.arange(90, 0, -10, dtype="f4"), np.arange(280, 361, 10.0)
    ds = xr.Dataset({"v": (("lat", "lon"), np.zeros((9, 9)))}, {"lat": lat, "lon": lon})
    expected = np.cos(np.radians(lat.astype(float)))
    np.testing.assert_allclose(
        areas(ds, "v")[0], np.tile(expected / expected.max(), (9, 1)).T, atol=1e-12
    )


def test_areas_from_bounds():
    ds = xr.Dataset(
        {"v": ("lat", [0, 0]), "edges": (("lat", "nv"), [[0, 30], [30, 90]])},
        {"lat": ("lat", [15, 60], {"bounds": "edges"})},
    )
    np.testing.assert_allclose(areas(ds, "v")[0], [1, 1])


def test_three_ways_to_the_areas_of_a_curvilinear_grid_agree(data):
    ds = xr.load_dataset(data / "zoo/sic_CanESM5_2020.nc")
    measured, origin = areas(ds, "siconc")
    assert "areacello" in origin
    for dropped in (["areacello"], ["areacello", "vertices_latitude"]):
        ratio = (areas(ds.drop_vars(dropped), "siconc")[0] / measured).where(measured > 0)
        assert (abs(ratio / ratio.median() - 1) > 0.05).sum() < 0.02 * ratio.count()


def test_names_match_whole():
    assert find(xr.Dataset(coords={"latent": [1, 2], "platform": [1]}), LATITUDE) is None


def test_stacked_cells_are_a_field_that_can_be_saved(grid, tmp_path):
    stacked = grid.drop_vars("patterns").stack(cell=("lat", "lon"))
    result = fit(stacked, n_confounders=1)
    assert shift(result, fit(grid)) < 1e-6
    result.to_netcdf(tmp_path / "r.nc")
    np.testing.assert_array_equal(xpcf.open_result(tmp_path / "r.nc").loadings.lat, stacked.lat)


def test_bounds_repeated_along_time_are_not_fields(grid):
    bounds = (
        xr.DataArray(np.zeros((240, 12, 2)) + np.array([-7.5, 7.5]), dims=("time", "lat", "nv"))
        + grid.lat
    )
    ds = grid.assign(lat_bnds=bounds, stamp=("time", pd.RangeIndex(240).astype(str)))
    assert list(fit(ds).loadings) == ["field"]


@pytest.mark.parametrize("layout", ["appended", "wrapped and sorted", "2-D", "stored areas"])
def test_a_repeated_column_counts_once(grid, layout):
    once = grid[["field", "treatment", "outcome"]]
    again = once.isel(lon=[0]).assign_coords(lon=once.lon.values[:1] + 360)
    twice = xr.concat([once, again], "lon", data_vars="minimal")
    if layout == "wrapped and sorted":
        twice = twice.assign_coords(lon=(twice.lon + 180) % 360 - 180).sortby("lon")
    elif layout == "2-D":
        lat, lon = xr.broadcast(twice.lat, twice.lon)
        twice = twice.drop_vars(["lat", "lon"]).rename(lat="y", lon="x")
        twice = twice.assign_coords(lat=(("y", "x"), lat.values), lon=(("y", "x"), lon.values))
    elif layout == "stored areas":
        twice["cell_area"] = np.cos(np.radians(twice.lat)) * xr.ones_like(twice.lon)
    np.testing.assert_allclose(twice.pcf.area_mean().field, once.pcf.area_mean().field, atol=1e-3)
    effects = [ds.pcf.fit("treatment", "outcome", method="pca").effect for ds in (once, twice)]
    np.testing.assert_allclose(effects[0].estimate, effects[1].estimate, rtol=1e-3)
