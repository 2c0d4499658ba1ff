"""The command line hands the library its data as they are."""

import numpy as np
import pytest
import xarray as xr

import xpcf
from xpcf.cli import main
from xpcf.datasets import simulate_grid


@pytest.mark.parametrize(
    ("command", "field_lag", "yearly"),
    [
        ("fit", 0, []),
        ("fit", 1, []),
        ("fit", 0, ["treatment"]),
        ("fit", 1, ["field"]),
        ("curve", 1, []),
    ],
)
def test_with_gaps_lags_and_yearly_inputs(command, field_lag, yearly, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds, rng = simulate_grid(720, shape=(4, 6)).reset_coords(drop=True), np.random.default_rng(0)
    given = {}
    for name in ("field", "treatment", "outcome"):
        whole = ds[name].pcf.seasonal_mean("DJF") if name in yearly else ds[name]
        given[name] = whole.where(rng.random(whole.shape) > 0.02)
        given[name].to_netcdf(f"{name}.nc")
    options = f"--season DJF --field-lag {field_lag} --output r.nc"
    main(f"{command} field.nc --treatment treatment.nc --outcome outcome.nc {options}".split())
    function, table = (xpcf.fit, "effect") if command == "fit" else (xpcf.dose_response, "curve")
    expected = function(*given.values(), season="DJF", field_lag=field_lag)
    found = xpcf.open_result("r.nc")
    xr.testing.assert_allclose(getattr(found, table), getattr(expected, table), atol=1e-6)
    assert found.settings["season"] == "DJF"


@pytest.mark.parametrize(("flag", "samples"), [("--screen", 239), ("--no-screen", 240)])
def test_screening_reaches_the_mean_over_a_region(flag, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds = simulate_grid(240, shape=(4, 6)).reset_coords(drop=True)
    rain = (ds.outcome + 0 * ds.field).where(ds.time != ds.time[9], -999)
    rain.rename("rain").to_netcdf("rain.nc")
    ds.to_netcdf("f.nc")
    roles = "--treatment treatment --outcome rain.nc --outcome-region -90,90,0,360"
    main(f"fit f.nc {roles} {flag} --output r.nc".split())
    assert xpcf.open_result("r.nc").report["samples"] == samples


@pytest.mark.parametrize("file", ["y.csv", "y.nc"])
@pytest.mark.parametrize(("flag", "samples"), [("--screen", 238), ("--no-screen", 239)])
def test_screening_reaches_a_series_file(file, flag, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds = simulate_grid(240, shape=(4, 6)).reset_coords(drop=True)
    ds.outcome[[9, 20]] = [-999, -77]
    ds.outcome.to_netcdf("y.nc", encoding={"outcome": {"_FillValue": -77}})
    (tmp_path / "y.csv").write_text("# missing value: -77\n" + ds.outcome.to_series().to_csv())
    ds.drop_vars("outcome").to_netcdf("f.nc")
    main(f"fit f.nc --treatment treatment --outcome {file} {flag} --output r.nc".split())
    assert xpcf.open_result("r.nc").report["samples"] == samples
