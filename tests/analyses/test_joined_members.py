"""Ensembles as concat and where leave them, against the same ensemble made cleanly."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit, shift

import xpcf
from xpcf.cli import main
from xpcf.datasets import simulate_ensemble, simulate_grid
from xpcf.inputs.file_sets import open_fields


@pytest.fixture(scope="module")
def ds():
    return simulate_ensemble(4, 120, shape=(4, 6), random_state=1).reset_coords(drop=True)


@pytest.fixture(scope="module")
def pooled(ds):
    return fit(ds)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_time_bounds_along_padded_members(ds, calendar):
    edges = xr.date_range("1980", periods=121, freq="MS", calendar=calendar)
    late = ds.assign_coords(time=("time", edges[1:], {"bounds": "time_bnds"}))
    late["time_bnds"] = ("time", "bnds"), np.column_stack([edges[:-1], edges[1:]])
    runs = [late.isel(member=i, time=slice(0 if i else 30, None)) for i in range(4)]
    joined = xr.concat(runs, "member", data_vars="all", join="outer")
    clean = ds.where((ds.member > 0) | (ds.time >= ds.time[30]))
    xr.testing.assert_allclose(fit(joined).effect_by("month"), fit(clean).effect_by("month"))
    winters = [each.pcf.seasonal_mean("DJF").outcome for each in (joined, clean)]
    np.testing.assert_allclose(*winters)


@pytest.mark.parametrize("measures", [{}, {"cell_measures": "area: areacella"}])
def test_the_grid_is_not_that_of_a_blank_member(ds, measures):
    ds = ds.assign(field=ds.field.assign_attrs(measures))
    ds["lat_bnds"] = ("lat", "bnds"), np.column_stack([ds.lat - 20, ds.lat + 10])
    ds["areacella"] = 100 + ds.lat + 0 * ds.lon
    blank, clean = ds.where(ds.member > 0), ds.isel(member=slice(1, None))
    assert shift(fit(blank), fit(clean)) < 1e-6
    xr.testing.assert_allclose(blank.pcf.area_mean().field[1:], clean.pcf.area_mean().field)


def test_a_history_that_scenarios_share_counts_once(ds):
    history = ds.time < ds.time[80]
    branches = ds.isel(member=[0, 1, 0, 1]).assign_coords(member=ds.member)
    shared, once = branches.where(history, ds), ds.where((ds.member < 2) | ~history)
    result = fit(shared, history=0)
    assert result.report["dropped"] == {"repeats of another member": 160}
    xr.testing.assert_allclose(result.effect, fit(once, history=0).effect)
    response = shared.pcf.response("treatment", "outcome")
    assert response.report["dropped"]["repeats of another member"] == 158


def test_members_that_agree_by_chance_or_by_design_are_no_repeats(ds):
    assert not fit(ds.assign(treatment=ds.treatment > 5, outcome=ds.outcome > 0)).report["dropped"]
    prescribed = ds.assign(treatment=ds.treatment[0].drop_vars("member") + 0 * ds.member)
    with pytest.raises(xpcf.InputError, match="all forced signal"):
        prescribed.pcf.response("treatment", "outcome")


@pytest.mark.parametrize("offsets", [[0, 0, 273.15, 0], [1e3, 1e3, 1e4, 1e4]])
def test_an_offset_between_members_is_no_change_of_units(ds, pooled, offsets):
    moved = ds.assign(outcome=ds.outcome + xr.DataArray(offsets, dims="member"))
    assert shift(fit(moved), pooled) < 1e-6


def test_members_in_other_units(ds, pooled):
    def scaled(factor):
        return fit(ds.assign(treatment=ds.treatment.where(ds.member != 2, ds.treatment * factor)))

    with pytest.raises(xpcf.InputError, match=r"In member 2, the treatment varies .* units"):
        scaled(100)
    assert "check their units" in scaled(9.81).report["notes"][0]
    assert "In member 2, the treatment does not vary" in scaled(0).report["notes"][0]
    assert not pooled.report["notes"]


def test_a_code_in_one_member_is_found_and_placed(ds):
    outcome = ds.outcome.copy()
    outcome[2, 5] = -999
    (note,) = fit(ds.assign(outcome=outcome)).report["notes"]
    assert "-999 was read as missing (at 1980-06 of member 2)" in note


def test_odd_dimensions_of_members(ds, pooled):
    starts = ds.rename(member="init").assign_coords(init=pd.date_range("1960", periods=4))
    assert shift(fit(starts), pooled) < 1e-6
    np.testing.assert_allclose(pooled.transform(starts.drop_vars("init")), pooled.transform(ds))
    assert shift(fit(ds.isel(member=[0]), members="member"), fit(ds.isel(member=0))) < 1e-6
    with pytest.raises(xpcf.InputError, match="Results use the name 'component'"):
        fit(ds.rename(member="component"))


@pytest.mark.parametrize("label", ["dimension", "scalar", "attributes"])
def test_a_file_for_each_member(ds, label, tmp_path, capsys):
    for i in range(4):
        run = ds.isel(member=[i] if label == "dimension" else i, time=slice(120 - 10 * i))
        if label == "attributes":
            run = run.drop_vars("member").assign_attrs(source_id="A", variant_label=f"r{i}")
        run.isel(time=slice(50)).to_netcdf(tmp_path / f"{i}a.nc")
        run.isel(time=slice(50, None)).to_netcdf(tmp_path / f"{i}b.nc")
    options = "--treatment treatment --outcome outcome --method pca --by member --json"
    main(["fit", str(tmp_path / "*.nc"), *options.split()])
    found = [row["estimate"] for row in json.loads(capsys.readouterr().out)["effect_by"]]
    padded = ds.where(xr.DataArray(np.arange(120), dims="time") < 120 - 10 * ds.member)
    np.testing.assert_allclose(found, fit(padded).effect_by("member").estimate, rtol=1e-5)


def test_files_of_several_models_keep_their_model(ds, tmp_path):
    for i in range(4):
        labels = {"source_id": "AB"[i // 2], "variant_label": f"r{i % 2}"}
        ds.isel(member=i, drop=True).assign_attrs(labels).to_netcdf(tmp_path / f"{i}.nc")
    result = fit(open_fields([str(tmp_path / "*.nc")]), forced="source_id")
    assert result.report["ensemble"]["forced"] == 2
    assert result.confounders.simulation.values.tolist() == ["A r0", "A r1", "B r0", "B r1"]


def test_files_of_unnamed_members_are_refused_and_not_dropped(ds, tmp_path):
    for i, half in np.ndindex(2, 2):
        part = ds.isel(member=i, time=slice(60 * half, 60 * half + 60), drop=True)
        part.to_netcdf(tmp_path / f"{i}{half}.nc")
    with pytest.raises(xpcf.InputError, match="cover the same times"):
        open_fields([str(tmp_path / "*.nc")])


@pytest.mark.parametrize("offsets", [[0, 0, 273.15, 0], [1e3, 1e3, 1e4, 1e4]])
def test_nor_is_an_offset_between_the_members_of_a_field(ds, pooled, offsets):
    field = ds.field - ds.field.mean("time") + xr.DataArray(offsets, dims="member")
    assert shift(fit(ds.assign(field=field.chunk(time=50, member=3))), pooled) < 1e-4


def test_other_units_in_a_field_or_the_outcome_of_a_response(ds):
    third, late = ds.member == 2, ds.time >= ds.time[60]
    with pytest.raises(xpcf.InputError, match="1980-01-01 of member 2: its values jump"):
        fit(ds.assign(field=ds.field.where(~third, 9.81 * ds.field)))
    with pytest.raises(xpcf.InputError, match="1985-01-01 of member 2: its values jump"):
        fit(ds.assign(field=ds.field.where(~(third & late), 100 * ds.field)))
    with pytest.raises(xpcf.InputError, match="of member 2: its values jump"):
        ds.pcf.response("treatment", ds.outcome.where(~third, 100 * ds.outcome))


def test_overlapping_segments_of_one_run_count_once():
    run = simulate_grid(240, shape=(4, 6)).reset_coords(drop=True)
    parts = [run.isel(time=slice(i, i + 144)).assign_coords(time=run.time[:144]) for i in (0, 96)]
    assert fit(xr.concat(parts, "member"), detrend=False).report["samples"] == 240


def test_members_that_are_numbered_from_another_start_are_noted(ds):
    series = ds[["treatment", "outcome"]].assign_coords(member=ds.member + 1)
    notes = ds.field.pcf.fit(series.treatment, series.outcome, method="pca").report["notes"]
    assert "numbered alike" in notes[0]
