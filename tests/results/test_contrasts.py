from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xpcf
from xpcf.datasets import simulate_grid


@pytest.fixture(scope="module")
def straight():
    return simulate_grid(360, shape=(6, 8), roles=(0, 1, 1, 2), effect=0.5, distribution="gaussian")


def curve(ds, **options):
    return ds.pcf.dose_response("treatment", "outcome", **options)


@pytest.fixture(scope="module")
def kinked(straight):
    outcome = straight.outcome + 1.5 * straight.treatment.clip(0)
    return curve(straight.assign(outcome=outcome.assign_attrs(units="mm")))


def test_a_contrast_is_the_table_of_an_effect(kinked):
    table = kinked.contrast(1.5, -1.5)
    assert list(table) == ["estimate", "stderr", "lower", "upper", "pvalue"]
    assert table.estimate == pytest.approx(float(kinked.predict(1.5) - kinked.predict(-1.5)))
    assert table.lower < 3.75 < table.upper < table.lower + 1.5
    assert (table.estimate.units, table.estimate.shape, table.confidence) == ("mm", (), 0.95)


def test_lists_give_a_row_each(kinked):
    table = kinked.contrast([1.5, -1.5, 1], [-1.5, 1.5, 1])
    xr.testing.assert_allclose(table.isel(contrast=0), kinked.contrast(1.5, -1.5))
    assert table.lower[0] == pytest.approx(-float(table.upper[1]))
    assert (table.estimate[2], table.stderr[2], table.pvalue[2]) == (0, 0, 1)
    xr.testing.assert_identical(kinked.contrast([1, 2], 0), kinked.contrast([1, 2], [0, 0]))


def test_intervals_hold_their_estimates_and_agree_with_their_tests(kinked):
    table = kinked.contrast(*np.random.default_rng(0).uniform(-2.5, 2.5, (2, 2000)))
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).all()
    assert ((table.pvalue < 0.05) == (table.lower * table.upper > 0)).all()


def test_a_kink_is_told_from_a_line(straight, kinked):
    line = curve(straight)
    assert type(line.linearity) is float
    assert kinked.linearity < 1e-4 < 0.05 < line.linearity
    assert "is not a straight line" in repr(kinked)
    assert "cannot be told from a straight line" in repr(line)
    for result, truth in ((line, 0), (kinked, 2.25)):
        table = result.asymmetry(1.5)
        assert table.lower < truth < table.upper < table.lower + 2


def test_asymmetry_is_about_a_centre(straight, kinked):
    outcome = straight.outcome + 1.5 * straight.treatment.clip(0)
    moved = curve(straight.assign(treatment=straight.treatment + 300, outcome=outcome))
    expected = kinked.asymmetry([1, 2])
    xr.testing.assert_allclose(moved.asymmetry([1, 2], centre=300), expected, rtol=1e-3)


def test_there_is_no_interval_where_there_are_no_data(straight, kinked):
    with pytest.warns(UserWarning, match="no interval at 40"):
        table = kinked.contrast([1, 40], 0)
    for name in ("stderr", "lower", "upper", "pvalue"):
        assert list(table[name].isnull()) == [False, True]
    binary = curve(straight.assign(treatment=straight.treatment > 0))
    assert np.isnan(binary.linearity)
    assert "straight" not in repr(binary)
    assert binary.contrast(1, 0).stderr > 0
    with pytest.warns(UserWarning, match="only the values 0, 1"):
        assert binary.contrast(0.5, 0).stderr.isnull()


@pytest.mark.parametrize("writer", ["to_netcdf", "to_zarr"])
def test_they_survive_saving(kinked, tmp_path, writer):
    getattr(kinked, writer)(tmp_path / "saved")
    reopened = xpcf.open_result(tmp_path / "saved")
    xr.testing.assert_identical(reopened.contrast([1, 2], 0), kinked.contrast([1, 2], 0))
    xr.testing.assert_identical(reopened.asymmetry(1), kinked.asymmetry(1))
    assert reopened.linearity == kinked.linearity


def test_curves_that_cannot_be_tested_say_why(straight):
    old = xpcf.open_result(Path(__file__).parent / "format_1/curve.nc")
    for result, why in ((curve(straight, method="skpv"), "unknown size"), (old, "predict")):
        with pytest.raises(xpcf.InputError, match=why):
            result.contrast(1, 0)
        with pytest.raises(xpcf.InputError, match=why):
            _ = result.linearity
    bare = curve(straight, confidence=None)
    assert bare.linearity == curve(straight).linearity
    with pytest.raises(xpcf.InputError, match="confidence=None"):
        bare.contrast(1, 0)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [([1, 2], [0, 1, 2], "as many"), (np.nan, 0, "not finite"), (1, "warm", "treatment values")],
)
def test_mistakes_are_input_errors(kinked, a, b, message):
    with pytest.raises(xpcf.InputError, match=message):
        kinked.contrast(a, b)


def test_a_table_says_what_was_contrasted(kinked):
    frame = xpcf.table([kinked.contrast([-1, 1], 0), kinked.asymmetry(1)])
    assert frame.quantity.tolist() == ["difference", "difference", "asymmetry"]
    assert frame.a[:2].tolist() == [-1, 1]
