from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xpcf
from xpcf.inputs.collection import collect
from xpcf.inputs.conventions import data_names, level_dims
from xpcf.inputs.fields import as_dataset, cell_weights, sample_dim
from xpcf.inputs.sources import in_memory
from xpcf.inputs.space.grids import as_given
from xpcf.inputs.time.axis import read_axis


def dated(name, calendar, freq="D", start="2000-01-01", periods=800):
    """A field whose values spell its dates."""
    time = xr.DataArray(
        xr.date_range(start, periods=periods, freq=freq, calendar=calendar), dims="time"
    )
    values = time.dt.year * 10_000 + time.dt.month * 100 + time.dt.day
    return (values * xr.DataArray([1, 1], dims="site")).assign_coords(time=time).rename(name)


def test_days_pair_by_date_in_any_order():
    fields = [
        dated("a", "standard"),
        dated("b", "noleap", start="2000-02-01"),
        dated("c", "360_day"),
    ]
    first, *others = (collect(list(order)).ds for order in permutations(fields))
    assert (first.a == first.b).all()
    assert (first.a == first.c).all()
    assert set(first.a.values[:, 0]) == set.intersection(*(set(f.values[:, 0]) for f in fields))
    for other in others:
        xr.testing.assert_identical(other, first)


def test_a_named_season_survives_in_any_order(sst):
    winters = sst.pcf.seasonal_mean("DJF")
    bare = winters.rename("bare").assign_coords(year=winters.year.values)
    assert read_axis(collect([bare, winters]).ds, "year", "it").season.name == "DJF"


def test_what_is_identical_keeps_its_name(sst):
    members = sst * xr.DataArray([1, 2], {"member": ["r1", "r2"]})
    ds = collect({"a": members, "b": members.isel(lat=slice(4), member=[1, 0])}).ds
    assert ds.a.dims == ("time", "a_lat", "lon", "member")
    np.testing.assert_array_equal(ds.b, ds.a[:, :4])


def test_names(sst, grid):
    ds = xr.Dataset({"u": sst, "v": sst, "x": grid.treatment.reset_coords(drop=True)})
    assert set(collect([sst, sst.rename(None), sst]).ds) == {"sst_1", "field", "sst_3"}
    assert set(collect({"low": ds, "high": ds[["u", "x"]]}).ds) == {"low_u", "v", "x", "high"}
    assert set(collect([ds[["u", "x"]], ds[["v", "x"]].assign(x=-ds.x)]).ds) == {
        "u",
        "v",
        "x_1",
        "x_2",
    }


def test_levels_and_scalars_stay_with_their_field(sst):
    column = sst[:, 0, :3].drop_vars(["lat", "lon"]).rename(lon="plev")
    ds = collect({"a": column, "b": column[:, :2], "c": sst.assign_coords(level=500)}).ds
    assert level_dims(ds.a, "time") == ["a_plev"]
    assert as_given(ds.a).dims == column.dims
    assert set(as_given(ds.a).coords) == {"time"}
    assert as_given(ds.c).level == 500


def test_grids_of_one_shape_in_different_places(sst):
    lat, lon = (each.variable for each in xr.broadcast(sst.lat, sst.lon))
    bare = sst.drop_vars(["lat", "lon"])
    a = bare.assign_coords(nav_lat=lat, nav_lon=lon).rename(lat="y", lon="x")
    b = bare.assign_coords(XLAT=lat / 2, XLONG=lon).rename(lat="y", lon="x")
    ds = collect({"a": a, "b": b}).ds
    xr.testing.assert_identical(as_given(ds.a), a.rename("a"))
    xr.testing.assert_identical(as_given(ds.b), b.rename("b"))


def test_a_tree_hands_down_its_bounds(sst, wind):
    tree = xr.DataTree.from_dict(
        {"air": wind[["time_bnds"]], "air/low": wind[["wind"]], "sea": sst.to_dataset()}
    )
    xr.testing.assert_equal(collect(tree).ds, collect([sst, wind]).ds)


def test_nothing_is_read_or_changed(sst, wind, tmp_path):
    wind = wind.copy()
    wind.time.encoding["units"] = "days since 1980-01-01"
    wind.to_netcdf(tmp_path / "wind.nc")
    before = sst.copy(deep=True)
    with xr.open_dataset(tmp_path / "wind.nc") as opened:
        ds = collect([sst, opened]).ds
        assert not in_memory(ds.wind)
    assert np.shares_memory(ds.sst.values, sst.values)
    xr.testing.assert_identical(sst, before)


@pytest.mark.parametrize(
    "file",
    [
        "A1B_north_america.nc",
        "sic_CanESM5_2020.nc",
        "hgt.nc",
        "era5_cds_new_t2m_monthly.nc",
    ],
)
def test_real_grids_keep_their_areas(data, file):
    whole = as_dataset(xpcf.inputs.files.open_dataset(data / "zoo" / file))
    dim = sample_dim(whole, None)
    name = next(n for n in data_names(whole) if whole[n].ndim > 1 and dim in whole[n].dims)
    whole = whole.drop_vars([n for n in data_names(whole) if n != name and dim in whole[n].dims])
    part = whole.isel(
        {d: slice(1, None) for d in whole[name].dims if d != dim and whole.sizes[d] > 1}
    )
    ds = collect({"whole": whole, "part": part}).ds
    for key, alone in (("whole", whole), ("part", part)):
        found, expected = (
            cell_weights(d, [n], dim, "area", None) for d, n in ((ds, key), (alone, name))
        )
        np.testing.assert_array_equal(found[0][0], expected[0][0])


@pytest.mark.parametrize("area", ["cell_area", "declared"])
def test_each_field_has_its_own_areas(sst, area):
    def with_areas(power):
        areas = xr.ones_like(sst[0].drop_vars("time")) * (100 + sst.lat) ** power
        links = {"cell_measures": "area: declared"} if area == "declared" else {}
        return xr.Dataset({"sst": sst.assign_attrs(links), area: areas})

    ds = collect({"a": with_areas(2), "b": with_areas(4)}).ds
    a, b = cell_weights(ds, ["a", "b"], "time", "area", None)[0]
    np.testing.assert_allclose(a[:, 0], (100 + sst.lat) / (100 + sst.lat.max()))
    np.testing.assert_allclose(b, a**2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda f: [f, f.pcf.seasonal_mean("JJA").rename("b")], "frequencies differ"),
        (lambda f: [f[:100], f[100:].rename("b")], "no shared period"),
        (lambda f: {"a": f[:24], "b": f[12:36], "c": f[np.r_[:12, 24:36]]}, "in all the fields"),
        (lambda f: [f, f[0].drop_vars("time")], "no time axis"),
        (lambda f: [f, f.values], "type ndarray"),
        (lambda f: {"lat": f}, "cannot name"),
        (lambda f: {"m/s": f}, "cannot name"),
        (lambda f: [], "at least one field"),
        (
            lambda f: [f.expand_dims(member=[1, 2]), f.expand_dims(member=[1, 3])],
            "different members",
        ),
    ],
)
def test_what_is_refused(sst, build, message):
    with pytest.raises(xpcf.InputError, match=message):
        collect(build(sst))


def test_stamps_in_doubt_are_refused_in_any_order(sst, wind):
    mid = sst.assign_coords(time=sst.indexes["time"] + pd.Timedelta("10D"))
    for order in permutations([mid, wind.wind]):
        with pytest.raises(xpcf.InputError, match="Cannot tell which periods 'wind'"):
            collect(order)
