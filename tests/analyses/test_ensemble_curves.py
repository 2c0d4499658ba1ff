"""Curves of an ensemble with offsets between members and a forced signal in both series."""

import numpy as np
import pytest
import xarray as xr

import xpcf
from xpcf.datasets import simulate_ensemble

AT = np.array([-2.0, 0.0, 2.0, 4.0])
PAIR = "treatment", "outcome"


def truth(x):
    return 0.5 * x + 0.15 * x**2


@pytest.fixture(scope="module")
def ds():
    ds = simulate_ensemble(6, 120, shape=(6, 10), effect=0, random_state=1)
    noise = 0.2 * np.random.default_rng(0).standard_normal((3, *ds.treatment.shape))
    ds["outcome"] = truth(ds.treatment) + 2 * ds.confounder + noise[2]
    ds["outcome"] += 280 + 3 * np.sin(ds.member) + 2 * ds.forced
    ds = ds.where((ds.member != 1) | (ds.time < ds.time[90]))
    return ds.assign(w=ds.confounder + noise[0] + ds.member, z=ds.confounder + noise[1] + ds.forced)


def error(result, ds, name="estimate"):
    used = result.samples
    level = float((used.outcome - truth(used.treatment)).mean())
    return np.abs(result.curve[name].values - truth(AT) - level).max()


@pytest.fixture(scope="module")
def curve(ds):
    return ds.pcf.dose_response(*PAIR, at=AT)


def test_the_curve_is_in_the_series_own_values(ds, curve):
    assert error(curve, ds) < 0.3 < 0.5 < error(curve, ds, "unadjusted")
    table = curve.contrast(4, -2)
    assert table.lower < truth(4) - truth(-2) < table.upper < table.lower + 1.5
    assert curve.linearity < 1e-6
    near = (abs(ds.treatment - 4) <= float(ds.treatment.std()) / 4).sum()
    assert curve.curve.support[-1] == near
    xr.testing.assert_allclose(curve.samples.treatment.variable, ds.treatment.variable)


def test_a_forced_signal_is_not_taken_for_a_bend(ds):
    straight = ds.assign(outcome=ds.outcome - 0.15 * ds.treatment**2 + ds.forced**2)
    assert straight.pcf.dose_response(*PAIR).linearity > 0.05


@pytest.mark.parametrize("history", [None, 1])
def test_proxies_and_fits_give_it_too(ds, history):
    reduced = (
        ds[["field"]].pcf.proxies().dose_response(ds.treatment, ds.outcome, at=AT, history=history)
    )
    fitted = ds.pcf.fit(*PAIR, history=history).dose_response(at=AT)
    assert max(error(reduced, ds), error(fitted, ds)) < 0.35


@pytest.mark.parametrize("method", ["backdoor", "skpv", "spmmr", "kpv", "pmmr"])
def test_series_serve_as_proxies(ds, method):
    second = {"second_proxy": "z"} if method in ("kpv", "pmmr") else {}
    given = ds[[*PAIR, "w", *second.values()]]
    result = given.pcf.dose_response(*PAIR, method=method, at=AT, **second)
    assert result.report["proxy"] == "w"
    assert error(result, ds) < 0.4 * error(result, ds, "unadjusted")


def test_what_members_share_or_keep_to_themselves_changes_only_the_level(ds):
    own = 9 * ds.member * (1 + (ds.time.dt.month == 3)) + 7 * ds.forced**2
    options = {"variables": "w", "method": "skpv", "at": AT}
    plain = ds.pcf.dose_response(*PAIR, **options).curve.estimate
    moved = ds.assign(outcome=ds.outcome + own).pcf.dose_response(*PAIR, **options).curve.estimate
    np.testing.assert_allclose(moved - plain, own.where(ds.outcome.notnull()).mean(), atol=1e-3)


def test_a_second_field_is_paired_by_its_members_labels(ds):
    north, south = ds.field.sel(lat=slice(0, 90)), ds.field.sel(lat=slice(-90, 0))
    options = {"method": "kpv", "at": AT, "confidence": None}
    boxed = ds.pcf.dose_response(*PAIR, second_proxy={"lat": (0, 90)}, **options)
    pair = ds.treatment, ds.outcome
    apart = south.pcf.dose_response(*pair, second_proxy=north[::-1], **options)
    np.testing.assert_allclose(apart.curve.estimate, boxed.curve.estimate, atol=0.01)
    assert error(boxed, ds) < error(boxed, ds, "unadjusted")
    with pytest.raises(xpcf.InputError, match="the second proxy has not"):
        south.pcf.dose_response(*pair, second_proxy=north[0], **options)


def test_a_second_proxy_may_lack_a_member_of_a_fit(ds):
    fit = ds.pcf.fit(*PAIR, n_confounders=1, history=1)
    result = fit.dose_response(method="kpv", second_proxy=ds.z[:-1], at=AT)
    assert result.report["ensemble"]["members"] == 5
    assert error(result, ds) < error(result, ds, "unadjusted")


def test_it_is_saved_printed_and_drawn(curve, tmp_path):
    curve.to_netcdf(tmp_path / "curve.nc")
    opened = xpcf.open_result(tmp_path / "curve.nc")
    xr.testing.assert_identical(opened.contrast(2, 0), curve.contrast(2, 0))
    assert "6 members" in repr(opened)
    np.testing.assert_array_equal(opened.plot().axes[0].lines[0].get_ydata(), curve.curve.estimate)
