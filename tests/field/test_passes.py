import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import anomalies, correlation, counted, fit, shift
from hypothesis import given
from hypothesis import strategies as st

import xpcf
from xpcf.field import layout
from xpcf.field.hashing import Hashing
from xpcf.field.passes import Reader
from xpcf.inputs.sources import as_source
from xpcf.inputs.space.grids import grid_of, restore


@st.composite
def chunked_fields(draw):
    sizes = dict(
        zip("abc", draw(st.lists(st.integers(1, 6), min_size=1, max_size=3)), strict=False)
    )
    sizes["time"] = draw(st.integers(2, 50))
    dims = draw(st.permutations(list(sizes)))
    values = np.random.default_rng(0).standard_normal([sizes[d] for d in dims])
    chunks = {d: draw(st.integers(max(n // 6, 1), n)) for d, n in sizes.items()}
    rows = draw(st.lists(st.integers(0, sizes["time"] - 1), min_size=1, unique=True))
    return xr.DataArray(values, dims=dims, name="v").chunk(chunks), np.array(rows)


@given(chunked_fields(), st.integers(1, 40), st.sampled_from([1, 7, 10_000]))
def test_passes_equal_dense_products_for_any_chunks(case, buckets, strip_cells):
    field, rows = case
    dense = field.transpose("time", ...).values.reshape(field.sizes["time"], -1)[rows]
    source = as_source(field, "time", np.ones(1))
    reader, hashing = (
        Reader(source, rows, 0 * rows, False),
        Hashing(source.weights, source.order, buckets, 0),
    )
    series = np.random.default_rng(1).standard_normal((len(rows), 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "STRIP_CELLS", strip_cells)
        sketch, scan = reader.sketch(hashing)
        ranges = scan.ranges
        maps = reader.maps(series, ranges.high, None)
        scores = reader.scores(maps, None)
    np.testing.assert_allclose(sketch.values, dense @ hashing.matrix().T, atol=1e-12)
    np.testing.assert_array_equal(ranges.low, dense.min(axis=0))
    np.testing.assert_allclose(maps, series.T @ (dense - dense.max(axis=0)), atol=1e-11)
    np.testing.assert_allclose(scores.values, dense @ maps.T, atol=1e-9)


@given(chunked_fields())
def test_flattening_can_be_undone(case):
    field = case[0].assign_coords(a=-np.arange(case[0].sizes["a"]))
    source = as_source(field, "time", np.ones(1))
    strips = layout.strips(source)
    parts = [np.stack([strip.take(step) for step in np.asarray(source.data)]) for strip in strips]
    restored = restore(layout.assemble(strips, parts), grid_of(field, "time"), "time")
    xr.testing.assert_identical(restored.transpose(*field.dims), field.compute())


@pytest.mark.parametrize("buckets", [None, 64])
def test_a_fit_reads_the_field_twice_block_by_block(grid, buckets):
    lazy, store = counted(grid.assign(field=grid.field.where(grid.lat < 60)))
    fit(lazy, buckets=buckets)
    assert store.reads == 2
    assert max(store.log) == 50 * 6 * 10


def test_chunks_outside_the_shared_period_are_not_read(grid):
    lazy, store = counted(grid, (60, 12, 24))
    lazy.pcf.fit(grid.treatment[:120], "outcome")
    assert store.reads == 1


def test_a_file_opened_without_chunks_is_streamed(grid, result, tmp_path, monkeypatch):
    grid.to_netcdf(tmp_path / "field.nc")
    monkeypatch.setattr("xpcf.inputs.sources.BLOCK_BYTES", 100_000)
    with xr.open_dataset(tmp_path / "field.nc") as ds:
        assert as_source(ds.field, "time", np.ones(1)).data.numblocks[0] > 5
        assert shift(fit(ds), result) < 1e-6
        assert not ds.field.variable._in_memory


def test_the_sketch_finds_the_leading_modes_of_a_real_field(data):
    field = xr.load_dataarray(data / "fields/z500_monthly.nc")[:240]
    exact, hashed = (field.pcf.proxies(buckets=m).scores for m in (11_000, 4096))
    assert min(correlation(exact[:, i], hashed[:, i]) for i in range(10)) > 0.995


def test_hashed_loadings_are_still_exact_regressions(grid):
    result = fit(grid, buckets=50, n_confounders=2)
    expected = np.tensordot(result.confounders.values.T, anomalies(grid.field), 1) / 240
    np.testing.assert_allclose(result.loadings.field, expected, atol=1e-9)


def test_the_graph_grows_linearly_and_merges_in_pairs():
    sizes = []
    for steps in (1000, 4000):
        field = xr.DataArray(
            da.zeros((steps, 200, 200), chunks=(25, 200, 100)), dims=("time", "y", "x")
        )
        source = as_source(field, "time", np.ones(1))
        reader = Reader(source, np.arange(steps), np.zeros(steps, int), False)
        work, _ = reader.maps_graph(np.ones((steps, 2)), np.zeros(40_000), None)
        sizes.append(len(work.graph))
        assert max(len(getattr(task, "dependencies", ())) for task in work.graph.values()) <= 3
    assert sizes[1] / sizes[0] == pytest.approx(4, rel=0.02)


def test_too_large_a_sketch_is_refused_before_anything_is_read():
    def fail(block):
        raise AssertionError("read")

    lazy = da.zeros((200_000, 5000), chunks=(50_000, -1)).map_blocks(fail, meta=np.empty((0, 0)))
    ds = xr.Dataset(
        {"field": (("time", "x"), lazy), "a": ("time", lazy[:, 0]), "b": ("time", lazy[:, 1])}
    )
    with pytest.raises(xpcf.InputError, match=r"limit of 2 GiB.*buckets=1342"):
        ds.pcf.fit("a", "b")


def test_a_long_record_needs_no_square_matrix():
    ds = xpcf.datasets.simulate_paper(100_000, n_proxies=40, roles=(1, 1, 1, 0), persistence=0.7)
    assert fit(ds).effect.estimate == pytest.approx(ds.effect, abs=0.02)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (None, False), (False, False)])
def test_the_progress_bar(grid, capsys, progress, shown, monkeypatch):
    monkeypatch.setattr("xpcf.field.scheduling.PATIENCE", 60)
    fit(grid.chunk(time=60), progress=progress)
    assert ("mapping: 100%" in capsys.readouterr().err) == shown
