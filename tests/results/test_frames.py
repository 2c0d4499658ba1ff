import csv
import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xpcf


@pytest.fixture(scope="module")
def reduced(grid):
    return grid.pcf.proxies()


def test_each_estimate_has_one_row_with_its_own_numbers(result, reduced):
    response = reduced.response("treatment", "outcome", lags=[0, 2])
    curve = result.dose_response(at=[-1, 1])
    frame = xpcf.table({"a": result, "b": response, "c": response.cumulative, ("d", 1): curve})
    assert frame.result.tolist() == ["a", "a", "b", "b", "c", "c", ("d", 1), ("d", 1)]
    assert frame.lag.tolist() == [0, 0, 0, 2, 0, 2, 0, 0]
    assert [*frame.quantity.unique()] == [
        "effect",
        "effect given the field's past",
        "response",
        "cumulative response",
        "mean outcome",
    ]
    tables = (
        result.effect,
        result.effect_given_past,
        response.effect,
        response.cumulative,
        curve.curve,
    )
    for name in ("estimate", "lower", "upper"):
        np.testing.assert_array_equal(frame[name], np.hstack([each[name] for each in tables]))
    slope = result.effects.estimate.sel(adjustment="none")
    plain = slope, slope, response.unadjusted.estimate
    np.testing.assert_array_equal(frame.unadjusted[:4], np.hstack(plain))
    assert frame.samples[2:4].tolist() == response.counts.values.tolist()
    assert frame["at"][6:].tolist() == [-1, 1]
    assert {*frame.treatment} == {"treatment"}
    back = pd.read_csv(io.StringIO(frame.to_csv(index=False)))
    np.testing.assert_allclose(back.estimate, frame.estimate)


def test_treatments_and_stations_become_columns(grid, reduced):
    stations = grid.outcome * xr.DataArray([1, 2], {"station": ["Oslo", "Rome"]})
    pushes = {"x": grid.treatment.assign_attrs(units="K"), "z": grid.confounder}
    response = reduced.response(pushes, stations.rename("rain"), lags=[0, 1])
    frame = xpcf.table([response]).set_index(["treatment", "lag", "station"])
    assert len(frame) == 8
    row = response.effect.sel(treatment="x", lag=1, station="Rome")
    found = frame.loc["x", 1, "Rome"]
    assert (found.estimate, found.units) == (row.estimate.item(), row.units.item())


def test_what_has_no_rows_is_refused(grid, reduced):
    mapped = reduced.response("treatment", grid.field[:, :2, :2])
    for results, message in [
        ([mapped], "is a map"),
        ([reduced], "no estimate"),
        ([], "no results"),
    ]:
        with pytest.raises(xpcf.InputError, match=message):
            xpcf.table(results)
    cell = mapped.effect.isel(lat=1, lon=1)
    assert xpcf.table(cell)[["lat", "estimate"]].values.tolist() == [[cell.lat, cell.estimate]]


def test_no_name_reaches_a_csv_as_a_formula(grid, reduced):
    formulas, plain = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"], ["Niño 3.4", "a-b", "-2.5", "-"]
    names = formulas + plain
    stations = grid.outcome * xr.DataArray(-np.arange(1, 10), {"=place": names})
    response = reduced.response(grid.treatment.rename("=x"), stations.rename("@y"))
    frame = xpcf.table({"+4K": response})
    assert frame["=place"].tolist() == names
    head, *rows = csv.reader(io.StringIO(frame.round(20).to_csv(index=False)))
    cells = dict(zip(head, map(list, zip(*rows, strict=True)), strict=True))
    assert cells["'=place"] == [f"'{name}" for name in formulas] + plain
    assert {*cells["result"], *cells["treatment"], *cells["outcome"]} == {"'+4K", "'=x", "'@y"}
    np.testing.assert_allclose(np.array(cells["estimate"], float), frame.estimate)
    text = pd.concat([frame, frame]).set_index("=place")[["estimate"]].to_csv()
    assert text.startswith("'=place,estimate")
    assert text.count("'=1+1,") == 2
