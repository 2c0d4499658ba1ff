import numpy as np
import pytest
import xarray as xr
from helpers import fit, words
from matplotlib import pyplot
from matplotlib.collections import PathCollection, QuadMesh

import xpcf
from xpcf.inputs.fields import as_dataset
from xpcf.plot.maps import loadings

PANELS = ["loadings", "confounders", "effects", "effect_by_rank", "graph", "sensitivity", "placebo"]


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    monkeypatch.setattr(
        "cartopy.io.Downloader.acquire_resource", lambda *_: pytest.fail("download")
    )


def test_the_overview_shows_units_and_a_scale_centred_on_zero(result):
    figure = result.plot()
    assert "K per standard deviation" in words(figure)
    (mesh,) = figure.axes[-1].findobj(
        lambda a: isinstance(a, QuadMesh) and a.axes is figure.axes[-1]
    )
    assert (
        -mesh.norm.vmin == mesh.norm.vmax == pytest.approx(float(abs(result.loadings.field).max()))
    )


@pytest.mark.parametrize("count", [1, 3])
def test_the_overview_takes_one_subplot_or_three(result, count):
    figure, ax = pyplot.subplots(1, count)
    assert result.plot(ax=ax) is figure
    assert len(figure.axes) == 3


@pytest.mark.parametrize("west", [0, -180])
def test_a_global_map_has_no_seam(result, west):
    ones = xr.ones_like(result.loadings).assign_coords(lon=result.loadings.lon + west)
    figure = loadings(ones, ["the confounder"], None, 0, None, {})
    figure.canvas.draw()
    pixels, box = np.asarray(figure.canvas.buffer_rgba()), figure.axes[0].bbox
    row = pixels[len(pixels) - int(box.y0 + 0.53 * box.height), int(box.x0) + 4 : int(box.x1) - 4]
    assert row[:, 1].max() < 110


@pytest.mark.parametrize("panel", PANELS)
@pytest.mark.parametrize("count", [0, 2])
def test_each_panel_draws_on_given_axes_and_names_stay_text(grid, panel, count):
    odd = r"$\notmath$"
    ds = grid.rename(field=odd).assign(treatment=grid.treatment.assign_attrs(units=odd))
    result = ds.pcf.fit(ds.treatment.rename(odd), "outcome", method="pca", n_confounders=count)
    figure, ax = pyplot.subplots()
    assert getattr(result, f"plot_{panel}")(ax=ax) is figure
    assert words(figure).strip()
    assert len(pyplot.get_fignums()) == 1


def test_the_graph_and_the_comparison_carry_their_numbers(grid, result):
    spread = result.report["spread"]
    slope = float(result.effect.estimate) * spread["treatment"] / spread["outcome"]
    assert f"{slope:.2f} (" in words(result.plot_graph())
    r = float(result.compare(grid.confounder).correlation[0])
    assert f"r = {r:.2f}" in words(result.plot_compare(grid.confounder.rename("$a^$")))


def test_a_curve_marks_extrapolation(result):
    text = words(result.dose_response(at=np.linspace(-15, 15)).plot())
    assert all(part in text for part in ("extrapolation", "unadjusted", "95% confidence band"))


def test_levels_are_named_and_can_be_chosen(grid):
    result = fit(
        grid.assign(field=grid.field * xr.DataArray([1, 3], {"level": [850, 500]})), n_confounders=1
    )
    assert "level = 500" in words(result.plot_loadings())
    assert "level = 850" in words(result.plot_loadings(level=850))
    with pytest.raises(xpcf.InputError, match="no map"):
        result.plot_loadings("z")


@pytest.mark.parametrize(
    ("file", "name", "artist", "projection"),
    [
        ("tas_rotated_grid_EUR11.nc", "tas", QuadMesh, "RotatedPole"),
        ("camse_unstructured_grid.nc", "T850", PathCollection, "Robinson"),
        ("sic_CanESM5_2020.nc", "siconc", PathCollection, "Robinson"),
        ("pre.8912.mon.nc", "pre", QuadMesh, "PlateCarree"),
        ("../fields/slp_monthly_nh.nc", "slp", QuadMesh, "NorthPolarStereo"),
    ],
)
def test_maps_suit_the_grid(data, file, name, artist, projection):
    field = as_dataset(xr.load_dataset(data / "zoo" / file))[name].isel(
        time=0, missing_dims="ignore"
    )
    maps = field.expand_dims("confounder").to_dataset()
    ax = loadings(maps, ["the confounder"], None, 0, None, {}).axes[0]
    assert type(ax.projection).__name__ == projection
    assert any(isinstance(each, artist) for each in ax.collections)


def test_a_rotated_pole_may_be_given_as_arrays(grid):
    pole = {"grid_north_pole_latitude": [39.25], "grid_north_pole_longitude": np.array([-162.0])}
    axes = {"rlat": np.arange(12.0), "rlon": np.arange(24.0)}
    field = xr.DataArray(grid.field.values, {"time": grid.time, **axes})
    field = field.assign_coords(rotated_pole=((), 0, pole))
    ax = field.pcf.fit(grid.treatment, grid.outcome).plot_loadings().axes[0]
    assert ax.projection.proj4_params["o_lat_p"] == 39.25
