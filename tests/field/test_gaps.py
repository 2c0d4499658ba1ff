import numpy as np
import pytest
import xarray as xr
from helpers import counted, fit, shift

import xpcf


@pytest.fixture(scope="module")
def holes(grid):
    return grid.field.copy(data=np.random.default_rng(0).random(grid.field.shape) < 0.03)


def test_scattered_gaps_take_the_cells_monthly_mean_in_one_more_read(grid, holes):
    gappy = grid.field.where(~holes)
    filled = gappy.groupby("time.month").fillna(gappy.groupby("time.month").mean())
    lazy, store = counted(grid.assign(field=gappy))
    ours, expected = (
        fit(ds, n_confounders=1, buckets=200) for ds in (lazy, grid.assign(field=filled))
    )
    assert store.reads == 3
    assert shift(ours, expected) < 1e-6
    xr.testing.assert_allclose(ours.loadings, expected.loadings, atol=1e-7)
    xr.testing.assert_allclose(ours.transform(lazy), ours.confounders, atol=1e-7)
    assert ours.report["fields"]["field"]["filled"] == holes.sum()


def test_masks_constants_bad_cells_and_empty_steps_are_counted(grid):
    field = grid.field.copy()
    field[:, 0, :5], field[:, 1, :3], field[:100, 2, :2] = np.nan, 271.35, np.nan
    field[7], field[9, 3:], field[20, 5, 5] = np.nan, np.nan, np.inf
    result = fit(grid.assign(field=field), n_confounders=1, buckets=150)
    counts = result.report["fields"]["field"]
    assert [counts[k] for k in ("masked", "constant", "gappy", "filled")] == [5, 3, 2, 1]
    assert result.report["dropped"] == {"empty in the field": 2}
    assert result.loadings.field.isnull().sum() == 7
    assert (result.loadings.field[0, 1, :3] == 0).all()
    assert "238 kept" in repr(result)
    # A cell that was constant in the fit has no say later.
    field[:, 1, :3] = grid.field[:, 1, :3]
    again = result.transform(field)
    assert again.isnull().sum() == 2
    xr.testing.assert_allclose(again.dropna("time"), result.confounders, atol=1e-7)


@pytest.mark.parametrize("codes", [(1e20, 1e20), (-999, -999), (-9999, -999), (9.96921e36, -99.9)])
def test_undeclared_fill_values_never_pass_as_data(grid, holes, codes):
    field, land = grid.field.astype("float32"), grid.lat > 60
    coded = field.where(~holes, np.float32(codes[0])).where(~land, np.float32(codes[1]))
    result = fit(grid.assign(field=coded.chunk(time=100)))
    assert shift(result, fit(grid.assign(field=field.where(~holes & ~land)))) < 1e-6
    assert "read as missing" in result._repr_html_()


def test_a_real_extreme_that_resembles_a_code_is_kept(grid):
    field = grid.field - grid.field.min() + 999
    assert fit(grid.assign(field=field)).report["fields"]["field"]["codes"] == []


def test_a_code_in_a_series_is_missing(grid):
    result = fit(grid.assign(outcome=grid.outcome.where(grid.time.dt.year != 1985, -99.9)))
    assert result.report["dropped"] == {"missing in outcome": 12}
    assert "-99.9 was read as missing" in repr(result)


def test_packing_that_was_not_decoded_is_applied(grid, tmp_path):
    packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -12345}
    ds = grid.assign(outcome=grid.outcome.where(grid.outcome < 5))
    ds.to_netcdf(tmp_path / "f.nc", encoding={"outcome": packing, "field": packing})
    raw, decoded = (
        xr.load_dataset(tmp_path / "f.nc", mask_and_scale=flag) for flag in (False, True)
    )
    ours, expected = (fit(each, n_confounders=1) for each in (raw, decoded))
    assert shift(ours, expected) < 1e-9
    xr.testing.assert_allclose(ours.loadings, expected.loadings)
    np.testing.assert_allclose(raw.field.pcf.area_mean(), decoded.field.pcf.area_mean())


def test_integer_fields_work(grid):
    packed = (100 * (grid.field - 280)).round()
    assert (
        shift(fit(grid.assign(field=packed.astype("int16"))), fit(grid.assign(field=packed))) < 1e-4
    )


@pytest.mark.parametrize("missing", [0.25, 0.6])
def test_a_field_with_gaps_everywhere_needs_max_gaps(grid, missing):
    clouds = np.random.default_rng(0).random(grid.field.shape) < missing + 0.1
    gappy = grid.assign(field=grid.field.where(~clouds))
    with pytest.raises(xpcf.InputError, match=r"typical one \d+%. Raise max_gaps="):
        fit(gappy)
    result = fit(gappy, max_gaps=missing + 0.2, n_confounders=1)
    assert result.report["samples"] == 240
    assert shift(result, fit(grid)) < 1
    xr.testing.assert_allclose(result.transform(gappy), result.confounders, atol=1e-6)


def test_a_few_cells_that_pass_do_not_stand_for_the_field(grid):
    clouds = np.random.default_rng(0).random(grid.field.shape) < 0.25
    with pytest.raises(xpcf.InputError, match=r"2\d\d of its 2\d\d cells miss more than 20%"):
        fit(grid.assign(field=grid.field.where(~clouds)))
