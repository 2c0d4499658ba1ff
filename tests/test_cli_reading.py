"""The command line hands the library its data as they are."""

import numpy as np
import pytest
import xarray as xr

import xpcf
from xpcf.cli import main
from xpcf.datasets import simulate_grid

FIT = "fit f.nc --treatment treatment --outcome Spain.per"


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


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds = simulate_grid(720, shape=(4, 6)).reset_coords(drop=True)
    ds = ds.assign_coords(time=xr.date_range("1950", periods=720, freq="MS"))
    ds.drop_vars("outcome").to_netcdf("f.nc")
    for name, values in (("Spain", ds.outcome), ("South_Africa", ds.outcome[::-1])):
        rows = np.c_[1950:2010, values.values.reshape(60, 12)]
        header = (
            "Climatic Research Unit Country File\n"
            f"Country = {name}   : parameter = Precipitation   : Units = mm/month\n"
            "Period = 1950.2009 : missing value = -999.0\n"
            "YEAR JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
        )
        np.savetxt(f"{name}.per", rows, ["%d"] + ["%.6f"] * 12, header=header, comments="")
    return ds


@pytest.mark.parametrize(
    ("period", "first", "last"),
    [
        ("1960-1999", "1960", "1999"),
        ("1960-03,1999-02", "1960-03", "1999-02"),
        ("1970-", "1970", None),
        ("-1989", None, "1989"),
    ],
)
def test_a_period_cuts_the_field_and_the_series(files, period, first, last):
    main(f"{FIT} --period {period} --output r.nc".split())
    expected = files.sel(time=slice(first, last)).pcf.fit("treatment", "outcome")
    found = xpcf.open_result("r.nc")
    assert found.report["samples"] == expected.report["samples"]
    xr.testing.assert_allclose(found.effect, expected.effect, atol=1e-4)
    assert found.effect.attrs["outcome"] == "Spain precipitation"


@pytest.mark.parametrize(
    ("period", "said"),
    [("1999-1960", "not a period"), ("1960", "not a period"), ("1800-1850", "covers 1950-01")],
)
def test_a_bad_period_is_refused(files, period, said, capsys):
    with pytest.raises(SystemExit):
        main(f"{FIT} --period {period}".split())
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("command", ["response f.nc --treatment treatment", "explain f.nc"])
def test_several_outcomes_give_what_each_gives_alone(files, command):
    main(f"{command} --outcome Spain.per --outcome South_Africa.per --output both.nc".split())
    main(f"{command} --outcome South_Africa.per --output one.nc".split())
    table = "effect" if "response" in command else "trends"
    both, one = (getattr(xpcf.open_result(f"{n}.nc"), table).estimate for n in ("both", "one"))
    assert list(both.outcome.values) == ["Spain precipitation", "South Africa precipitation"]
    np.testing.assert_allclose(both.isel(outcome=1), one, atol=1e-6)


def test_several_outcomes_take_their_names_in_order(files, capsys):
    command = "response f.nc --treatment treatment --outcome Spain.per --outcome South_Africa.per"
    main(f"{command} --outcome-name north --outcome-name south --output r.nc".split())
    assert list(xpcf.open_result("r.nc").effect.outcome.values) == ["north", "south"]
    for names, said in (("north", "give a name"), ("a --outcome-name a", "its own")):
        with pytest.raises(SystemExit):
            main(f"{command} --outcome-name {names}".split())
        assert said in capsys.readouterr().err


def test_a_fit_refuses_a_second_outcome(files, capsys):
    with pytest.raises(SystemExit):
        main(f"{FIT} --outcome South_Africa.per".split())
    assert "--outcome" in capsys.readouterr().err
