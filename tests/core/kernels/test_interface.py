"""Units, saved curves, recorded settings, support and mistakes in input."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from xpcf.core.kernels import METHODS, MIN_SUPPORT, Curve, Tuning, estimate_curve, support
from xpcf.errors import InputError

AT = np.linspace(-2, 2, 7)
SCALES = st.sampled_from([1e-5, 0.3, -1.0, 86400.0])


def everything(curve, at):
    return np.array([curve.predict(at), *curve.band(at)])


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=4)
@given(scales=st.tuples(SCALES, SCALES, SCALES), offset=st.sampled_from([288.0, -5500.0]))
def test_units_change_only_the_units_of_the_answer(draw, method, scales, offset):
    data = draw.gaussian(1, 120, persistence=0.6, proxy_noise=0.3)
    a, y, w = scales
    moved = draw.data(
        a * (data.treatment + offset),
        y * (data.outcome + offset),
        w * (data.proxy + offset),
        w * (data.second_proxy - offset),
    )
    found = everything(estimate_curve(method, moved), a * (AT + offset)) / y - offset
    expected = everything(estimate_curve(method, data), AT)
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [0.3, 50])
def test_recorded_settings_reproduce_the_curve(draw, method, noise):
    data = draw.gaussian(0, 150, persistence=0.7, outcome_noise=noise, proxy_noise=0.3)
    curve = estimate_curve(method, data)
    names = "bandwidth", "regularization", "tolerance", "max_rank"
    again = estimate_curve(method, data, tuning=Tuning(**{k: curve.settings[k] for k in names}))
    np.testing.assert_allclose(everything(again, AT), everything(curve, AT), atol=1e-8)
    assert again.settings == curve.settings


def test_overrides_are_in_the_variables_own_units(draw):
    data = draw.gaussian(0, 300, effect=lambda a: np.sin(3 * a), outcome_noise=0.1)
    data = replace(data, treatment=1000 * data.treatment)
    errors = {}
    for width in (700, 70_000):
        curve = estimate_curve("backdoor", data, tuning=Tuning(bandwidth={"treatment": width}))
        errors[width] = np.abs(curve.predict(1000 * AT) - np.sin(3 * AT)).max()
        assert curve.settings["bandwidth"]["treatment"] == width
    assert errors[700] < 0.2 < 0.6 < errors[70_000]


@pytest.mark.parametrize("binary", [False, True])
def test_a_curve_survives_netcdf(draw, tmp_path, binary):
    data = draw.gaussian(0, 100)
    data = replace(data, treatment=1.0 * (data.treatment > 0)) if binary else data
    curve = estimate_curve("skpv", data)
    variables = {
        name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
        for name, array in curve.to_arrays().items()
    }
    xr.Dataset(variables).to_netcdf(tmp_path / "curve.nc")
    again = Curve.from_arrays(xr.load_dataset(tmp_path / "curve.nc"))
    np.testing.assert_array_equal(everything(again, AT), everything(curve, AT))
    np.testing.assert_equal(again.to_arrays(), curve.to_arrays())


def test_bands_follow_the_confidence(draw):
    data = draw.gaussian(0, 300)
    wide, narrow, none = (estimate_curve("backdoor", data, confidence=c) for c in (0.95, 0.5, None))
    ratio = np.subtract(*wide.band(AT)) / np.subtract(*narrow.band(AT))
    np.testing.assert_allclose(ratio, 1.96 / 0.6745, rtol=0.01)
    assert np.isnan(none.band(AT)).all()
    np.testing.assert_array_equal(none.predict(AT), wide.predict(AT))


@pytest.mark.parametrize("method", METHODS)
def test_an_exact_relation_is_recovered_exactly(draw, method):
    data = draw.gaussian(0, 40)
    curve = estimate_curve(method, replace(data, outcome=3 * data.treatment))
    np.testing.assert_allclose(everything(curve, AT), np.tile(3 * AT, (3, 1)), atol=1e-4)


def test_support_counts_nearby_samples():
    treatment = np.append(np.linspace(0, 1, 200), [9.0, 10.0])
    found = support(treatment, [-0.01, 0.5, 5.0, 10.0, 10.01, np.nan])
    nearby = np.sum(np.abs(treatment - 0.5) <= np.ptp(np.percentile(treatment, [25, 75])) / 4)
    np.testing.assert_array_equal(found, [0, nearby, 0, 1, 0, 0])
    assert found[3] < MIN_SUPPORT < found[1]


def test_support_of_a_discrete_treatment_is_on_its_levels():
    found = support(np.repeat([0.0, 1.0], [30, 10]), [0, 0.05, 1, 2])
    np.testing.assert_array_equal(found, [30, 0, 10, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 0.5}, "give a mapping"),
        ({"bandwidth": {"rain": 1}}, "choose from treatment"),
        ({"bandwidth": {"proxy": 0}}, "positive"),
        ({"bandwidth": {"proxy": np.nan}}, "finite"),
        ({"regularization": {"proxy": "small"}}, "at least 1e-10"),
        ({"regularization": {"anchor": 2}}, "from 0 to 1"),
        ({"tolerance": 0}, "tolerance is 0"),
        ({"max_rank": 1.5}, "integer"),
    ],
)
def test_bad_overrides_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Tuning(**options)


@pytest.mark.parametrize(
    ("method", "change", "message"),
    [
        ("ols", lambda d: {}, "choose from backdoor"),
        ("kpv", lambda d: {"second_proxy": None}, "second proxy"),
        ("backdoor", lambda d: {"linear": np.eye(40)[:, :30]}, "40 samples"),
        ("backdoor", lambda d: {"controls": d.treatment[:, None]}, "determine the treatment"),
        ("pmmr", lambda d: {"proxy": d.treatment[:, None]}, "determine the treatment"),
        ("skpv", lambda d: {"outcome": np.ones(40)}, "outcome is 1 in every sample"),
        ("skpv", lambda d: {"treatment": 1.0 * (d.steps < 2)}, "in only 2 samples"),
    ],
)
def test_data_that_cannot_bear_a_curve_are_refused(draw, method, change, message):
    data = draw.gaussian(0, 40)
    with pytest.raises(InputError, match=message):
        estimate_curve(method, replace(data, **change(data)))
