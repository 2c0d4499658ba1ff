"""Real files with their quirks. A confounder is planted in each field, and must be found."""

import numpy as np
import pytest
import xarray as xr
from helpers import correlation, noise_like

import xpcf
from xpcf.inputs.files import open_dataset


def planted(field, dim):
    """Two series that share the field's mean, with an effect of 0.5."""
    z = field.mean([d for d in field.dims if d != dim]).astype(float).drop_attrs(deep=False)
    z = z.copy(data=z.values - np.nanmean(z.values)) / float(z.std())
    a, b = noise_like(field, dim)
    return z + a, 0.5 * (z + a) + 2 * z + 0.5 * b


@pytest.mark.parametrize(
    ("file", "name", "dim", "samples"),
    [
        ("era5_cds_new_t2m_monthly.nc", "t2m", "valid_time", 240),
        ("era5_cds_2024_date_int.nc", "msl", "date", 490),
        ("A1B_north_america.nc", "air_temperature", "time", 240),
        ("xeofs_sample.nc", "Tair", "time", 36),
        ("hgt.nc", "HGT", "time", 21),
        ("Tstorm.cdf", "t", "timestep", 63),
    ],
)
def test_a_planted_effect_is_recovered_saved_and_drawn(data, tmp_path, file, name, dim, samples):
    with open_dataset(data / "zoo" / file) as ds:
        result = ds.pcf.fit(*planted(ds[name], dim), n_confounders=1, method="pca")
        again = result.transform(ds).dropna(dim)
    assert abs(result.effect.estimate - 0.5) < 3 * result.effect.stderr
    assert result.confounders.sizes[dim] == samples
    assert correlation(again, result.confounders) == pytest.approx(1)
    for writer in ("to_netcdf", "to_zarr"):
        getattr(result, writer)(tmp_path / writer)
        reopened = xpcf.open_result(tmp_path / writer)
        xr.testing.assert_identical(reopened.loadings, result.loadings)
        xr.testing.assert_identical(reopened.confounders, result.confounders)
    result.plot().savefig(tmp_path / "figure.png", dpi=30)


def test_era5_stamps_that_share_no_instant(data):
    heat, rain = (xr.load_dataset(data / f"zoo/era5_cds_new_{v}_monthly.nc") for v in ("t2m", "tp"))
    result = heat.pcf.fit(rain.tp.pcf.area_mean((20, 23)), rain.tp.pcf.area_mean((8, 11)))
    assert (result.report["samples"], result.report["dropped"]) == (240, {})


def test_daily_stations_with_gaps(data):
    ds = xr.load_dataset(data / "zoo/ahccd_1950-2013.nc")
    result = ds.pcf.fit(
        ds.pr.sel(location="Amos"),
        ds.pr.sel(location="Vancouver"),
        variables="tasmax",
        n_confounders=1,
    )
    assert result.effect.lower < 0 < result.effect.upper
    assert result.report["fields"]["tasmax"]["filled"] > 0
    assert len(result.plot().axes[-1].collections) >= 1


def test_undecoded_months_work_and_save(data, tmp_path):
    ds = xr.load_dataset(data / "zoo/hgt.nc", decode_times=False)
    result = ds.pcf.fit(*noise_like(ds, "time"))
    assert result.report["span"] == "1958-01 to 1977-02"
    result.to_netcdf(tmp_path / "r.nc")
    with xr.open_datatree(tmp_path / "r.nc") as tree:
        assert "effects" in tree


def test_sea_ice_with_many_constant_cells(data):
    ds = xr.load_dataset(data / "zoo/sic_CanESM5_2020.nc")
    with pytest.raises(xpcf.InputError, match="deseason=False"):
        ds.pcf.fit(*noise_like(ds, "time"))
    result = ds.pcf.fit(*noise_like(ds, "time"), deseason=False, n_confounders=1)
    assert result.report["fields"]["siconc"]["constant"] == (ds.siconc.std("time") == 0).sum()
    assert list(result.loadings) == ["siconc"]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("pre.8912.mon.nc", "duplicate times"),
        ("tas_rotated_grid_EUR11.nc", "time axis with many steps"),
        ("camse_unstructured_grid.nc", "time axis"),
        ("landsea.nc", "time axis"),
    ],
)
def test_files_that_cannot_serve_say_why(data, file, message):
    with open_dataset(data / "zoo" / file) as ds, pytest.raises(xpcf.InputError, match=message):
        ds.pcf.proxies()


def test_the_two_files_of_eofs_share_fifty_winters():
    from importlib.resources import files

    folder = files("eofs") / "examples/example_data"
    with pytest.warns(xr.SerializationWarning):
        height = xr.load_dataset(str(folder / "hgt_djf.nc"))
    pair = height.z.pcf.area_mean((20, 22.5), (-70, -55)), height.pcf.area_mean((20, 25), (0, 20))
    assert xr.load_dataset(str(folder / "sst_ndjfm_anom.nc")).pcf.fit(*pair).report["samples"] == 50


def test_the_field_removes_what_the_nao_index_leaves(data):
    spain, norway = (
        xpcf.read_series(data / f"series/crucy.v4.07.1901.2022.{c}.pre.per", "DJF")
        for c in ("Spain", "Norway")
    )
    field = xr.load_dataset(data / "fields/slp_monthly_nh.nc").pcf.seasonal_mean("DJF")
    nao = xpcf.read_series(data / "series/nao.data").pcf.seasonal_mean("DJF")
    assert field.pcf.fit(spain, norway, rank=0, covariates=nao).effect.upper < 0
    effect = field.pcf.fit(spain, norway).effect
    assert effect.lower < 0 < effect.upper
