"""The figure of a fit with several fields and confounders, or with none."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from cartopy import crs
from helpers import fit
from matplotlib import pyplot
from matplotlib.collections import QuadMesh

import xpcf
from xpcf.plot.maps import overview


@pytest.fixture(scope="module")
def several(grid):
    """Two fields, one polar with levels and dimensions of its own, and two confounders."""
    cap = grid.field.sel(lat=grid.lat > 0) * xr.DataArray([10, 30], {"level": [850, 500]})
    data = {"field": grid.field, "z": cap}
    return xpcf.fit(data, grid.treatment, grid.outcome, method="pca", n_confounders=2)


@pytest.fixture(scope="module")
def nothing(grid):
    noise = np.random.default_rng(0).standard_normal((2, grid.sizes["time"]))
    return fit(grid.assign(treatment=("time", noise[0]), outcome=("time", noise[1])))


def titled(figure):
    return {ax.get_title("left").replace("\n", " "): ax for ax in figure.axes}


def maps(figure):
    return {title: ax for title, ax in titled(figure).items() if hasattr(ax, "projection")}


def mesh_of(ax):
    return next(each for each in ax.collections if isinstance(each, QuadMesh))


def shown(ax):
    return np.sort(mesh_of(ax).get_array().ravel())


def test_every_field_and_confounder_has_its_own_panel(several):
    figure = several.plot(level=850, vmax={"z": 7}, cmap="BrBG")
    assert len(maps(figure)) == 4
    for title, ax in maps(figure).items():
        own = several.loadings.isel(confounder=int("confounder 1" in title))
        own = own.z.sel(level=850) if "z (level = 850)" in title else own.field
        np.testing.assert_array_equal(shown(ax), np.sort(own.values.ravel()))
        mesh = mesh_of(ax)
        assert (mesh.cmap.name, mesh.norm.vmax == 7) == ("BrBG", own.name == "z")
        assert ("60°N" in [text.get_text() for text in ax.texts]) == (own.name == "z")
    second = next(ax for title, ax in titled(figure).items() if "Confounder 1" in title)
    np.testing.assert_array_equal(second.lines[0].get_ydata(), several.confounders[:, 1])
    figure.canvas.draw()
    boxes = [ax.get_tightbbox().padded(-1) for ax in figure.axes]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_panels_can_be_chosen_and_projected(several):
    ((title, ax),) = maps(
        several.plot(variable="field", confounder=1, projection=crs.Mollweide())
    ).items()
    assert "field on confounder 1" in title
    assert isinstance(ax.projection, crs.Mollweide)


@pytest.mark.parametrize(("count", "drawn"), [(1, 4), (3, 1), (7, 4)])
def test_given_axes_hold_what_they_have_room_for(several, count, drawn):
    figure, ax = pyplot.subplots(1, count)
    assert several.plot(ax=ax) is figure
    assert len(maps(figure)) == drawn


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"variable": "t"}, "no map of 't'"),
        ({"confounder": 2}, "2 confounders"),
        ({"colour": "red"}, "no 'colour'"),
        ({"vmax": {"t": 1}}, "names 't'"),
        ({"member": 1}, "not an ensemble"),
    ],
)
def test_what_is_not_there_is_refused_before_a_figure_opens(several, keywords, message):
    with pytest.raises(xpcf.InputError, match=message):
        several.plot(**keywords)
    assert not pyplot.get_fignums()


def test_a_figure_says_what_it_leaves_out(grid):
    result = fit(grid, n_confounders=5, n_components=5)
    assert result.plot().get_supxlabel() == "Shown: 4 of 5 confounders."


def test_the_best_candidate_stands_in_and_is_marked(nothing):
    assert nothing.confounders.size == 0
    best = nothing.to_datatree()["best_candidate"]
    for figure in (nothing.plot(), nothing.plot_loadings()):
        ((title, ax),) = maps(figure).items()
        assert "best candidate (did not pass)" in title
        np.testing.assert_array_equal(shown(ax), np.sort(best.field.values.ravel()))
    ax = nothing.plot_confounders().axes[0]
    assert "did not pass" in ax.get_title("left")
    scores = nothing.components.scores.sel(component=best.component.item())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), scores)


def test_results_without_a_best_candidate_still_draw(nothing):
    figure = overview(
        nothing.loadings, nothing.confounders, nothing._rows(), [], None, None, None, {}
    )
    assert figure.axes[0].texts[0].get_text() == "No confounder was found"
    old = xpcf.open_result(Path(__file__).parents[1] / "results/format_1/fit.nc")
    assert len(maps(old.plot())) == 1


def test_the_effects_are_those_that_the_summary_offers(result, nothing):
    def rows(each):
        ax = each.plot_effects().axes[0]
        values = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"]
        return dict(zip([label.get_text() for label in ax.get_yticklabels()], values, strict=True))

    assert rows(result)["the field's\npast only"] == result.effect_given_past.estimate
    assert list(rows(nothing)) == ["nothing", "the field"]


def test_the_labels_of_levels_do_not_collide(several):
    figure = several.plot(levels=12, extend="min", vmax={"field": 0.75})
    figure.draw_without_rendering()
    bars = [m.colorbar for ax in figure.axes for m in ax.collections if m.colorbar is not None]
    assert len(bars) == 4
    for bar in bars:
        boxes = [label.get_window_extent() for label in bar.ax.get_xticklabels()]
        assert len(boxes) >= 3
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert bar.extend == "min"
    with pytest.raises(xpcf.InputError, match="Maps take cmap"):
        several.plot(figsize=(3, 3))
