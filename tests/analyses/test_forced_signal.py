"""Which members share a forced signal, and members that share their weather."""

import json

import numpy as np
import pytest
import xarray as xr
from helpers import fit as fit_named
from helpers import shift
from worlds import related

import xpcf
from xpcf.cli import main


def ensemble(case, steps=120, freq="MS", seed=0):
    return related(case, steps, freq, True, seed).rename(x="treatment", y="outcome")


def fit(ds, **options):
    return fit_named(ds, n_confounders=1, **options)


@pytest.fixture(scope="module")
def experiments():
    return ensemble("three experiments")


@pytest.fixture(scope="module")
def told(experiments):
    return fit(experiments, forced="exp")


def test_the_grouping_is_found_whatever_the_names(experiments, told):
    assert told.effect.lower < 0.5 < told.effect.upper
    assert (told.effect_by("exp").stderr < 0.1).all()
    assert "within 3 groups of members (exp)" in " ".join(repr(told).split())
    for ds in (experiments, experiments.rename(exp="member", ic="model")):
        assert shift(fit(ds), told) < 1e-6
    found, given = (
        experiments.pcf.response("treatment", "outcome", forced=f) for f in (None, "exp")
    )
    xr.testing.assert_allclose(found.effect, given.effect)


def test_a_label_on_the_series_alone_serves(experiments, told):
    flat = experiments.stack(run=("exp", "ic"), create_index=False)
    x, y = (
        flat[n].assign_coords(lab=("run", np.arange(12) // 4)) for n in ("treatment", "outcome")
    )
    for forced in (None, "lab"):
        result = flat.field.pcf.fit(x, y, method="pca", n_confounders=1, forced=forced)
        assert shift(result, told) < 1e-6
        xr.testing.assert_allclose(result.transform(flat.field), result.confounders, atol=1e-6)


@pytest.mark.parametrize("forced", [None, "exp"])
def test_proxies_and_saved_results_keep_the_grouping(experiments, told, forced, tmp_path):
    experiments.pcf.proxies(forced=forced).to_netcdf(tmp_path / "proxies.nc")
    result = xpcf.open_result(tmp_path / "proxies.nc").fit("treatment", "outcome", method="pca")
    assert shift(result, told) < 1e-6
    result.to_netcdf(tmp_path / "fit.nc")
    xr.testing.assert_allclose(
        xpcf.open_result(tmp_path / "fit.nc").effect_by("exp"), told.effect_by("exp")
    )


def test_a_wrong_grouping_is_noted(experiments, told):
    assert "still share a signal" in fit(experiments, forced="ic").report["notes"][0]
    assert not told.report["notes"]


def test_single_runs_of_unequal_sensitivity_are_refused_until_told():
    ds = ensemble("single runs")
    with pytest.raises(xpcf.InputError, match=r"still share a signal.*forced=\[\]"):
        fit(ds)
    result = fit(ds, forced=[])
    assert "a strength of its own in each member" in result.methods_text()
    assert abs(result.effect.estimate - 0.5) < 0.07


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forced": "model"}, r"forced=\['model'\] cannot be used.*'exp', 'ic'"),
        ({"forced": "exp", "detrend": False}, "detrend=True"),
        ({"forced": ["exp", "ic"]}, "no other member in their group"),
        ({"forced": True}, "pass a name or a list"),
    ],
)
def test_mistakes_are_named(experiments, options, message):
    with pytest.raises(xpcf.InputError, match=message):
        fit(experiments, **options)


def test_leads_that_share_their_weather_get_the_error_that_they_scatter_by():
    effects = [
        fit(ensemble("hindcast leads", 60, seed=seed), history=0).effect for seed in range(25)
    ]
    scatter = np.sqrt(np.mean([(each.estimate - 0.5) ** 2 for each in effects]))
    assert np.mean([each.stderr for each in effects]) == pytest.approx(scatter, rel=0.3)


def test_a_shared_history_counts_once_after_taking_anomalies():
    ds = ensemble("a shared history")
    months = ds.groupby("time.month")
    for anomalies in (ds.astype("f4"), (months - months.mean()).drop_vars("month")):
        assert fit(anomalies).report["dropped"] == {"repeats of another member": 2 * 4 * 80}


def test_the_command_line(experiments, told, tmp_path, capsys):
    experiments.to_netcdf(tmp_path / "runs.nc")
    options = "--treatment treatment --outcome outcome --method pca --forced exp --json"
    main(["fit", str(tmp_path / "runs.nc"), *options.split()])
    found = json.loads(capsys.readouterr().out)
    assert found["settings"]["forced"] == ["exp"]
    assert found["effect"]["estimate"] == pytest.approx(float(told.effect.estimate))


@pytest.mark.parametrize("seed", range(4))
def test_long_members_beside_short_ones_share_no_signal(seed):
    ds = ensemble("independent", 160, "YS", seed).isel(exp=0, drop=True)
    ds = ds.where((ds.ic < 2) | (ds.time.dt.year < 1865))
    assert fit(ds).report["ensemble"]["members"] == 4
