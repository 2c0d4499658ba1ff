"""What is left out is counted under its reason at every interface, and screen=False keeps it."""

import json

import numpy as np
import pytest
import xarray as xr
from helpers import fit, shift

import xpcf
from xpcf.cli import main
from xpcf.inputs.sources import in_memory

SEASONS = pytest.mark.parametrize("season", [None, "JJA"])


@pytest.fixture(scope="module")
def ds():
    return xpcf.datasets.simulate_grid(480, shape=(4, 6), random_state=3).reset_coords(drop=True)


def changed(array, value, *steps):
    array = array.copy()
    array[list(steps)] = value
    return array


@SEASONS
def test_floods_stay(ds, season):
    river = ds.assign(outcome=changed(100 + ds.outcome, [500, 700, 1000], 30, 126, 330))
    result = fit(river, season=season)
    assert not result.report["dropped"]
    assert shift(result, fit(river, season=season, screen=False)) == 0


@SEASONS
@pytest.mark.parametrize("verb", ["fit", "dose_response", "response"])
def test_a_code_is_counted_at_every_door(ds, verb, season):
    x, reason = changed(ds.treatment, -999, 30, 126), "incomplete" if season else "missing"
    for interface in (ds.field.pcf, ds.field.pcf.proxies()):
        result = getattr(interface, verb)(x, ds.outcome, season=season)
        assert result.report["dropped"][f"{reason} in treatment"] == 2
        for text in (" ".join(repr(result).split()), result.methods_text()):
            assert "-999 was read as missing (2 values, the first at 1982-07)" in text
            assert f"{reason} in treatment" in text
        kept = getattr(interface, verb)(x, ds.outcome, season=season, screen=False)
        assert kept.report["samples"] == result.report["samples"] + 2
        assert kept.settings["screen"] is False


def test_a_gap_in_the_stamps_is_not_outside_the_record(ds):
    y = ds.outcome[18:].drop_isel(time=range(102, 114))
    found = ds.field.pcf.fit(ds.treatment, y, method="pca").report["dropped"]
    assert found == {"outside the record of outcome": 18, "missing in outcome": 12}
    found = ds.field.pcf.fit(ds.treatment, y, method="pca", season="JJA").report["dropped"]
    assert found == {"outside the record of outcome": 1, "incomplete in outcome": 2}


@SEASONS
def test_a_field_loses_wild_values_and_an_outcome_only_codes(ds, season):
    field = ds.field.copy()
    field[30, 1, 1], field[126, 2, 2] = 1e6, -999
    result = field.chunk(time=100).pcf.response(ds.treatment, field, season=season)
    assert "In field, -999 was read as missing (at 1990-07-01)" in result.methods_text()
    assert ("1 seasonal mean had to be left out" in result.methods_text()) == bool(season)
    assert result.counts[0, 1, 1] > result.counts[0, 2, 2]
    text = fit(ds.assign(field=field), season=season).methods_text()
    assert "-999 and 1e+06 were read as missing" in text
    assert "far from all the rest" in text


@SEASONS
def test_each_outcome_of_a_dict_is_judged_alone(ds, season):
    places = {
        "index": changed(ds.outcome, -999, 30),
        "anomaly": changed(2000 * ds.outcome - 2000 * ds.outcome.mean(), 0, 30).assign_attrs(
            units="Pa"
        ),
        "pressure": changed(1e5 + 100 * ds.outcome, 0, 30).assign_attrs(units="Pa"),
        "ice": changed(ds.outcome, 251, 30).assign_attrs(valid_max=250),
    }
    together = ds.field.pcf.response(ds.treatment, places, season=season)
    for name, series in places.items():
        alone = ds.field.pcf.response(ds.treatment, series, season=season)
        np.testing.assert_allclose(
            together.effect.estimate.sel(outcome=name), alone.effect.estimate
        )
    reasons = {"index": "code", "pressure": "impossible in its units", "ice": "valid range"}
    notes = [note for note in together.report["notes"] if "read as missing" in note]
    for note, (name, reason) in zip(notes, reasons.items(), strict=True):
        assert repr(name) in note
        assert reason in note


def test_a_second_proxy_counts_what_it_loses(ds):
    second, options = ds.field[:, 2:].rename("north").copy(), {"method": "kpv", "confidence": None}
    second[30, 1, 1] = -999
    for screen in (True, False):
        curve = ds.field[:96, :2].pcf.dose_response(
            ds.treatment, ds.outcome, second_proxy=second, screen=screen, **options
        )
        assert ("second proxy 'north', -999 was read" in curve.methods_text()) == screen


@SEASONS
def test_without_screening_only_what_the_file_declares_goes(ds, season):
    field = ds.field.where(ds.time < ds.time[240], ds.field - 273.15)
    with pytest.raises(xpcf.InputError, match="screen=False"):
        fit(ds.assign(field=field), season=season)
    y = changed(ds.outcome, [-999, 251], 30, 126).assign_attrs(valid_max=250)
    result = fit(ds.assign(field=field, outcome=y), season=season, screen=False, n_confounders=1)
    assert sum(result.report["dropped"].values()) == 1
    np.testing.assert_allclose(
        result.transform(field).sel(result.confounders.indexes), result.confounders, atol=1e-3
    )
    assert field.pcf.proxies(screen=False).fit(ds.treatment, y).report["samples"] == 479


def test_the_means_take_the_keyword(ds):
    field = changed(ds.field, -999, 30)
    for each in (field, field.chunk(time=100)):
        assert each.pcf.area_mean()[30].isnull()
        np.testing.assert_allclose(each.pcf.area_mean(screen=False)[30], -999)
        assert each.pcf.seasonal_mean("Jul")[2].isnull().all()
        np.testing.assert_allclose(each.pcf.seasonal_mean("Jul", screen=False)[2], -999)
    with pytest.raises(xpcf.InputError, match="screen='no'"):
        field.pcf.area_mean(screen="no")


def test_the_command_line_takes_the_option(ds, tmp_path, capsys):
    ds.assign(outcome=changed(ds.outcome, -999, 30)).to_netcdf(tmp_path / "in.nc")
    call = ["fit", str(tmp_path / "in.nc"), "--treatment", "treatment", "--outcome", "outcome"]
    for flag, samples in (("--screen", 479), ("--no-screen", 480)):
        main([*call, "--method", "pca", "--json", flag])
        assert json.loads(capsys.readouterr().out)["report"]["samples"] == samples


def test_xarray_still_tells_what_is_in_memory(ds, tmp_path):
    """This rests on a private attribute, whose loss would have files loaded whole."""
    ds.to_netcdf(tmp_path / "in.nc")
    with xr.open_dataset(tmp_path / "in.nc") as opened:
        assert not in_memory(opened.field)
        assert not in_memory(opened.field[1:].chunk())
        assert in_memory(opened.field.load())
    assert in_memory(ds.field)
    assert in_memory(ds.field.chunk(time=100))
