"""A figure or a table shows every value, or says what it left out."""

import re

import numpy as np
import pytest
import xarray as xr
from helpers import words
from matplotlib import pyplot
from matplotlib.collections import PathCollection

import xpcf
from xpcf.datasets import simulate_grid


@pytest.fixture(scope="module")
def ds():
    return simulate_grid(360, shape=(4, 6), random_state=1).reset_coords(drop=True)


def places(ds, count):
    """Outcomes that answer the treatment ever more strongly, the last with a slope of 2."""
    names = [f"place {i}" for i in range(count)]
    slopes = xr.DataArray(np.linspace(0, 2, count), {"country": names})
    noise = np.random.default_rng(count).normal(size=(ds.sizes["time"], count))
    return (ds.treatment * slopes + noise).rename("rain")


def shown(figure, which):
    found = re.search(rf"Shown: (\d+) of (\d+) {which}", words(figure))
    return found and tuple(map(int, found.groups()))


@pytest.mark.parametrize("lags", [1, 4, 7, 13, 25])
def test_maps_draw_every_lag_or_count_those_left_out(ds, lags):
    figure = ds.pcf.response("treatment", ds.field.roll(time=60), lags=range(lags)).plot()
    drawn = sum(bool(ax.get_title("left")) for ax in figure.axes)
    assert shown(figure, "lags") == (None if drawn == lags else (drawn, lags))


@pytest.mark.parametrize(("count", "lags"), [(3, 1), (40, 1), (41, 1), (292, 1), (30, 7)])
def test_a_forest_plot_has_each_value_beside_its_own_name(ds, count, lags):
    result = ds.pcf.response("treatment", places(ds, count), lags=range(lags))
    figure = result.plot()
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    points = next(c for c in figure.axes[0].collections if isinstance(c, PathCollection))
    values, rows = points.get_offsets().T
    assert list(rows.round()) == list(figure.axes[0].get_yticks())
    np.testing.assert_allclose(values, result.effect.estimate.sel(lag=0, country=names))
    assert f"place {count - 1}" in names
    assert shown(figure, "places") == (None if len(names) == count else (len(names), count))
    panels = len(figure.axes)
    assert shown(figure, "lags") == (None if panels == lags else (panels, lags))


def test_what_is_asked_for_is_all_drawn(ds):
    result = ds.pcf.response("treatment", places(ds, 60), lags=range(7))
    wanted = list(result.effect.country.values[:50])
    figure = result.plot(country=wanted, lag=range(7))
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == wanted
    assert len(figure.axes) == 7
    assert "Shown" not in words(figure)


def test_the_note_is_also_on_axes_of_the_caller(ds):
    figure, ax = pyplot.subplots()
    ds.pcf.response("treatment", places(ds, 50)).plot(ax=ax)
    assert shown(figure, "places") == (40, 50)


def test_the_panels_of_lag_curves_span_every_place(ds):
    result = ds.pcf.response("treatment", places(ds, 4), lags=range(7))
    for ax in result.plot().axes:
        low, high = ax.get_ylim()
        assert low <= result.effect.lower.min() < result.effect.upper.max() <= high


@pytest.mark.parametrize("levels", [2, 7, 8, 9, 25, 101])
def test_the_summary_of_a_curve_has_every_level_or_counts_them(ds, levels):
    at = np.linspace(-1, 1, levels)
    text = repr(ds.pcf.dose_response("treatment", "outcome", at=at))
    table = next(part for part in text.split("\n\n") if "samples nearby" in part)
    rows = len(table.splitlines()) - 1
    assert rows == levels or f"These are {rows} of its {levels} rows" in text
    assert (rows == levels) == (levels <= 25)


def test_a_long_table_of_lags_is_counted(ds):
    text = repr(ds.pcf.response("treatment", "outcome", lags=range(-15, 16)))
    assert "These are 25 of its 31 rows" in text


def test_summaries_of_many_places_count_and_name_them(ds):
    rain = places(ds, 60)
    response, parts = ds.pcf.response("treatment", rain), ds.pcf.explain(rain)
    passing = int(response.effect.significant.sum())
    assert f"{passing} of 60" in repr(response)
    clearest = response.effect.pvalue.sel(lag=0).idxmin().item()
    for result, best in ((response, clearest), (parts, parts.skill.idxmax().item())):
        text = repr(result)
        assert re.search(rf"^ *{best} ", text, re.MULTILINE)
        assert "of the 60 places" in text
        assert not re.search("area|cell", text.split("Field")[0])


def test_no_group_is_left_out_for_a_weak_effect():
    runs = xpcf.datasets.simulate_ensemble(45, 60, shape=(3, 4))
    runs["member"] = [f"r{i}" for i in range(45)]
    figure = runs.pcf.response("treatment", "outcome", by="member").plot()
    assert len(figure.axes[0].get_yticklabels()) == 45


def test_outcomes_in_different_units_keep_them(ds):
    outcomes = {"rain": (50 * ds.outcome).assign_attrs(units="mm")}
    outcomes["heat"] = ds.outcome.assign_attrs(units="K")
    result = ds.pcf.response("treatment", outcomes, lags=range(7))
    figure = result.plot()
    for text in (words(figure), repr(result), xpcf.table(result).to_csv()):
        assert "rain [mm]" in text
        assert "heat [K]" in text
    assert "heat [K]" in words(result.plot(outcome="heat"))
    assert "heat [K]" in repr(ds.pcf.explain(outcomes, variables="field"))
    assert figure.axes[0].get_ylim()[1] > 10 * figure.axes[1].get_ylim()[1]


def test_a_span_that_is_not_each_rows_own_says_so(ds):
    outcomes = {"long": ds.outcome, "short": ds.outcome[100:200]}
    assert xpcf.table(ds.pcf.response("treatment", outcomes)).span.str.startswith("within").all()
    assert xpcf.table(ds.pcf.response("treatment", "outcome")).span[0][0].isdigit()


def test_part_of_a_year_is_not_shown_as_the_year(ds):
    result, last = ds.isel(time=slice(-10)).pcf.explain("outcome"), int(ds.time.dt.year[-1])
    assert "only 2 of its 12 steps" in words(result.plot(year=last))
    assert "only" not in words(result.plot(year=last - 1))
