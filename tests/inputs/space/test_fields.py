"""Which variables are fields, and which new data a fit may be applied to."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import counted, fit, shift

import xpcf
from xpcf.inputs.fields import as_dataset, field_names


@pytest.fixture(scope="module")
def plain(grid):
    return grid[["field", "treatment", "outcome"]].reset_coords(drop=True).isel(time=slice(120))


@pytest.fixture(scope="module")
def reference(plain):
    return fit(plain, n_confounders=1)


def fields(ds):
    return field_names(as_dataset(ds), "time", None)


def test_ancillary_variables_are_fields_only_on_request(plain):
    ds = plain.assign(error=plain.field**2, count=plain.field.round())
    ds["field"] = ds.field.assign_attrs(ancillary_variables="error count absent")
    ds["error"].attrs = ds["count"].attrs = {}
    assert fields(ds) == ["field"]
    assert field_names(as_dataset(ds), "time", ["error"]) == ["error"]


def test_static_variables_repeated_by_a_join_are_not_fields(plain, reference, tmp_path):
    ds = plain.assign(orog=plain.field[0].drop_vars("time").where(plain.lat > 0), gw=plain.lat * 1)
    ds.gw.attrs = {}
    for i in (0, 60):
        ds.isel(time=slice(i, i + 60)).to_netcdf(tmp_path / f"{i}.nc")
    with xr.open_mfdataset(str(tmp_path / "*.nc"), data_vars="all") as joined:
        assert "time" in joined.orog.dims
        assert shift(fit(joined), reference) < 1e-6


def test_a_field_that_seldom_changes_is_kept_and_a_lively_one_hardly_read(plain):
    ds, store = counted(plain, chunks=(10, 6, 6))
    ds["snow"] = xr.zeros_like(plain.field)
    ds.snow[17, 0, 0] = 1
    assert fields(ds) == ["field", "snow"]
    assert store.reads < 0.1


@pytest.mark.parametrize("labels", [[1, 5], ["0005", "0001"], pd.Index(["0001", "0005"])])
def test_the_two_streams_of_era5_are_merged_lazily(plain, reference, labels):
    ds, store = counted(plain)
    final = ds.time < ds.time[-3]
    parts = [ds.where(final if int(label) == 1 else ~final) for label in labels]
    era5 = xr.concat(parts, xr.DataArray(labels, dims="expver", name="expver"))
    assert as_dataset(era5).field.dims == plain.field.dims
    assert store.reads == 0
    result = fit(era5, n_confounders=1)
    assert result.report["samples"] == 120
    assert shift(result, reference) < 1e-6
    np.testing.assert_allclose(reference.transform(era5), reference.confounders, atol=1e-8)


def test_numbers_of_object_dtype_are_a_field(plain):
    ds = plain.assign(other=plain.field.astype(object), flag=xr.full_like(plain.field, "1", object))
    ds.other[0, 0, 0] = None
    assert fields(ds) == ["field", "other"]
    np.testing.assert_array_equal(as_dataset(ds).other[1:], plain.field[1:])
    ds.other[5, 0, 0] = "trace"
    with pytest.raises(xpcf.InputError, match=r"'other'.*trace"):
        fit(ds)
    with pytest.raises(xpcf.InputError, match="as text"):
        fit(plain.assign(other=plain.field.astype(str).astype(object)))


@pytest.mark.parametrize("dim", ["run", "model", "source_id", "Members", "ens_member", "expver"])
def test_runs_and_models_are_not_space(plain, dim):
    with pytest.raises(xpcf.InputError, match=f"ensemble dimension '{dim}'"):
        fit(plain.assign(field=plain.field.expand_dims({dim: ["a", "b"]})))


NAMES = np.array([f"station {i}" for i in range(288)])


@pytest.mark.parametrize(
    ("labels", "matched"),
    [
        ({"station": NAMES}, True),
        ({"name": NAMES.astype("S")}, True),
        ({"name": NAMES, "station": np.arange(288)}, True),
        ({"wmo": np.arange(288) + 10000}, False),
        ({"lat": np.linspace(0, 50, 288), "lon": np.linspace(0, 50, 288)}, False),
    ],
)
def test_reordered_stations_are_matched_or_refused(plain, labels, matched):
    ds = plain.drop_dims(["lat", "lon"]).assign({k: ("station", v) for k, v in labels.items()})
    ds = ds.set_coords([name for name in labels if name == "wmo"])
    ds["field"] = ("time", "station"), plain.field.values.reshape(120, -1)
    result = fit(ds, n_confounders=1)
    new = ds.isel(station=np.random.default_rng(0).permutation(288))
    if len(labels) == 2 and "station" in labels:
        new["station"] = ds.station.values
    if matched:
        np.testing.assert_allclose(result.transform(new), result.confounders, atol=1e-8)
    else:
        with pytest.raises(xpcf.InputError, match="same order"):
            result.transform(new)


@pytest.mark.parametrize("as_dimension", [False, True])
def test_transform_checks_the_level(plain, as_dimension):
    def at(name, value, units=None, dimension=False):
        field = plain.field.assign_coords({name: ((), value, {"units": units} if units else {})})
        return field.expand_dims(name) if dimension else field

    fitted = at("level", 850, "hPa", as_dimension).assign_coords(number=0)
    result = fitted.pcf.fit(plain.treatment, plain.outcome, method="pca", n_confounders=1)
    for same in (at("level", 850.0), at("plev", 85000, "Pa"), at("number", 3), plain.field):
        np.testing.assert_allclose(result.transform(same), result.confounders, atol=1e-8)
    for other in (at("level", 200), at("level", 200, "hPa", True), at("plev", 850, "Pa")):
        with pytest.raises(xpcf.InputError, match="fitted at level = 850 hPa"):
            result.transform(other)
