"""Grids as models write them. Each holds the cells of a regular grid, whose answers are known."""

import numpy as np
import pytest
import xarray as xr
from helpers import fit, shift

import xpcf
from xpcf.inputs.fields import as_dataset
from xpcf.inputs.space.geometry import cell_areas

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
SOUTH_FIRST = [-7.5, -7.5, 7.5, 7.5]
BOX = {"lat": (-25, 25), "lon": (-20, 125)}


@pytest.fixture(scope="module")
def plain(grid):
    return grid[["field", "treatment", "outcome"]].reset_coords(drop=True).isel(time=slice(120))


def curvilinear(plain):
    lon, lat = np.meshgrid(plain.lon, plain.lat)
    return plain.drop_vars(["lat", "lon"]).rename(lat="y", lon="x"), lat, lon


def mesh(plain):
    ds, lat, lon = curvilinear(plain)
    ds["field"] = ("time", "cell"), ds.field.values.reshape(120, -1)
    corners = (
        np.add.outer(lat.ravel(), SOUTH_FIRST),
        np.add.outer(lon.ravel(), np.roll(SOUTH_FIRST, -1)),
    )
    return ds, lat.ravel(), lon.ravel(), corners


def icon(plain, standard="{}"):
    ds, lat, lon, corners = mesh(plain)
    for name, values, edges in zip(("latitude", "longitude"), (lat, lon), corners, strict=True):
        short = f"c{name[:3]}"
        attrs = {"units": "radian", "standard_name": standard.format(name)}
        ds[short] = "cell", np.radians(values), attrs | {"bounds": f"{short}_vertices"}
        ds[f"{short}_vertices"] = ("cell", "nv"), np.radians(edges)
    ds.field.attrs["coordinates"] = "clat clon"
    return ds


def icon_grid_file(plain):
    return icon(plain, "grid_{}")


def mpas(plain):
    ds, lat, lon, _ = mesh(plain)
    return ds.assign(
        latCell=("cell", np.radians(lat)),
        lonCell=("cell", np.radians(lon)),
        areaCell=("cell", 1e10 * np.cos(np.radians(lat))),
    )


def padded(plain, fill=9.96921e36):
    ds, lat, lon, corners = mesh(plain)
    y, x = (np.pad(each, [(0, 0), (0, 2)], constant_values=fill) for each in corners)
    return ds.assign(
        lat=("cell", lat),
        lon=("cell", lon),
        lat_bnds=(("cell", "nv"), y),
        lon_bnds=(("cell", "nv"), x),
    )


def pop(plain):
    ds, lat, lon = curvilinear(plain)
    for point, offset in (("U", 7.5), ("T", 0)):
        ds[f"{point}LONG"] = ("y", "x"), lon + offset, EAST
        ds[f"{point}LAT"] = ("y", "x"), lat + offset, NORTH
    ds["DXU"] = ("y", "x"), lat, {"coordinates": "ULONG ULAT"}
    ds.field.attrs["coordinates"] = "TLONG TLAT time"
    return ds


def pop_velocity(plain):
    ds = pop(plain).rename(TLAT="ULAT", ULAT="TLAT", TLONG="ULONG", ULONG="TLONG")
    ds.field.attrs["coordinates"] = "ULONG ULAT time"
    ds.DXU.attrs["coordinates"] = "TLONG TLAT"
    return ds


def wrf(plain):
    ds, lat, lon = curvilinear(plain)
    for name, values, units in (("XLAT", lat, "degree_north"), ("XLONG", lon, "degree_east")):
        ds[name] = ds.field.dims, np.broadcast_to(values, ds.field.shape), {"units": units}
    ds["HGT"] = ds.XLAT.drop_attrs() ** 2
    ds.field.attrs["coordinates"] = "XLONG XLAT"
    return ds


def measured(plain):
    ds, lat, lon, _ = mesh(plain)
    ds = ds.assign(lat=("cell", lat), lon=("cell", lon), a=("cell", np.cos(np.radians(lat))))
    ds["v"] = ds.field**2
    ds.field.attrs["cell_measures"] = "volume: v area: a"
    return ds


MODELS = [icon, icon_grid_file, mpas, padded, pop, pop_velocity, wrf, measured]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("decoded", [False, "all"])
def test_area_mean(plain, model, decoded):
    ds = xr.decode_cf(model(plain), decode_coords=decoded)
    box = plain.field.sel(lat=slice(-25, 25), lon=[345, *range(0, 125, 15)])
    expected = box.weighted(np.cos(np.radians(box.lat))).mean(["lat", "lon"])
    np.testing.assert_allclose(ds.pcf.area_mean(**BOX).field, expected, atol=2e-3)


@pytest.mark.parametrize("model", MODELS)
def test_excluded_cells_and_maps_after_saving(plain, model, tmp_path):
    ds = xr.decode_cf(model(plain))
    result = fit(ds, exclude=BOX, n_confounders=1)
    assert list(result.loadings) == ["field"]
    left_out = (abs(plain.lat) < 25) & ((plain.lon < 125) | (plain.lon > 340))
    np.testing.assert_array_equal(
        result.loadings.field.isnull().values.ravel(), left_out.values.ravel()
    )
    np.testing.assert_allclose(result.transform(ds), result.confounders, atol=1e-8)
    result.to_netcdf(tmp_path / "r.nc")
    figure = xpcf.open_result(tmp_path / "r.nc").plot_loadings()
    dots = next(c for c in figure.axes[0].collections if len(c.get_offsets()) > 100).get_offsets()
    np.testing.assert_allclose(np.unique(dots[:, 1].round(6)), plain.lat)


def areas(ds):
    ds = as_dataset(ds)
    found = cell_areas(ds, ds.field, "time")[0].values
    return found / found.max()


@pytest.mark.parametrize("fill", [np.nan, -999.0, 1e20, 0.0])
def test_padding_adds_no_area(plain, fill):
    np.testing.assert_allclose(areas(padded(plain, fill)), areas(icon(plain)))


def test_the_polygons_of_an_octant_and_a_half():
    ds = xr.Dataset(
        {
            "field": ("cell", [0, 0]),
            "lat_bnds": (("nv", "cell"), [[0, 0], [0, np.nan], [90, 0], [np.nan, 90]]),
            "lon_bnds": (("nv", "cell"), [[0, 90], [90, np.nan], [0, 135], [np.nan, 0]]),
        },
        {"lat": ("cell", [30, 30]), "lon": ("cell", [45, 112])},
    )
    np.testing.assert_allclose(areas(ds), [1, 0.5])


@pytest.mark.parametrize("code", [-1, 0, np.nan, 1e20])
@pytest.mark.parametrize("land", [np.s_[20:28, 3:9], np.s_[25, 25], np.s_[9:14, 17:22]])
def test_land_without_positions(code, land):
    lon, lat = np.meshgrid(np.arange(-15.0, 16), np.arange(-10.0, 21))
    values = np.random.default_rng(0).normal(size=lat.shape)
    sea = np.ones(lat.shape, bool)
    sea[land] = False
    coords = {"nav_lat": np.where(sea, lat, code), "nav_lon": np.where(sea, lon, code)}
    field = xr.DataArray(np.where(sea, values, 50), dims=("y", "x"), name="field")
    field = field.assign_coords({name: (field.dims, each) for name, each in coords.items()})
    np.testing.assert_allclose(areas(field)[sea], np.cos(np.radians(lat))[sea], rtol=0.01)
    # The cells that truly lie at (0, 0) and (-1, -1) count, and the land does not.
    near = (abs(lat) <= 1) & (abs(lon) <= 1)
    mean = field.pcf.area_mean(lat=(-1, 1), lon=(-1, 1))
    assert mean == pytest.approx(values[near].mean(), abs=1e-3)


def test_moving_positions_place_no_box(plain):
    ds = wrf(plain)
    ds["XLAT"] = ds.XLAT.copy(data=ds.XLAT.values + np.linspace(0, 5, 120)[:, None, None])
    with pytest.raises(xpcf.InputError, match="change with time"):
        fit(ds, exclude=BOX, weights=None)


@pytest.mark.parametrize("name", ["jet", "latitude"])
@pytest.mark.parametrize("build", [lambda ds: ds, pop])
def test_a_jet_latitude_is_a_series(plain, build, name):
    ds = build(plain)
    jet = ds.treatment.assign_attrs(NORTH, standard_name="latitude")
    with_jet = ds.drop_vars("treatment").assign({name: jet})
    result = with_jet.pcf.proxies(exclude=BOX).fit(name, "outcome", method="pca")
    assert shift(result, fit(ds, exclude=BOX)) < 1e-6
    xr.testing.assert_equal(with_jet.pcf.area_mean(**BOX).field, ds.pcf.area_mean(**BOX).field)


def test_what_is_declared_beats_a_name(plain):
    ds, lat, lon = curvilinear(plain)
    ds = ds.rename(y="lat", x="lon").assign_coords(
        lat=("lat", np.arange(12.0), {"standard_name": "projection_y_coordinate", "units": "km"}),
        lon=("lon", np.arange(24.0), {"units": "km"}),
        phi=(("lat", "lon"), lat, NORTH),
        lam=(("lat", "lon"), lon, EAST),
    )
    expected = plain.pcf.area_mean(**BOX).field
    np.testing.assert_allclose(ds.pcf.area_mean(**BOX).field, expected, atol=2e-3)
