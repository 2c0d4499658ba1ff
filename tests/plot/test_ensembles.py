"""Figures of ensembles and of groups, from hand-made tables."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import words
from matplotlib import pyplot

import xpcf
from xpcf.plot import estimates
from xpcf.plot.maps import overview
from xpcf.plot.series import comparison, confounders

NAMES = ["the confounder"]
SHAPES = [{"realization": list(range(1, 41))}, {"model": ["a", "$b^$", "c"], "member": [1, 2, 3]}]


def ensemble(members, count=1):
    """Confounders whose first member is empty and whose second is short."""
    coords = members | {"time": xr.date_range("1950", periods=120, freq="MS", calendar="noleap")}
    coords["confounder"] = range(count)
    shape = [len(labels) for labels in coords.values()]
    values = np.random.default_rng(0).standard_normal(shape).reshape(-1, 120, count)
    values[0] = values[1, 100:] = np.nan
    return xr.DataArray(values.reshape(shape), coords)


def effects(estimate, coords=None, half=0.2, **more):
    estimate = xr.DataArray(estimate, coords, attrs={"long_name": "effect", "units": "mm / K"})
    columns = {"estimate": estimate, "lower": estimate - half, "upper": estimate + half}
    return xr.Dataset(columns | more, attrs={"confidence": 0.9})


@pytest.mark.parametrize("members", SHAPES)
def test_one_member_is_drawn_over_the_range_of_all(members):
    series = ensemble(members)
    rows = series.values.reshape(-1, 120)
    ax = confounders(series, NAMES, None, at={}).axes[0]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), rows[1])
    edge = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(edge) == {*np.nanmin(rows, axis=0), *np.nanmax(rows, axis=0)}
    assert f"range of {len(rows) - 1} members" in words(ax.figure)
    ax = confounders(series, NAMES, None, at={"member": 3}).axes[0]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), rows[2])


def test_a_member_is_chosen_by_each_of_its_labels_or_refused():
    series = ensemble(SHAPES[1], 2)
    ax = confounders(
        series, ["confounder 0", "confounder 1"], None, at={"model": "$b^$", "member": 2}
    ).axes[0]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), series[1, 1, :, 1])
    assert "member 2" in words(ax.figure)
    for at, message in [
        ({"member": 9}, "choose from 1, 2, 3"),
        ({"model": "a", "member": 1}, "No sample"),
        ({"run": 1}, "no 'run'"),
    ]:
        with pytest.raises(xpcf.InputError, match=message):
            confounders(series, NAMES, None, at=at)
    with pytest.raises(xpcf.InputError, match="not an ensemble"):
        confounders(series[1, 1], NAMES, None, at={"member": 1})


@pytest.mark.parametrize("members", SHAPES)
def test_the_overview_and_the_comparison_take_members(result, members):
    series = ensemble(members)
    figure = overview(
        result.loadings, series, result._rows(), NAMES, None, None, None, {"member": 3}
    )
    assert f"{list(members)[-1]} 3" in words(figure)
    index = -series.isel(confounder=0, drop=True).assign_attrs(long_name="index")
    table = xr.Dataset(
        {"index": index, "correlation": ("confounder", [-1]), "variance_explained": 1}
    )
    found, known = comparison(series, table, None, {"member": 3}).axes[0].lines[:2]
    np.testing.assert_array_equal(found.get_ydata(), series.values.reshape(-1, 120)[2])
    np.testing.assert_array_equal(found.get_ydata(), known.get_ydata())


def test_the_rug_of_a_curve_leaves_out_unused_samples(result):
    observed = ensemble(SHAPES[1])[..., 0]
    ax = estimates.curve(result.dose_response().curve, observed, None).axes[0]
    rug = [segment[0, 0] for segment in ax.collections[1].get_segments()]
    assert (min(rug), max(rug)) == (observed.min(), observed.max())


@pytest.mark.parametrize("labels", [["DJF", "MAM", "$a^$", "_b"], [1, 2, 3, 12]])
def test_groups_are_points_under_their_labels(labels):
    table = effects([1, np.nan, 3, 4], {"group": labels}, homogeneity=0.0321)
    figure, ax = pyplot.subplots()
    assert estimates.effect_by(table, effects(2.5), ax) is figure
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [range(4), table.estimate])
    assert [t.get_text().replace("\\", "") for t in ax.get_xticklabels()] == [*map(str, labels)]
    assert all(part in words(figure) for part in ("p = 0.032", "pooled, 90% interval", "mm / K"))


def test_members_stand_together_under_their_model():
    values = [[1, 2, np.nan], [np.nan] * 3, [3, 4, 5]]
    ax = estimates.effect_by(effects(values, SHAPES[1], homogeneity=1e-9), effects(3), None).axes[0]
    points = next(line for line in ax.lines if line.get_marker() == "o")
    np.testing.assert_array_equal(points.get_xydata().T, [[0, 1, 3, 4, 5], [1, 2, 3, 4, 5]])
    assert [(t.get_position()[0], t.get_text()) for t in ax.get_xticklabels()] == [
        (0.5, "a"),
        (4, "c"),
    ]
    assert "p < 0.001" in words(ax.figure)


@pytest.mark.parametrize(
    "windows",
    [
        np.arange(1950, 1955),
        pd.date_range("1950", periods=5, freq="YS"),
        xr.date_range("1950", periods=5, freq="YS", calendar="360_day"),
    ],
)
def test_windows_are_a_line_against_the_year(windows):
    table = effects([1, 2, np.nan, 2, 1], {"window": windows}, homogeneity=np.nan)
    ax = estimates.effect_by(table, effects(1.5), None).axes[0]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.arange(1950, 1955), atol=0.1)
    assert "equal effects" not in words(ax.figure)


@pytest.mark.parametrize(
    ("value", "place", "said"),
    [(0, 0, "below all 5"), (2.5, 2, "above 2 of 5"), (9, 5, "above all 5")],
)
def test_an_observed_effect_stands_at_its_rank(value, place, said):
    table = effects([[5, 2, np.nan], [np.nan] * 3, [3, 4, 1]], SHAPES[1])
    ax = estimates.among_members(table, effects(3), effects(value, half=1), None).axes[0]
    members, seen = (next(e for e in ax.lines if e.get_marker() == marker) for marker in "oD")
    assert members.get_ydata().tolist() == [1, 2, 3, 4, 5]
    assert seen.get_xydata().tolist() == [[place, value]]
    assert place not in members.get_xdata()
    assert said in words(ax.figure)


def test_effects_in_other_units_are_not_ranked():
    observed = effects(1.0)
    observed.estimate.attrs["units"] = "m / K"
    with pytest.raises(xpcf.InputError, match="m / K"):
        estimates.among_members(effects([1, 2], {"member": [1, 2]}), effects(1.5), observed, None)
