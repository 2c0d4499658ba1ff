"""Several responses on one axis, and the seasons in a figure's words."""

import numpy as np
import pytest
from helpers import words
from matplotlib import pyplot

import xpcf


def legend(ax):
    return [" ".join(text.get_text().split()) for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module", params=[1, 7], ids=["one lag", "seven"])
def two(grid, request):
    other = (2 * grid.outcome).rename("other").assign_attrs(units="mm")
    lags = range(request.param)
    return [grid.pcf.response("treatment", y, lags=lags) for y in (grid.outcome, other)]


def test_labelled_responses_share_an_axis(two):
    _, ax = pyplot.subplots()
    for result, label in zip(two, ("Spain", r"_$\frac$"), strict=True):
        figure = result.plot(ax=ax, label=label)
    lines = [line for line in ax.lines if not line.get_label().startswith("_")]
    for line, result in zip(lines, two, strict=True):
        np.testing.assert_allclose(line.get_ydata(), result.effect.estimate)
    assert lines[0].get_color() != lines[1].get_color()
    assert legend(ax)[0].startswith("Spain")
    assert "frac" in legend(ax)[1]
    assert "mm" in legend(ax)[1]
    assert "mm" not in ax.get_ylabel()
    assert ax.get_ylim()[1] >= two[1].effect.upper.max()
    assert "esponse of" not in words(figure)


def test_units_that_all_share_stay_on_the_axis(grid):
    _, ax = pyplot.subplots()
    for name in ("Kenya", "India"):
        rain = grid.outcome.rename(name).assign_attrs(units="mm")
        grid.pcf.response("treatment", rain, lags=range(3)).plot(ax=ax, label=name)
    assert legend(ax) == ["Kenya", "India"]
    assert ax.get_ylabel().startswith("response [mm")


def test_responses_without_labels_name_themselves(two):
    figure = two[0].plot()
    two[1].plot(ax=figure.axes[0])
    first, plain, second = legend(figure.axes[0])
    assert "of outcome" in first
    assert "unadjusted" in plain
    assert "of other" in second
    assert not figure.legends


def test_a_line_of_the_caller_stays_in_the_legend(two):
    _, ax = pyplot.subplots()
    ax.axhline(0.5, label="truth")
    two[0].plot(ax=ax, label="found")
    assert legend(ax) == ["found", "truth"]


def test_a_map_has_no_curve_to_label(grid):
    with pytest.raises(xpcf.InputError, match="label= names a curve"):
        grid.pcf.response("treatment", grid.field.roll(time=60)).plot(label="rain")


@pytest.mark.parametrize("outcome", ["outcome", "field"])
def test_a_seasonal_response_names_its_seasons(outcome):
    ds = xpcf.datasets.simulate_grid(720, shape=(4, 6))
    season = {"treatment": "OND", "outcome": "JFM"}
    said = words(ds.pcf.response("treatment", ds[outcome].roll(time=60), season=season).plot())
    assert f"of JFM {outcome} to OND treatment" in said
    assert "lag 0" not in said


def test_other_seasonal_figures_name_their_season():
    ds = xpcf.datasets.simulate_grid(720, shape=(4, 6))
    fit = ds.pcf.fit("treatment", "outcome", season="DJF")
    for result in (fit, fit.dose_response(), ds.pcf.explain("outcome", season="DJF")):
        assert "DJF" in words(result.plot())


def test_no_response_is_drawn_under_the_words_of_another():
    ds = xpcf.datasets.simulate_grid(720, shape=(4, 6))
    series = {name: ds.outcome * size for size, name in enumerate("abc", 1)}
    first, other, again = (
        ds.pcf.response("treatment", {n: series[n] for n in names}, lags=range(7))
        for names in ("ab", "ca", "ab")
    )
    yearly = ds.pcf.response("treatment", "outcome", season="DJF", lags=range(2))
    curves, forest, one = first.plot(label="first"), first.plot(lag=0), first.plot(outcome="a")
    before = [words(each) for each in (curves, forest, one)]
    for call in (
        lambda: other.plot(ax=curves.axes, label="other"),
        lambda: other.plot(ax=curves.axes[0]),
        lambda: other.plot(ax=forest.axes[0], lag=0),
        lambda: yearly.plot(ax=one.axes[0]),
        lambda: yearly.plot(ax=one.axes[0], lag=0),
    ):
        with pytest.raises(xpcf.InputError, match="ax shows"):
            call()
    assert [words(each) for each in (curves, forest, one)] == before
    again.plot(ax=curves.axes, label="again")
    assert [legend(ax) for ax in curves.axes] == [["first", "again"]] * 2


def test_two_quantities_on_one_axis_go_by_their_labels(two):
    (ax,) = two[0].plot(label="adjusted").axes
    figure = two[0].plot(ax=ax, unadjusted=True, label="plain")
    assert legend(ax) == ["adjusted", "plain"]
    assert "nadjusted" not in words(figure)


def test_many_responses_all_look_different(two):
    _, ax = pyplot.subplots()
    for i in range(12):
        two[0].plot(ax=ax, label=str(i))
    assert len({(a.get_color(), a.get_marker()) for a in ax.get_legend().get_lines()}) == 12


def test_every_figure_of_a_fit_names_its_season_and_lag():
    ds = xpcf.datasets.simulate_grid(720, shape=(4, 6))
    season = {"field": "MAM", "treatment": "OND", "outcome": "JFM"}
    fit = ds.pcf.fit("treatment", "outcome", season=season, lag=2)
    for name in ("effects", "effect_by_rank", "sensitivity", "placebo", "graph"):
        assert "(OND on JFM, lag 2)" in words(getattr(fit, f"plot_{name}")())
    assert "(OND on JFM, lag 2)" in words(fit.plot_effect_by(window=31))
    assert all(
        "the MAM " in words(f).replace("The", "the") for f in (fit.plot(), fit.plot_loadings())
    )
    assert (
        "season (SON "
        in ds.pcf.fit("treatment", "outcome", season="DJF", field_lag=1).methods_text()
    )
