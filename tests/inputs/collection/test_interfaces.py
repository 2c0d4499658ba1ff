"""A collection gives what the Dataset that one would build by hand gives."""

import numpy as np
import pytest
import xarray as xr
from helpers import counted, shift

import xpcf


@pytest.fixture(scope="module")
def fit(grid):
    return lambda data, **options: xpcf.fit(
        data, grid.treatment, grid.outcome, **{"n_confounders": 1, "history": 0, **options}
    )


def assert_same(found, expected):
    assert shift(found, expected) < 1e-4
    for name, maps in expected.loadings.items():
        np.testing.assert_allclose(found.loadings[name], maps, atol=1e-4 * float(abs(maps).max()))


@pytest.mark.parametrize(
    "form",
    [
        lambda sst, wind: [sst, wind],
        lambda sst, wind: (wind, sst[::-1]),
        lambda sst, wind: {"wind": wind.rename(wind="U"), "sst": sst.rename(time="valid_time")},
        lambda sst, wind: xr.DataTree.from_dict({"sea": sst.to_dataset(), "air/low": wind}),
    ],
)
def test_every_form_and_order(fit, sst, wind, by_hand, form):
    found = fit(form(sst, wind))
    assert_same(found, fit(by_hand))
    assert "12 of 'sst'" in " ".join(repr(found).split())
    xr.testing.assert_identical(found.loadings["sst"].pcf.as_given().lat, sst.lat)


@pytest.mark.parametrize(
    "options",
    [{"season": "DJF"}, {"exclude": {"lat": (0, 60), "lon": (300, 60)}}, {"variables": "wind"}],
)
def test_keywords(fit, sst, wind, by_hand, options):
    assert_same(fit([wind, sst], **options), fit(by_hand, **options))


def test_saving_and_drawing(fit, sst, wind, tmp_path):
    found = fit({"sea surface": sst, "wind": wind})
    found.to_netcdf(tmp_path / "r.nc")
    again = xpcf.open_result(tmp_path / "r.nc")
    xr.testing.assert_identical(again.loadings, found.loadings)
    assert again.loadings["wind"].pcf.as_given().dims == ("confounder", "lat", "lon")
    assert hasattr(again.plot_loadings("wind").axes[0], "projection")


def test_two_reads(fit, sst, wind):
    lazy, store = counted(sst.rename("field").to_dataset(), (12, 6, 12))
    fit([lazy, wind])
    # Three more blocks tell the field from one that is the same at every step.
    assert store.reads == pytest.approx(2 * 228 / 240 + 3 / 80)


def test_named_series_keep_their_whole_record(grid, sst, wind, by_hand):
    series = grid[["treatment", "outcome"]].reset_coords(drop=True)
    tree = xr.DataTree.from_dict({"a": sst[:-6].to_dataset(), "b": wind, "c": series})
    found = tree.pcf.fit("treatment", "outcome", lag=6, history=0)
    expected = xpcf.fit(by_hand.isel(time=slice(-6)), *series.values(), lag=6, history=0)
    assert found.samples.sizes["time"] == 222
    assert shift(found, expected) < 1e-4


def test_proxies_keep_the_series(grid, sst, wind, by_hand):
    data = {"sst": sst, "wind": wind, "x": grid.treatment.to_series(), "y": grid.outcome[24:]}
    found = xpcf.proxies(data).fit("x", "y", history=0)
    assert (
        shift(found, xpcf.proxies(by_hand).fit(grid.treatment, grid.outcome[24:], history=0)) < 1e-4
    )


def test_a_field_as_the_outcome_keeps_its_names(grid, sst, wind, by_hand):
    found = xpcf.response([sst, wind], grid.treatment, "wind", lags=1, history=1).effect.estimate
    expected = xpcf.response(by_hand, grid.treatment, "wind", lags=1, history=1).effect.estimate
    assert found.dims == ("lag", "lat", "lon")
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_curve(grid, sst, wind, by_hand):
    found, expected = (
        xpcf.dose_response(
            data, grid.treatment, grid.outcome, at=[-1, 1], confidence=None, history=0
        )
        for data in ([sst, wind], by_hand)
    )
    np.testing.assert_allclose(found.curve.estimate, expected.curve.estimate, atol=1e-3)


def test_masks_and_weights_find_their_grid(fit, sst, wind, by_hand):
    mask = wind.wind[0].drop_vars("time") > wind.wind[0].median().item()
    areas = 1 + abs(sst[0].drop_vars("time"))
    found = fit([sst, wind], exclude=mask[::-1], weights=areas)
    renamed = mask.rename(lat="latitude", lon="longitude")
    assert_same(found, fit(by_hand, exclude=renamed, weights=areas))
    with pytest.raises(xpcf.InputError, match="no value at lon"):
        fit([sst, wind], exclude=mask.assign_coords(lon=mask.lon + 1))


def test_transform(fit, sst, wind):
    found = fit([sst.assign_coords(depth=5), wind])
    for count in (1, 30):
        new = {"wind": wind.isel(time=slice(count)), "sst": sst[12:42, ::-1].assign_coords(depth=5)}
        np.testing.assert_allclose(found.transform(new), found.confounders[:count], atol=1e-3)
    with pytest.raises(xpcf.InputError, match="fitted at depth = 5"):
        found.transform([sst.assign_coords(depth=50), wind])


def test_an_outcome_that_is_a_field_must_follow_it(grid, sst, wind):
    with pytest.raises(xpcf.InputError, match="the field itself"):
        xpcf.response([sst.assign_coords(depth=5), wind], grid.treatment, "wind", field_lag=0)


def test_a_level_is_picked_by_its_own_name(fit, sst):
    a, b = (sst * xr.DataArray([1, 2], {"level": levels}) for levels in ([850, 500], [850, 200]))
    assert "level = 200" in fit({"a": a, "b": b}).plot_loadings("b", level=200).axes[0].get_title(
        "left"
    )
