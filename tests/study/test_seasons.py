from itertools import product

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client
from helpers import counted

import xpcf
from xpcf.field import records
from xpcf.field.cellwise import over_cells
from xpcf.field.passes import Reader
from xpcf.inputs.sources import as_source
from xpcf.inputs.time.axis import read_axis
from xpcf.inputs.time.matching import Pairing
from xpcf.inputs.time.months import Season
from xpcf.inputs.time.order import require_causal_order
from xpcf.study.seasons import Seasons, in_season

DJF = Season.parse("DJF")
EVERY = [Season(first, length) for first in range(1, 13) for length in (1, 2, 3, 5, 12)]


@pytest.mark.parametrize(
    ("season", "field_lag", "expected"),
    [
        ("DJF", 0, "DJF 0 DJF 0 DJF"),
        ("DJF", 1, "SON 1 DJF 0 DJF"),
        ("MAM", 1, "DJF 0 MAM 0 MAM"),
        ("JJA", 3, "SON 1 JJA 0 JJA"),
        ("NDJFM", 1, "JJASO 1 NDJFM 0 NDJFM"),
        ("ANN", 2, "ANN 2 ANN 0 ANN"),
        ("Jan", 1, "Dec 1 Jan 0 Jan"),
        ({"outcome": "JJA"}, 1, "MAM 0 JJA 0 JJA"),
        ({"field": "MAM", "treatment": "OND", "outcome": "JFM"}, 1, "MAM 0 OND 1 JFM"),
        ({"field": "SON", "treatment": "OND"}, 0, "SON 0 OND 0 OND"),
        ({"field": "SON", "treatment": "OND"}, 1, "SON 1 OND 0 OND"),
        ({"field": "JAS", "treatment": "OND"}, 2, "JAS 1 OND 0 OND"),
        ({"field": "DJF", "treatment": "OND", "outcome": "DJF"}, 0, "DJF -1 OND 1 DJF"),
        ({"treatment": "DJF", "outcome": "OND"}, 0, "DJF 0 DJF -1 OND"),
        ({"treatment": "NDJFM", "outcome": "DJF"}, 0, "NDJFM 0 NDJFM 0 DJF"),
        ({"field": "ANN", "treatment": "DJF", "outcome": "ANN"}, 0, "ANN 0 DJF 0 ANN"),
        ({"field": "DJF", "treatment": "ANN", "outcome": "DJF"}, 0, "DJF 0 ANN 0 DJF"),
    ],
)
def test_seasons_are_put_in_causal_order(season, field_lag, expected):
    s = Seasons.of(season, field_lag)
    assert f"{s.field} {s.field_shift} {s.treatment} {s.outcome_shift} {s.outcome}" == expected


def test_every_combination_is_in_order_and_no_further_apart_than_it_must_be():
    def axis(season):
        years = xr.Variable("year", [2000, 2001], {"season": season.name})
        return read_axis(xr.Dataset(coords={"year": years}), "year", "it")

    axes = {season: axis(season) for season in EVERY}
    assert all(season == axes[season].season for season in EVERY)
    for treatment, other, lag in product(EVERY, EVERY, (0, 1)):
        names = {"field": other.name, "treatment": treatment.name, "outcome": other.name}
        s = Seasons.of(names, lag)
        pairs = (Pairing(axes[other], axes[each], []) for each in (treatment, other))
        require_causal_order(*pairs, s.field_shift, s.outcome_shift)
        cause = set(treatment.months)
        field, effect = (np.array(other.months) + 12 * n for n in (-s.field_shift, s.outcome_shift))
        assert cause & set(effect) or effect[-1] - 12 < min(cause)
        if lag:
            assert field[-1] < min(cause) <= field[-1] + 12
        else:
            assert cause & set(field) or field[0] + 12 > max(cause)


@pytest.mark.parametrize(
    ("season", "message"),
    [
        ({"treatment": "DJF", "response": "MAM"}, "unknown key 'response'"),
        ({"field": "DJF"}, "add 'treatment'"),
        ({"treatment": "winter"}, "'winter' is not known"),
        (["DJF", "MAM"], "is not known"),
    ],
)
def test_a_bad_season_is_refused(season, message):
    with pytest.raises(xpcf.InputError, match=message):
        Seasons.of(season, 0)


def winters(field):
    return field.values[11:-1].reshape(19, 12, -1)[:, :3].mean(axis=1, dtype=float)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("chunks", [(1, 12, 24), (50, 12, 24), (240, 3, 8), (37, 6, 10)])
def test_a_seasonal_outcome_takes_two_reads(grid, monkeypatch, chunks, large):
    if large:
        monkeypatch.setattr(records, "SMALL_BYTES", 10_000)
    field = grid.field.copy()
    field[24, 3, 3] = np.nan
    ds, store = counted(grid.assign(field=field.fillna(-9999)), chunks)
    means, rows = in_season(ds.field, DJF, "the outcome"), np.arange(19)
    assert store.reads == 0
    reader = Reader(as_source(means, "year", np.ones(1)), rows, 0 * rows, False)
    np.testing.assert_allclose(over_cells(reader, np.copy)[0], winters(field))
    assert store.reads <= 2


def test_the_graph_does_not_grow_with_the_years():
    time = pd.date_range("1870", periods=1800, freq="MS")
    field = xr.DataArray(da.zeros((1800, 200), chunks=(-1, 10)), {"time": time}, ("time", "cell"))
    assert len(in_season(field, DJF, "the outcome").data.dask) < 20 * field.data.npartitions


@pytest.mark.parametrize("name", ["field", ["field", "outcome"]])
def test_a_file_opened_without_chunks_is_not_loaded(grid, tmp_path, monkeypatch, name):
    monkeypatch.setattr("xpcf.inputs.sources.BLOCK_BYTES", 50_000)
    grid.to_netcdf(tmp_path / "grid.nc")
    with xr.open_dataset(tmp_path / "grid.nc") as ds:
        means = in_season(ds[name], DJF, "the field")
        assert len(means.chunksizes["year"]) > 1
        xr.testing.assert_identical(means.compute(), grid[name].pcf.seasonal_mean("DJF"))
        with Client(processes=False, n_workers=0, dashboard_address=None):
            xr.testing.assert_identical(
                in_season(ds[name], DJF, "the field"), means.load(scheduler="sync")
            )
        assert not ds.field.variable._in_memory


def test_yearly_data_keep_their_values_and_take_the_name(grid):
    named = grid.outcome.pcf.seasonal_mean("DJF")
    assert in_season(named, DJF, "the outcome") is named
    bare = named.assign_coords(year=named.year.values)
    stamped = named.rename(year="time").assign_coords(time=grid.time[11:-1:12].values)
    for data in (bare, bare.to_dataset(), stamped):
        found = in_season(data, DJF, "the outcome")
        xr.testing.assert_equal(found, data)
        axis = read_axis(found, next(iter(found.dims)), "it")
        assert axis.season == DJF
        np.testing.assert_array_equal(axis.count, named.year)
    assert "season" not in bare.year.attrs
    with pytest.raises(xpcf.InputError, match=r"JJA of the outcome, which holds .* DJF"):
        in_season(named, Season.parse("JJA"), "the outcome")
    with pytest.raises(xpcf.InputError, match="no complete DJF in the outcome"):
        in_season(grid.outcome[:10], DJF, "the outcome")
