import runpy
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xpcf
from xpcf.cli import main
from xpcf.datasets import load_summer_nao

FOLDER = Path(__file__).parents[1] / "data"


def test_the_summer_files_are_rebuilt_from_monthly_means(data, tmp_path):
    prepare = runpy.run_path(str(FOLDER / "prepare_summer.py"))["main"]
    slp = xr.load_dataarray(data / "fields/slp_monthly_nh.nc")
    # Rain whose June-August mean is the year, plus the longitude.
    rain = 0 * slp + slp.time.dt.year + slp.time.dt.month - 7 + slp.lon
    rain.rename("prate").to_netcdf(tmp_path / "prate.nc")
    sources = {
        "slp": data / "fields/slp_monthly_nh.nc",
        "hgt": data / "fields/z500_monthly.nc",
        "prate": tmp_path / "prate.nc",
        "nao": data / "series/nao.data",
    }
    args = [str(tmp_path), *(f"--{key}={path}" for key, path in sources.items())]
    prepare(args)
    for field, name in (("slp", "slp"), ("z500", "hgt")):
        ours, theirs = load_summer_nao(field, tmp_path), load_summer_nao(field, data)
        xr.testing.assert_allclose(ours[name].variable, theirs[name].variable, rtol=2e-5)
    np.testing.assert_allclose(ours.mediterranean / 86400, ours.year + 20, rtol=1e-6)
    assert xr.corr(ours.nao.drop_vars("nao"), theirs.nao.drop_vars("nao")) > 0.95
    with pytest.raises(SystemExit):
        prepare(args)


def test_the_example_holds_an_effect_of_a_half(tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER / "example")
    series = ["--treatment", "rain_south.csv", "--outcome", "rain_north.csv"]
    main(["fit", "field.nc", *series, "--output", str(tmp_path / "r.nc")])
    effects = xpcf.open_result(tmp_path / "r.nc").effects
    assert effects.lower[2] < 0.5 < effects.upper[2]
    assert effects.lower[0] > 0.5
