import numpy as np
import pytest
import xarray as xr
from helpers import counted

import xpcf


@pytest.fixture(scope="module")
def field(grid):
    return grid.field[:24].reset_coords(drop=True).astype(float)


@pytest.fixture(scope="module")
def masks(field):
    values = np.random.default_rng(0).uniform(-2, 1, (3, *field.shape[1:])).clip(0)
    coords = {"region": [4, 7, 9], "lat": field.lat, "lon": field.lon}
    return xr.DataArray(values, coords).assign_coords(names=("region", ["a", "b", "c"]))


def by_hand(field, mask):
    weights = mask.values * np.cos(np.radians(field.lat.values))[:, None]
    return np.nansum(field.values * weights, (1, 2)) / (field.notnull().values * weights).sum(
        (1, 2)
    )


def test_shares_times_areas_skip_missing_cells(field, masks):
    field = field.where(np.random.default_rng(1).random(field.shape) > 0.1)
    for mask in (masks[0], masks[0] > 0, xr.ones_like(masks[0]).where(masks[0] > 0)):
        found = field.pcf.area_mean(mask=mask)
        np.testing.assert_allclose(found, by_hand(field, mask.fillna(0)))
        assert found.names == "a"


def test_a_mask_is_matched_by_position(field, masks):
    moved = masks.assign_coords(lon=(masks.lon + 180) % 360 - 180).sortby("lon")[:, ::-1]
    moved = moved.transpose().rename(lat="latitude", lon="longitude")
    found = field.pcf.area_mean(mask=moved).transpose("region", "time")
    np.testing.assert_allclose(found, [by_hand(field, mask) for mask in masks])
    assert list(found.names.values) == ["a", "b", "c"]


def test_a_box_cuts_the_mask_and_an_empty_region_is_nan(field, masks):
    masks = masks.where((masks.region != 7) | (masks.lat < 0), 0)
    found = xpcf.area_mean(field.to_dataset(), lat=(0, 90), mask=masks).field
    np.testing.assert_allclose(found.sel(region=4), by_hand(field, masks[0] * (masks.lat > 0)))
    assert found.sel(region=7).isnull().all()
    assert field.pcf.area_mean(mask=masks[:1]).sizes == {"time": 24, "region": 1}


def test_lazy_with_members(field, masks):
    ds, store = counted(field.to_dataset())
    members = ds.field * xr.DataArray([1, 2], {"member": ["r1", "r2"]})
    found = members.pcf.area_mean(mask=masks)
    assert store.reads == 0
    np.testing.assert_allclose(found.sel(member="r2", region=9), 2 * by_hand(field, masks[2]))


def test_a_curvilinear_grid(field, masks):
    lat, lon = (each.variable for each in xr.broadcast(field.lat, field.lon))

    def curved(array):
        array = array.drop_vars(["lat", "lon"]).assign_coords(nav_lat=lat, nav_lon=lon)
        return array.rename(lat="y", lon="x")

    found = curved(field).pcf.area_mean(mask=curved(masks)).sel(region=4)
    np.testing.assert_allclose(found, by_hand(field, masks[0]), atol=0.01 * float(field.std()))
    with pytest.raises(xpcf.InputError, match="other latitudes"):
        curved(field).pcf.area_mean(mask=curved(masks)[:, ::-1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: m.assign_coords(lon=m.lon + 1), "no value at lon"),
        (lambda m: m[:, 2:], "no value at lat"),
        (lambda m: m.drop_vars("lon").rename(lon="x"), "field's own"),
        (lambda m: m.argmax("region"), "mask_3D"),
        (lambda m: (m[0] > 0.5).where(m[0] > 0), "mask == 1"),
        (lambda m: m * 100, "percentages"),
        (lambda m: m * 0, "no cell"),
        (lambda m: m.rename(region="time"), "changes along"),
        (lambda m: m.values, "one DataArray"),
    ],
)
def test_what_is_refused(field, masks, spoil, message):
    with pytest.raises(xpcf.InputError, match=message):
        field.pcf.area_mean(mask=spoil(masks))


def test_regionmask(field):
    regionmask = pytest.importorskip("regionmask")
    boxes = [((-50, 50), (0, 60)), ((100, 170), (-30, 30))]
    regions = regionmask.Regions([[(w, s), (e, s), (e, n), (w, n)] for (w, e), (s, n) in boxes])
    found = field.pcf.area_mean(mask=regions.mask_3D(field))
    for i, (lon, lat) in enumerate(boxes):
        np.testing.assert_allclose(found.sel(region=i), field.pcf.area_mean(lat=lat, lon=lon))
    numbers = regions.mask(field)
    np.testing.assert_allclose(field.pcf.area_mean(mask=numbers == 1), found.sel(region=1))
    with pytest.raises(xpcf.InputError, match="numbers of regions"):
        field.pcf.area_mean(mask=numbers)


def test_exclude_takes_every_region_and_never_skips_the_first(grid):
    regionmask = pytest.importorskip("regionmask")
    corners = [[(-80, 10), (-20, 10), (-10, 60), (-60, 60)], [(40, -30), (110, -30), (80, 25)]]
    regions = regionmask.Regions(corners)
    numbers = regions.mask(grid.field)
    with pytest.raises(xpcf.InputError, match=r"mask\.notnull\(\)"):
        grid.pcf.proxies(exclude=numbers)
    for mask in (numbers.notnull(), regions.mask_3D(grid.field)):
        cells = grid.pcf.proxies(exclude=mask).report["fields"]["field"]
        assert cells["excluded"] == numbers.count()
