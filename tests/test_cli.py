import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr
from helpers import shift

import xpcf
from xpcf.cli import main
from xpcf.cli.reading import default_names, split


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
    box = grid.sel(lat=slice(-30, 60), lon=(grid.lon <= 90) | (grid.lon >= 270))
    expected = box.pcf.fit("treatment", "outcome", season="DJF", lag=1)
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


def test_files_with_their_own_grids_and_stamps(files, grid):
    field = grid.field.reset_coords(drop=True)
    wind = (field[12:, ::2, ::2] ** 2).rename("wind").convert_calendar("noleap")
    wind["time"] = wind.indexes["time"].shift(9, "D")
    wind[:50].to_netcdf("w_1.nc")
    wind[50:].to_netcdf("w_2.nc")
    areas = xr.ones_like(wind[0].drop_vars("time")).rename("cell_area")
    areas.to_netcdf("areas.nc")
    main(["fit", "w_*.nc", "areas.nc", *files, "--season", "JJA", "--output", "r.nc"])
    found = xpcf.open_result("r.nc")
    data = [field, xr.merge([wind, areas])]
    assert shift(found, xpcf.fit(data, grid.treatment, grid.outcome, season="JJA")) < 1e-5
    assert "cell_area" in found.report["fields"]["wind"]["weights"]
    assert "12 of 'field'" in found.report["notes"][0]


def test_one_variable_on_two_grids(files, grid, capsys):
    coarse = (grid.field[:, ::2, ::3] ** 2).reset_coords(drop=True).rename("field")
    coarse.to_netcdf("coarse.nc")
    main(["fit", *files, "coarse.nc", "--region", "0,60,0,180", "--output", "r.nc"])
    shapes = {name: each.shape[1:] for name, each in xpcf.open_result("r.nc").loadings.items()}
    assert shapes == {"field_1": (4, 13), "field_2": (2, 5)}
    coarse[100:].to_netcdf("f_2.nc")
    assert "do not join" in failure(["fit", *files], capsys)


def test_series_are_named(files, grid, capsys):
    grid.treatment.shift(time=5).to_series().to_csv("a=b.csv")
    names = ["--treatment-name", "Niño 3.4", "--outcome-name", "rain: mm/day"]
    covariate = ["--covariate", "a=b.csv", "--covariate-name", "earlier"]
    main(["fit", *files, *names, *covariate, "--output", "r.nc"])
    assert "Effect of Niño 3.4 on rain: mm/day" in capsys.readouterr().out
    assert list(xpcf.open_result("r.nc").samples.covariate.values) == ["earlier"]
    assert "for each" in failure(["fit", *files, "--covariate-name", "lost"], capsys)
    main(["response", *files[:3], "--outcome", "field", "--outcome-name", "SST"])
    assert "SST" in capsys.readouterr().out


def test_a_renamed_series_is_no_proxy(files, grid, capsys):
    series = grid[["treatment", "outcome"]].assign(proxy=grid.field[:, 5, 5])
    series.reset_coords(drop=True).to_netcdf("all.nc")
    roles = ["--treatment", "treatment", "--outcome", "outcome", "--treatment-name", "x"]
    main(["curve", "all.nc", *roles, "--at", "0", "--json"])
    assert json.loads(capsys.readouterr().out)["settings"]["variables"] == ["proxy"]


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        ([("nino34.anom.data", "a/nino34.anom.data.txt", "")], ["nino34.anom"]),
        ([("iersst", "iersst.txt", "Nino3.4 index")], ["Nino3.4 index"]),
        ([("SON", "spain.per", "Rain"), ("SON", "dmi.txt", "")], ["Rain SON", "dmi SON"]),
        ([("spain", "spain.per", "Rain"), ("oslo", "oslo.per", "Rain")], ["spain", "oslo"]),
        ([("pr", "spain.nc", ""), ("pr", "oslo.nc", "")], ["spain pr", "oslo pr"]),
        ([("pr", "pr.nc", "Rain"), ("ssr", "x.csv", ""), ("u", None, "")], ["pr", "ssr", "u"]),
    ],
)
def test_default_names(series, expected):
    given = [(xr.DataArray(0, name=n, attrs={"long_name": t}), path) for n, path, t in series]
    assert default_names(given) == expected


def test_a_series_through_a_mask(files, grid, capsys):
    south = xr.ones_like(grid.field[0].reset_coords(drop=True)) * (grid.lat < -60)
    south.rename("south").to_netcdf("mask.nc")
    xr.concat([south, 1 - south], "region").rename("both").to_netcdf("masks.nc")
    roles = [*files[:3], "--outcome", "field", "--outcome-mask"]
    main(["fit", *roles, "mask.nc", "--field-lag", "1", "--output", "r.nc"])
    expected = grid.field.pcf.area_mean(lat=(-90, -60))
    found = xpcf.open_result("r.nc").samples.outcome.values
    assert found == pytest.approx(expected.values[-found.size :])
    main(["response", *roles, "masks.nc", "--output", "both.nc"])
    assert xpcf.open_result("both.nc").effect.sizes["region"] == 2
    assert "already an input" in failure(["fit", *roles, "mask.nc", "--output=mask.nc"], capsys)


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
        (["--covariate", "series.csv"], "FILE:NAME"),
        (["--covariate", "gone.csv"], "gone.csv"),
        (["--covariate", r"C:\gone\pr.nc"], r"C:\gone\pr.nc: No such"),
        (["--treatment", "series.csv:outcome"], "--treatment is given 2 times"),
        (["--outcome=series.csv:outcome"], "--outcome is given 2 times"),
        (["--lag", "1", "--lag", "2"], "--lag is given 2 times"),
        (["--detrend", "--no-detrend"], "--detrend or --no-detrend"),
        (["--method", "magic"], "--help"),
        (["--region", "1,2"], "south,north,west,east"),
        (["--output", "f_1.nc", "--force"], "already an input"),
        (["--output", "no/r.nc"], "does not exist"),
        (["--output", "memory://r.zarr"], "not a local path"),
        (["memory://f.nc"], "not a local path"),
        (["--covariate", "memory://x.csv"], "not a local path"),
        (["--plot", "r.txt"], ".png"),
        (["series.csv"], "cannot be read as netCDF"),
        (["g_*.nc"], "No file matches"),
    ],
)
def test_mistakes_give_one_line(files, capsys, extra, message):
    assert message in failure(["fit", *files, *extra], capsys)


@pytest.mark.parametrize(
    ("spec", "parts"),
    [
        (r"C:\data\pr_*.nc", (r"C:\data\pr_*.nc", None)),
        (r"C:\data\pr_*.nc:pr", (r"C:\data\pr_*.nc", "pr")),
        ("d:/rain.csv:mm/day", ("d:/rain.csv", "mm/day")),
        ("x:rain", ("x", "rain")),
        ("wrfout_*_00:00", ("wrfout_*_00:00", None)),
        ("wrfout_*_00:00:T2:max", ("wrfout_*_00:00", "T2:max")),
    ],
)
def test_where_a_series_name_begins(tmp_path, monkeypatch, spec, parts):
    monkeypatch.chdir(tmp_path)
    Path("wrfout_d01_00:00").touch()
    assert split(spec) == parts


def test_force_replaces_only_what_xpcf_wrote(files, result, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("notes.nc", "photo.png"):
        Path(name).write_text("years of work")
    for option in ("--output=~/notes.nc", "--plot=~/photo.png"):
        assert "not replaced" in failure(["fit", *files, option, "--force"], capsys)
    assert "already an input" in failure(["fit", *files, "--output=~/f_1.nc", "--force"], capsys)
    assert Path("notes.nc").read_text() == Path("photo.png").read_text() == "years of work"
    result.to_netcdf("r.nc")
    assert "--force" in failure(["fit", *files, "--output=~/r.nc"], capsys)


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg", ".eps", ".JPG"])
def test_only_an_untouched_figure_is_replaced(result, tmp_path, monkeypatch, capsys, suffix):
    from matplotlib import pyplot
    from PIL import Image

    result.to_netcdf(tmp_path / "r.nc")
    figure, sizes = tmp_path / f"r{suffix}", iter([1, 2])
    monkeypatch.setattr(
        type(result), "plot", lambda _: pyplot.subplots(figsize=(next(sizes), 1))[0]
    )
    main(["show", str(tmp_path / "r.nc"), "--plot", str(figure)])
    first = figure.read_bytes()
    main(["show", str(tmp_path / "r.nc"), "--plot", str(figure), "--force"])
    assert figure.read_bytes() != first
    if suffix == ".png":
        with Image.open(figure) as image:
            image.verify()
    for poster in (b"<svg>" + first + b"</svg>", first + b"my notes"):
        figure.write_bytes(poster)
        command = ["show", str(tmp_path / "r.nc"), "--plot", str(figure), "--force"]
        assert "not replaced" in failure(command, capsys)
        assert figure.read_bytes() == poster


@pytest.mark.parametrize("closed", [False, True])
def test_no_console_costs_the_result(files, grid, monkeypatch, closed):
    class Console(io.BytesIO):
        def write(self, data):
            if closed and data:
                raise OSError("the terminal has gone")
            return super().write(data)

    grid.outcome.assign_attrs(units="m s⁻¹").reset_coords(drop=True).to_netcdf("wind.nc")
    console = Console()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(console, encoding="cp1252"))
    with pytest.raises(SystemExit) if closed else contextlib.nullcontext():
        main(["fit", *files[:3], "--outcome", "wind.nc", "--output", "r.nc"])
    assert "m s⁻¹" in xpcf.open_result("r.nc").effect.estimate.units
    assert closed or b"m s" in console.getvalue()


def test_a_full_disk_gives_one_line_and_the_summary(files, capsys, monkeypatch):
    def full(*args, **kwargs):
        raise RuntimeError("NetCDF: HDF error")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", full)
    with pytest.raises(SystemExit):
        main(["fit", *files, "--output", "r.nc"])
    printed = capsys.readouterr()
    assert "240 kept" in printed.out
    assert printed.err.startswith("Error: r.nc could not be written")


@pytest.mark.parametrize("gridded", [False, True])
def test_a_damaged_series_file_gives_one_line(files, grid, capsys, gridded):
    series = (grid.field if gridded else grid.outcome).reset_coords(drop=True)
    series.to_netcdf("bad.nc", encoding={series.name: {"fletcher32": True}})
    content = Path("bad.nc").read_bytes()
    Path("bad.nc").write_bytes(content.replace(series.values.ravel()[:4].tobytes()[:16], bytes(16)))
    region = ["--outcome-region", "-90,90,0,360"] if gridded else []
    assert "bad.nc" in failure(["fit", *files[:3], "--outcome", "bad.nc", *region], capsys)
