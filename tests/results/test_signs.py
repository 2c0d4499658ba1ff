import numpy as np
import pytest
import xarray as xr
from helpers import anomalies, fit

import xpcf


@pytest.fixture(scope="module")
def two(grid):
    return fit(grid, n_confounders=2)


def test_a_turned_confounder_agrees_with_its_map_and_its_coefficients(grid, two, tmp_path):
    before = two.to_datatree().copy(deep=True)
    two.flip(1).to_netcdf(tmp_path / "turned.nc")
    turned = xpcf.open_result(tmp_path / "turned.nc")
    z = turned.confounders
    np.testing.assert_array_equal(z, two.confounders * [1, -1])
    np.testing.assert_allclose(turned.transform(grid), z, atol=1e-3)
    maps = np.einsum("tc,tij->cij", z, anomalies(grid.field)) / len(z)
    np.testing.assert_allclose(turned.loadings.field, maps, atol=1e-3)
    table = turned.components.sel(component=z.component.values)
    np.testing.assert_allclose(table.scores, z)
    rest = grid.outcome - turned.effect.estimate * grid.treatment
    for column, series in (("treatment", grid.treatment), ("outcome", rest)):
        slopes = anomalies(series) @ z.values / len(z)
        np.testing.assert_allclose(table[f"{column}_coefficient"], slopes, atol=1e-6)
    xr.testing.assert_identical(turned.effects, two.effects)
    xr.testing.assert_allclose(turned.sensitivity(), two.sensitivity())
    assert "turned for confounder 1" in repr(turned)
    xr.testing.assert_identical(two.to_datatree(), before)


def test_turning_twice_restores_everything(two):
    again = two.flip(0, 1).flip(1).flip(np.int64(0))
    assert type(again) is xpcf.FitResult
    xr.testing.assert_identical(again.to_datatree(), two.to_datatree())


def test_a_curve_does_not_depend_on_the_sign(result):
    xr.testing.assert_allclose(result.flip(0).dose_response().curve, result.dose_response().curve)


@pytest.mark.parametrize("which", [2, -1, 0.0, "0", [0]])
def test_only_a_confounder_can_be_turned(two, which):
    with pytest.raises(xpcf.InputError, match="there are 2"):
        two.flip(which)


@pytest.mark.parametrize("sign", [1, -1])
def test_oriented_confounders_rise_with_the_index(grid, two, sign):
    index = sign * grid.confounder
    assert (two.orient(index).compare(index).correlation > 0).all()


def test_the_best_candidate_is_turned_if_there_is_no_confounder(grid):
    none = fit(grid, n_confounders=0)
    best = none.to_datatree()["best_candidate"]
    series = none.components.scores.sel(component=best.component.item(), drop=True)
    turned = none.orient(-series)
    np.testing.assert_array_equal(turned.to_datatree()["best_candidate"].field, -best.field)
    np.testing.assert_array_equal(turned.components.scores[:, best.component.item()], -series)
