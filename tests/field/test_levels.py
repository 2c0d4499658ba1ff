import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import Counted, anomalies, correlation, fit, shift

from xpcf.inputs.sources import as_source


@pytest.fixture(scope="module")
def levels(grid):
    other = grid.field.copy(data=np.random.default_rng(0).standard_normal(grid.field.shape))
    return xr.concat([grid.field, other], "level").assign_coords(level=[850, 200])


def scaled(field, factor):
    return field * xr.DataArray([1, factor], {"level": field.level})


@pytest.mark.parametrize("buckets", [None, 201])
def test_the_size_of_a_level_changes_only_its_loadings(grid, levels, buckets):
    large = scaled(levels, 1e4).transpose(..., "level").chunk(lat=5)
    ours, expected = (
        fit(grid.assign(field=f), n_confounders=1, buckets=buckets) for f in (large, levels)
    )
    assert shift(ours, expected) < 1e-6
    loadings = ours.loadings.field.transpose(*expected.loadings.field.dims)
    np.testing.assert_allclose(loadings, scaled(expected.loadings.field, 1e4), rtol=1e-5)
    xr.testing.assert_allclose(ours.transform(large), ours.confounders, atol=1e-7)


def test_levels_count_as_separate_variables_do(grid, levels):
    split = scaled(levels, 1e4).assign_coords(level=["a", "b"]).to_dataset("level")
    ours, expected = (each.pcf.proxies().scores for each in (levels, split))
    assert min(correlation(ours[:, i], expected[:, i]) for i in range(5)) > 1 - 1e-9


def test_levels_need_no_further_read_and_may_be_empty(grid):
    layers = [grid.field, 0 * grid.field + 5, np.nan * grid.field]
    field = xr.concat(layers, "level").transpose("time", ...)
    store = Counted(field.values)
    data = da.from_array(store, (50, 1, 6, 24), name=False, meta=np.empty((0,) * 4))
    lazy = grid.assign(field=field.copy(data=data))
    assert shift(fit(lazy, n_confounders=1), fit(grid, n_confounders=1)) < 1e-6
    assert store.reads == 2


@pytest.mark.parametrize("case", ["stations", "weights by level"])
def test_other_cells_keep_their_own_variance(levels, case):
    field, weights = scaled(levels, 100).transpose("time", ...), None
    if case == "stations":
        field = field.drop_vars(["lat", "lon"]).rename(level="network", lat="y", lon="x")
    else:
        weights = xr.DataArray([1, 1.000001], {"level": levels.level})
    expected = np.linalg.svd(anomalies(field).reshape(240, -1), full_matrices=False)[0]
    assert correlation(field.pcf.proxies(weights=weights).scores[:, 0], expected[:, 0]) > 0.9999


@pytest.mark.parametrize(
    ("dim", "attrs", "count"),
    [
        ("lev", {}, 3),
        ("deptht", {}, 3),
        ("k", {"units": "hPa"}, 3),
        ("height", {"units": "m"}, 3),
        ("height", {}, 1),
        ("station", {}, 1),
    ],
)
def test_what_is_vertical_without_a_map(dim, attrs, count):
    field = xr.DataArray(np.zeros((5, 3, 4)), {dim: (dim, [1, 2, 3], attrs)}, ("time", dim, "x"))
    assert as_source(field, "time", np.ones(1)).levels == count
