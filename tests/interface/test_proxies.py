import numpy as np
import pytest
import xarray as xr
from helpers import correlation, counted, fit, shift

import xpcf


def test_questions_do_not_read_the_field_again(grid, result):
    lazy, store = counted(grid)
    proxies = lazy.pcf.proxies()
    again = proxies.fit("treatment", "outcome", n_confounders=1)
    again.sensitivity(), again.placebo(9), again.compare(grid.confounder), again.dose_response()
    assert store.reads == 2
    xr.testing.assert_allclose(again.confounders, result.confounders, atol=1e-6)
    xr.testing.assert_allclose(again.loadings, result.loadings, atol=1e-6)
    np.testing.assert_allclose(proxies.scores.var("time"), 1)


def test_part_of_the_record_gives_what_a_fit_of_that_part_gives(grid):
    part = grid.treatment[30:200]
    options = {"method": "pca", "n_confounders": 2, "lag": 1}
    reused, direct = (
        grid.pcf.proxies().fit(part, "outcome", **options),
        grid.pcf.fit(part, "outcome", **options),
    )
    assert shift(reused, direct) < 1e-6
    xr.testing.assert_allclose(reused.loadings, direct.loadings, atol=1e-7)
    xr.testing.assert_allclose(reused.transform(grid), direct.transform(grid), atol=1e-7)


def test_a_large_field_keeps_only_leading_maps_and_still_serves_a_part(grid, monkeypatch):
    monkeypatch.setattr("xpcf.field.reduction.MAP_VALUES", 0)
    proxies, part = grid.pcf.proxies(buckets=200), grid.treatment[60:]
    reused = proxies.fit(part, "outcome", method="pca", n_confounders=1)
    direct = grid.pcf.fit(part, "outcome", method="pca", n_confounders=1)
    assert (
        correlation(reused.loadings.field.values.ravel(), direct.loadings.field.values.ravel())
        > 0.99
    )
    xr.testing.assert_allclose(reused.transform(grid)[60:], reused.confounders, atol=1e-7)
    with pytest.raises(xpcf.InputError, match=r"proxies\(n_components=30\)"):
        proxies.fit("treatment", "outcome", n_components=30)


@pytest.mark.parametrize("writer", ["to_netcdf", "to_zarr"])
def test_a_saved_reduction_answers_alike(grid, tmp_path, writer):
    ds = grid.convert_calendar("noleap").assign(north=lambda d: d.field.where(d.lat > 0))
    getattr(ds.pcf.proxies(buckets=300), writer)(tmp_path / "saved")
    reopened = xpcf.open_result(tmp_path / "saved")
    ours, direct = reopened.fit("treatment", "outcome", method="pca"), fit(ds, buckets=300)
    xr.testing.assert_allclose(ours.effects, direct.effects)
    xr.testing.assert_allclose(ours.loadings, direct.loadings)
    assert "144 cells masked" in repr(reopened)


def test_a_series_from_the_field_is_recognised_on_part_of_the_record():
    ds = xpcf.datasets.simulate_paper(50, n_proxies=600)
    with pytest.raises(xpcf.InputError, match="it is a cell"):
        ds.rename(proxy="mode").pcf.proxies().fit(ds.field[:, 3], "outcome", lag=1)


def test_keywords_of_the_reduction_cannot_be_changed_later(grid):
    with pytest.raises(xpcf.InputError, match=r"detrend.*proxies\(\)"):
        grid.pcf.proxies().fit("treatment", "outcome", detrend=False)


def test_the_periods_that_a_collection_left_out_are_noted():
    ds = xpcf.datasets.simulate_grid(120, shape=(4, 6))
    proxies = xpcf.proxies({"a": ds.field, "b": ds.field[20:] ** 2})
    assert "share 100 steps" in str(proxies)
    assert "share 100 steps" in str(proxies.fit(ds.treatment, ds.outcome, method="pca"))
