"""A save replaces an earlier result and nothing else, and a damaged store does not open."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import xpcf
from xpcf.results.files import read_tree, write_safely, write_zarr

WRITERS = ["to_netcdf", "to_zarr"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def old_tree(kind):
    return read_tree(Path(__file__).parent / f"format_1/{kind}.nc")


def as_0_1_0_wrote(tree, store):
    for node in tree.subtree:
        for variable in node.variables.values():
            variable.encoding = {}
    tree.to_zarr(store, zarr_format=2)


@pytest.mark.parametrize("writer", WRITERS)
def test_nothing_of_the_users_is_replaced(result, grid, tmp_path, writer):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/thesis.tex").write_text("years of work")
    (tmp_path / "notes.txt").write_text("xpcf_format")
    small = grid[["treatment"]].reset_coords(drop=True)
    small.to_netcdf(tmp_path / "field.nc")
    small.assign_attrs(history="see xpcf_format").to_zarr(tmp_path / "field.zarr", zarr_format=2)
    marked = small.assign_attrs(result.to_datatree().attrs)
    marked.to_netcdf(tmp_path / "derived.nc")
    marked.to_zarr(tmp_path / "derived.zarr", zarr_format=2)
    for name in ("results", "field.nc"):
        (tmp_path / f"link_{name}").symlink_to(tmp_path / name)
    before = contents(tmp_path)
    for path in [tmp_path, *tmp_path.iterdir()]:
        for spelling in (path, f"~/{path.relative_to(tmp_path)}"):
            with pytest.raises(xpcf.InputError, match="not replaced"):
                getattr(result, writer)(spelling)
    assert contents(tmp_path) == before


def test_a_link_to_a_result_stays_a_link(result, tmp_path):
    (tmp_path / "r.nc").touch()
    (tmp_path / "latest.nc").symlink_to("r.nc")
    for _ in range(2):
        result.to_netcdf("~/latest.nc")
    assert (tmp_path / "latest.nc").is_symlink()
    assert repr(xpcf.open_result("~/r.nc")) == repr(result)


def test_a_group_appended_to_a_result_protects_it(result, tmp_path):
    result.to_netcdf(tmp_path / "r.nc")
    xr.Dataset({"mine": 1}).to_netcdf(tmp_path / "r.nc", mode="a", group="notes")
    with pytest.raises(xpcf.InputError, match="not replaced"):
        result.to_netcdf(tmp_path / "r.nc")


def test_one_form_does_not_replace_the_other(result, tmp_path):
    for writer in WRITERS:
        getattr(result, writer)(tmp_path / writer)
    before = contents(tmp_path)
    for writer, other in zip(WRITERS, WRITERS[::-1], strict=True):
        with pytest.raises(xpcf.InputError, match="not replaced"):
            getattr(result, writer)(tmp_path / other)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("write", [write_zarr, as_0_1_0_wrote])
def test_files_put_into_a_store_protect_it(result, tmp_path, write):
    store = tmp_path / "r.zarr"
    write(old_tree("curve"), store)
    for name in ("notes.txt", "curve/notes.txt", "curve/estimate/plot.png", "figures/1"):
        (store / name).parent.mkdir(exist_ok=True)
        (store / name).write_text("mine")
        with pytest.raises(xpcf.InputError, match=name):
            result.to_zarr(store)
        (store / name).unlink()
    (store / ".DS_Store").touch()
    result.to_zarr(store)
    assert xpcf.open_result(store).kind == "fit"


def assert_refused_without(store, names):
    for name in names:
        content = (store / name).read_bytes()
        (store / name).unlink()
        with pytest.raises(xpcf.InputError, match=f"missing from {Path(name).parent}"):
            xpcf.open_result(store)
        (store / name).write_bytes(content)


def test_a_store_that_lost_any_chunk_is_refused(tmp_path):
    write_zarr(old_tree("curve"), tmp_path / "r")
    chunks = [path.relative_to(tmp_path / "r") for path in tmp_path.glob("r/*/*/[0-9]*")]
    assert len(chunks) > 10
    assert_refused_without(tmp_path / "r", chunks)
    shutil.rmtree(tmp_path / "r/samples")
    with pytest.raises(xpcf.InputError, match="damaged"):
        xpcf.open_result(tmp_path / "r")


def omitted(store):
    arrays = zarr.open_group(store, mode="r").members(max_depth=None)
    return [k for k, a in arrays if isinstance(a, zarr.Array) and a.nchunks_initialized < a.nchunks]


def test_every_chunk_is_written(tmp_path):
    tree = old_tree("fit")
    tree["components/selected"][:] = 0
    write_zarr(tree, tmp_path / "r")
    assert not omitted(tmp_path / "r")


@pytest.mark.parametrize("listed", [False, True])
def test_earlier_stores_without_their_blank_chunks_open_whole(tmp_path, listed):
    tree = old_tree("fit")
    tree["components/selected"][:] = 0
    tree["loadings/field"][:] = np.nan
    as_0_1_0_wrote(tree, tmp_path / "r")
    if listed:
        names = [p.relative_to(tmp_path / "r") for p in tmp_path.glob("r/**/*") if p.is_file()]
        (tmp_path / "r/.xpcf_files").write_text("\n".join(name.as_posix() for name in names))
    assert {"components/selected", "loadings/field"} <= set(omitted(tmp_path / "r"))
    xr.testing.assert_equal(read_tree(tmp_path / "r"), tree)


@pytest.mark.parametrize(
    ("writer", "part"), [("to_netcdf", ""), ("to_zarr", ""), ("to_zarr", "effects/estimate/0")]
)
def test_a_read_only_result_is_kept(result, tmp_path, writer, part):
    getattr(result, writer)(tmp_path / "r")
    before, locked = contents(tmp_path), tmp_path / "r" / part
    locked.chmod(locked.stat().st_mode & ~0o222)
    with pytest.raises(xpcf.InputError, match="read-only"):
        getattr(result.flip(0), writer)(tmp_path / "r")
    assert contents(tmp_path) == before


@pytest.mark.skipif(os.name != "posix", reason="needs modes and owners")
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("mask", [0o077, 0o002])
def test_a_replaced_result_keeps_its_permissions(result, tmp_path, writer, mask):
    def permissions():
        parts = [tmp_path / "r", *tmp_path.glob("r/**/*")]
        return {(p.stat().st_mode, p.stat().st_uid, p.stat().st_gid) for p in parts}

    getattr(result.dose_response(at=[0, 1]), writer)(tmp_path / "r")
    for part in [tmp_path / "r", *tmp_path.glob("r/**/*")]:
        part.chmod((0o777 if part.is_dir() else 0o666) & ~mask)
        if os.geteuid() == 0:
            os.chown(part, 1234, 5678)
    before = permissions()
    getattr(result, writer)(tmp_path / "r")
    assert xpcf.open_result(tmp_path / "r").kind == "fit"
    assert permissions() == before


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_nobody_else_can_reach_a_draft(tmp_path):
    def write(draft):
        draft.write_text(oct(stat.S_IMODE(draft.parent.stat().st_mode)))

    write_safely(tmp_path / "r", write, lambda _: None)
    assert (tmp_path / "r").read_text() == "0o700"


@pytest.mark.parametrize(
    "url", ["memory://r", "memory://a/r.zarr", Path("made-up://a/r"), "simplecache::memory://r", {}]
)
def test_a_url_is_refused_as_such(result, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    for call in (result.to_netcdf, result.to_zarr, xpcf.open_result):
        with pytest.raises(xpcf.InputError, match="not a local path"):
            call(url)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("writer", WRITERS)
def test_a_grid_mapping_keeps_its_arrays(grid, tmp_path, writer):
    attrs = {
        "grid_mapping_name": "lambert_conformal_conic",
        "standard_parallel": np.array([30.0, 60.0], np.float32),
        "towgs84": [0, 0, 1.5],
    }
    field = grid.field.assign_attrs(grid_mapping="crs")
    ds = grid.assign(field=field, crs=xr.DataArray(0, attrs=attrs | {"junk": [None, {}]}))

    def reopened(result):
        getattr(result, writer)(tmp_path / "r")
        return xpcf.open_result(tmp_path / "r")

    fitted = reopened(ds.pcf.proxies()).fit("treatment", "outcome")
    response = ds.pcf.response("treatment", ds.set_coords("crs").field.rename("map"))
    maps = [fitted.loadings.field, reopened(fitted).loadings.field]
    for each in [*maps, response.effect.estimate, reopened(response).effect.estimate]:
        np.testing.assert_equal(each[each.grid_mapping].attrs, attrs)
    assert reopened(fitted).plot_loadings().axes


def test_a_result_that_is_open_in_xarray_can_be_opened_and_replaced(result, tmp_path):
    result.to_netcdf(tmp_path / "r.nc")
    with xr.open_datatree(tmp_path / "r.nc") as tree:
        for _ in range(3):
            assert xpcf.open_result(tmp_path / "r.nc").components.role.equals(tree.components.role)
        result.to_netcdf(tmp_path / "r.nc")
