"""Members pair by the labels that both sides have, in Python and in files."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit, shift

import xpcf
from xpcf.cli import main
from xpcf.datasets import simulate_ensemble
from xpcf.inputs.file_sets import open_fields, open_records

ORDER = [2, 0, 3, 1]
IDS = {"member_id": ("member", ["r1", "r2", "r3", "r4"])}
MODELS = {"source_id": ("member", list("AABB")), "member_id": ("member", ["r1", "r2"] * 2)}


@pytest.fixture(scope="module")
def ds():
    return simulate_ensemble(4, 120, shape=(4, 6), random_state=1).reset_coords(drop=True)


@pytest.mark.parametrize(("labels", "stacked"), [(IDS, False), (MODELS, False), (MODELS, True)])
def test_plain_coordinates_decide(ds, labels, stacked):
    ds = ds.drop_vars("member").assign_coords(labels)
    mixed = (ds.set_index(member=list(labels)) if stacked else ds).isel(member=ORDER)
    result = fit(ds)

    def answers(d):
        other = d.outcome.shift(time=3).rename("other")
        yield ds.field.pcf.fit(d.treatment, d.outcome, covariates=other, method="pca").effect
        yield ds.field.pcf.response(d.treatment, d.field[..., :2] ** 2).effect
        yield result.effect_by(d.treatment > 0)
        yield result.effect_by(d.member_id == "r1")

    for found, expected in zip(answers(mixed), answers(ds), strict=True):
        xr.testing.assert_allclose(found, expected)


def test_labels_that_contradict_are_refused(ds):
    ds = ds.assign_coords(IDS)
    mixed = ds.isel(member=ORDER).assign_coords(member=ds.member.values)
    with pytest.raises(xpcf.InputError, match="member_id is r3 where the field's is r1"):
        ds.field.pcf.fit(mixed.treatment, ds.outcome)
    mended = ds.field.pcf.fit(mixed.treatment.drop_vars("member"), ds.outcome, method="pca")
    assert shift(mended, fit(ds)) < 1e-9


def test_labels_that_do_not_tell_members_apart_are_refused_in_another_order(ds):
    ds = ds.drop_vars("member").assign_coords(source_id=MODELS["source_id"])
    with pytest.raises(xpcf.InputError, match="same distinct labels"):
        ds.field.pcf.fit(ds.treatment[ORDER], ds.outcome)


def test_series_of_another_run_are_refused(ds):
    with pytest.raises(xpcf.InputError, match="of member 0, but the treatment is of member 1"):
        ds.field[0].pcf.fit(ds.treatment[1], ds.outcome[0])
    assert ds.field[0].pcf.fit(ds.treatment[1].drop_vars("member"), ds.outcome[0], method="pca")
    with pytest.raises(xpcf.InputError, match="of model A, but the outcome is of model B"):
        ds.assign_coords(model="A").pcf.fit("treatment", ds.outcome.assign_coords(model="B"))


def test_several_fields_pair_by_plain_coordinates(ds):
    ds = ds.drop_vars("member").assign_coords(IDS).rename(member="draw")
    wind = (ds.field**2).rename("wind")
    fits = [
        xpcf.fit([ds.field, each], ds.treatment, ds.outcome, method="pca")
        for each in (wind, wind[ORDER])
    ]
    assert shift(*fits) < 1e-9


def test_whatever_is_paired_must_be_of_the_fields_run(ds, tmp_path):
    a, b = ds.isel(member=0), ds.isel(member=1)
    wind = (b.field**2).rename("wind")
    a.field.pcf.proxies().to_netcdf(tmp_path / "p.nc")
    for call in (
        lambda: xpcf.fit([a.field, wind], a.treatment, a.outcome),
        lambda: xpcf.fit(ds.field[[0]], b.treatment, b.outcome),
        lambda: xpcf.response(a.field, a.treatment, wind),
        lambda: xpcf.dose_response(a, "treatment", "outcome", second_proxy=wind, method="kpv"),
        lambda: fit(a).effect_by(b.treatment > 0),
        lambda: xpcf.open_result(tmp_path / "p.nc").fit(b.treatment, b.outcome),
    ):
        with pytest.raises(xpcf.InputError, match="The runs differ"):
            call()


class TestFiles:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)

    @staticmethod
    def write(data, path, model="A", run="r1", experiment="historical", **more):
        attrs = {"source_id": model, "variant_label": run, "experiment_id": experiment}
        data = data.to_dataset() if isinstance(data, xr.DataArray) else data
        data.drop_vars("member").drop_attrs(deep=False).assign_attrs(attrs | more).to_netcdf(path)

    @pytest.mark.parametrize("command", ["fit", "response"])
    @pytest.mark.parametrize("other", [{"run": "r2"}, {"model": "B"}, {"experiment": "hist-nat"}])
    def test_a_series_of_another_run(self, ds, capsys, command, other):
        self.write(ds[["field", "treatment"]].isel(member=0), "f.nc")
        self.write((ds.outcome if command == "fit" else ds.field.rename("y"))[1], "y.nc", **other)
        with pytest.raises(SystemExit):
            main([command, "f.nc", "--treatment", "treatment", "--outcome", "y.nc"])
        assert "The runs differ" in capsys.readouterr().err

    def test_observations_and_a_longer_record_go_with_a_run(self, ds, capsys):
        self.write(ds.field[0, :60], "f.nc")
        self.write(ds.treatment[0], "x.nc", model="GPCP", activity_id="obs4MIPs")
        self.write(ds.outcome[0, :60], "y1.nc")
        self.write(ds.outcome[0, 60:], "y2.nc", experiment="ssp245")
        main(["fit", "f.nc", "--treatment", "x.nc", "--outcome", "y?.nc", "--method", "pca"])
        assert "60 kept" in capsys.readouterr().out

    @pytest.mark.parametrize("other", [{"run": "r2"}, {"model": "B"}])
    def test_two_runs_do_not_join_end_to_end(self, ds, other):
        self.write(ds.field[0, :60], "1.nc")
        self.write(ds.field[1, 60:], "2.nc", experiment="ssp245", **other)
        assert open_fields(["?.nc"]).field.shape == (2, 120, 4, 6)

    def test_history_goes_before_each_scenario(self, ds):
        self.write(ds.field[0, :60], "1.nc")
        self.write(ds.field[0, 60:], "2.nc", experiment="ssp245")
        np.testing.assert_array_equal(open_fields(["?.nc"]).field, ds.field[0])
        self.write(ds.field[1, 60:], "3.nc", experiment="ssp585")
        self.write(ds.field[2], "4.nc", experiment="hist-nat")
        found = open_fields(["?.nc"]).field
        assert found.experiment_id.values.tolist() == ["ssp245", "ssp585", "hist-nat"]
        np.testing.assert_array_equal(found[1], np.r_[ds.field[0, :60], ds.field[1, 60:]])
        np.testing.assert_array_equal(found[::2], ds.field[::2])

    def test_stamps_and_grids_that_differ_by_a_hair(self, ds):
        for i in range(4):
            time = ds.indexes["time"] + pd.Timedelta(days=14 + i % 2)
            run = ds.isel(member=i).assign_coords(time=time, lat=ds.lat + 1e-13 * i)
            self.write(run, f"{i}.nc", run=f"r{i}")
        roles = "--treatment treatment --outcome outcome --method pca --output r.nc"
        main(["fit", "[0-3].nc", *roles.split()])
        assert shift(xpcf.open_result("r.nc"), fit(ds)) < 1e-6

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda run: run.convert_calendar("noleap"), "different calendars"),
            (lambda run: run.assign_coords(lat=run.lat + 1), "grids of the members differ"),
        ],
    )
    def test_members_that_do_not_fit(self, ds, change, message):
        self.write(ds.field[0], "1.nc")
        self.write(change(ds.field[1]), "2.nc", model="B")
        with pytest.raises(xpcf.InputError, match=message):
            open_records(["?.nc"])
