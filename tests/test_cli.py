import json
import subprocess
import sys

import pytest
from helpers import shift

import xpcf
from xpcf.cli import main


@pytest.fixture
def files(grid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds = grid.reset_coords(drop=True)
    ds[["field"]].isel(time=slice(100)).to_netcdf("f_1.nc")
    ds[["field"]].isel(time=slice(100, None)).to_netcdf("f_2.nc")
    ds[["treatment", "outcome"]].to_dataframe().to_csv("series.csv")
    return ["f_*.nc", "--treatment", "series.csv:treatment", "--outcome", "series.csv:outcome"]


def failure(args, capsys):
    with pytest.raises(SystemExit) as stop:
        main(args)
    error = capsys.readouterr().err
    assert stop.value.code != 0
    assert error.count("\n") == 1
    return error


def test_the_demo(tmp_path):
    command = [sys.executable, "-m", "xpcf", "demo", "--output", "new/folder"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    assert "illustration" in done.stdout
    assert " 0.64" in done.stdout
    assert (tmp_path / "new/folder/demo.png").read_bytes().startswith(b"\x89PNG")
    assert xpcf.open_result(tmp_path / "new/folder/demo.nc").confounders.shape == (50, 1)


@pytest.mark.parametrize("output", ["r.nc", "r.zarr"])
def test_fit_then_show(files, result, capsys, tmp_path, output):
    main(["fit", *files, "--json", "--output", output, "--plot", "r.pdf"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["effect"]["estimate"] == pytest.approx(float(result.effect.estimate))
    assert (tmp_path / "r.pdf").read_bytes().startswith(b"%PDF")
    main(["show", output, "--json"])
    assert json.loads(capsys.readouterr().out) == printed
    assert "--force" in failure(["fit", *files, "--output", output], capsys)
    main(["fit", *files, "--output", output, "--force", "--rank", "1"])
    assert xpcf.open_result(output).report["rank"] == 1


def test_season_region_and_lag_do_what_python_does(files, grid):
    main(
        [
            "fit",
            *files,
            "--season",
            "DJF",
            "--region",
            "-30,60,-90,90",
            "--lag",
            "1",
            "--output",
            "r.nc",
        ]
    )
    winters = grid.pcf.seasonal_mean("DJF").sel(lat=slice(-30, 60))
    expected = winters.sel(lon=(winters.lon <= 90) | (winters.lon >= 270)).pcf.fit(
        "treatment", "outcome", lag=1
    )
    assert shift(xpcf.open_result("r.nc"), expected) < 1e-6


def test_a_gridded_series_is_averaged_over_its_region(files, grid):
    grid[["field"]].reset_coords(drop=True).to_zarr("all.zarr", zarr_format=2)
    options = [
        "--outcome",
        "all.zarr:field",
        "--outcome-region",
        "0,10,0,0",
        "--exclude",
        "0,10,0,0",
    ]
    main(["fit", "all.zarr", *files[1:3], *options, "--rank", "2", "--output", "r.nc"])
    assert xpcf.open_result("r.nc").samples.outcome.values == pytest.approx(
        grid.field.sel(lat=7.5, lon=0).values
    )


def test_a_region_cuts_every_grid(files, grid):
    other = (
        grid.field.reset_coords(drop=True).rename("other").rename(lat="latitude", lon="longitude")
    )
    other.to_netcdf("other.nc")
    main(["fit", "other.nc", *files, "--region", "0,60,0,180", "--output", "r.nc"])
    assert [each.shape[1:] for each in xpcf.open_result("r.nc").loadings.values()] == [(4, 13)] * 2


def test_files_in_different_units_are_not_joined(files, grid, capsys):
    grid.field[100:].reset_coords(drop=True).assign_attrs(units="degC").to_netcdf("f_2.nc")
    assert "one unit" in failure(["fit", *files], capsys)


def test_curve(files, capsys):
    main(["curve", *files, "--at", "-1", "--at", "1", "--json", "--plot", "c.png"])
    low, high = json.loads(capsys.readouterr().out)["curve"]["estimate"]
    assert (high - low) / 2 == pytest.approx(0.5, abs=0.2)


def test_months_since(data, tmp_path, capsys):
    path = str(data / "zoo/hgt.nc")
    series = [str(data / "series" / name) for name in ("nao.data", "nino34.long.anom.data.txt")]
    main(["fit", path, "--treatment", series[0], "--outcome", series[1]])
    assert "21 kept" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--treatment", "series.csv"], "FILE:NAME"),
        (["--treatment", "gone.csv"], "gone.csv"),
        (["--method", "magic"], "--help"),
        (["--region", "1,2"], "south,north,west,east"),
        (["--output", "f_1.nc", "--force"], "already an input"),
        (["--output", "no/r.nc"], "does not exist"),
        (["--plot", "r.txt"], ".png"),
        (["series.csv"], "cannot be read as netCDF"),
        (["g_*.nc"], "No file matches"),
    ],
)
def test_mistakes_give_one_line(files, capsys, extra, message):
    assert message in failure(["fit", *files, *extra], capsys)
