"""A save replaces an earlier result and nothing else, and a damaged store does not open."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xpcf
from xpcf.results.files import read_tree, write_zarr

WRITERS = ["to_netcdf", "to_zarr"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def old_tree(kind):
    return xr.load_datatree(Path(__file__).parent / f"format_1/{kind}.nc", decode_times=False)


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


@pytest.mark.parametrize(
    ("kind", "chunks"),
    [
        ("fit", ["effects/lower/0", "loadings/field/0.0.0", "components/selected/0"]),
        ("curve", ["curve/upper/0", "samples/time/0"]),
        ("proxies", ["field_0/maps/0.0.0", "spectrum/energy/0"]),
    ],
)
def test_stores_without_a_list_of_files_are_checked_too(tmp_path, kind, chunks):
    as_0_1_0_wrote(old_tree(kind), tmp_path / "r")
    assert xpcf.open_result(tmp_path / "r").kind == kind
    assert_refused_without(tmp_path / "r", chunks)


def test_a_chunk_of_land_is_no_damage(tmp_path):
    tree = old_tree("fit")
    tree["loadings/field"][:, 0] = tree["climatology/field"][:, 0] = np.nan
    tree["patterns/field"][:, 0] = 0
    tree["loadings/field"].encoding = {"chunks": (1, 1, 100)}
    tree.to_zarr(tmp_path / "r", zarr_format=2)
    assert not (tmp_path / "r/loadings/field/0.0.0").exists()
    xr.testing.assert_equal(read_tree(tmp_path / "r")["loadings/field"], tree["loadings/field"])


def test_a_result_that_is_open_in_xarray_can_be_opened_and_replaced(result, tmp_path):
    result.to_netcdf(tmp_path / "r.nc")
    with xr.open_datatree(tmp_path / "r.nc") as tree:
        for _ in range(3):
            assert xpcf.open_result(tmp_path / "r.nc").components.role.equals(tree.components.role)
        result.to_netcdf(tmp_path / "r.nc")
