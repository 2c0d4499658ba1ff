import io

import matplotlib
import numpy as np
import pytest
import xarray as xr
from cartopy import crs
from helpers import words
from matplotlib import pyplot
from matplotlib.collections import LineCollection, PathCollection, QuadMesh
from matplotlib.text import Text

import xpcf
from xpcf.plot.maps import loadings
from xpcf.plot.responses import response

LAT, LON = np.arange(-27.5, 30, 5), np.arange(152.5, 250, 5)
NAMES = ["Sweden", r"$\notmath$", "Spain"]


def table(lags=(0,), where=None, **coords):
    """Random estimates, significant above 0.5 or ``where`` a function of the table says."""
    coords = {"lag": list(lags)} | coords
    dims = sorted(coords, key=lambda dim: dim != "treatment")
    values = np.random.default_rng(0).normal(size=[len(coords[dim]) for dim in dims])
    estimate = xr.DataArray(values, coords, dims)
    ds = xr.Dataset({"estimate": estimate, "lower": estimate - 1, "upper": estimate + 2})
    ds["significant"] = (where(ds) if where else estimate > 0.5).broadcast_like(estimate)
    ds.estimate.attrs = {"long_name": "response of rain", "units": "mm per K"}
    ds.lag.attrs["units"] = "months"
    names = {"treatment": "enso", "outcome": "rain", "quantity": "response"}
    return ds.assign_attrs(names, confidence=0.9, fdr=0.1)


def draw(ds, ax=None, style=None, **at):
    plain = ds.assign({key: ds[key] + 3 for key in ("estimate", "lower", "upper")})
    tables = {"adjusted": ds, "unadjusted": plain.assign(significant=~ds.significant)}
    return response(tables, ax, at | (style or {}))


def panels(figure):
    return [ax for ax in figure.axes if ax.get_title("left")]


def titles(figure):
    return [ax.get_title("left").replace("\n", " ") for ax in panels(figure)]


def labelled(ax, label):
    return [each for each in (*ax.lines, *ax.collections) if each.get_label() == label]


def image(ax):
    return next(each for each in ax.collections if isinstance(each, QuadMesh | PathCollection))


def dots(ax, system=None):
    x, y = np.concatenate([line.get_xydata() for line in labelled(ax, "_stippling")]).T
    if not hasattr(ax, "projection"):
        return x, y
    lon, lat, _ = (system or crs.PlateCarree()).transform_points(ax.projection, x, y).T
    return lon % 360, lat


def box(ds):
    return (ds.lat > 0) & (ds.lat < 20) & (ds.lon > 170) & (ds.lon < 210)


def assert_fills_the_box(ax, slack, system=None):
    lon, lat = dots(ax, system)
    spans = [lon.min(), lon.max(), lat.min(), lat.max()]
    np.testing.assert_allclose(spans, [170, 210, 0, 20], atol=slack)
    assert len(lon) > 20


def test_a_lag_curve_shows_both_estimates_and_the_band():
    ds = table([0, 1, 3, 6])
    figure = draw(ds)
    (ax,) = figure.axes
    for kind, shift in (("adjusted", 0), ("unadjusted", 3)):
        drawn = labelled(ax, kind)[0].get_xydata().T
        np.testing.assert_allclose(drawn, [ds.lag, ds.estimate + shift])
    band = ax.collections[0].get_paths()[0].vertices
    assert set(band[:, 1]) == {*ds.lower.values, *ds.upper.values}
    assert {0, 1, 3, 6} <= set(ax.get_xticks())
    assert not (ax.get_xticks() % 1).any()
    assert all(part in words(figure) for part in ("[mm per K]", "lag [months]", "90% interval"))


def test_one_lag_is_a_pair_of_intervals_and_unadjusted_may_be_missing():
    ds = table([0, 1])
    (ax,) = draw(ds, lag=1).axes
    spans = [each.get_segments()[0][:, 1] for each in ax.collections]
    np.testing.assert_allclose(spans, float(ds.estimate[1]) + np.array([[-1, 2], [2, 5]]))
    assert ax.get_title("left").endswith("lag 1 month")
    assert "unadjusted" not in words(response({"adjusted": ds}, None, {}))


def test_maps_share_one_symmetric_scale_and_thin_their_lags():
    ds = table(range(13), lat=LAT, lon=LON)
    figure = draw(ds)
    shown = ds.estimate[::2]
    assert titles(figure) == [f"({'abcdefg'[i]}) lag {2 * i} months" for i in range(7)]
    (norm,) = {image(ax).norm for ax in panels(figure)}
    assert -norm.vmin == norm.vmax == abs(shown).max()
    for ax, values in zip(panels(figure), shown, strict=True):
        np.testing.assert_array_equal(image(ax).get_array(), values)
    assert sum(image(ax).colorbar is not None for ax in panels(figure)) == 1
    assert "false discovery rate of 10%" in figure.get_supxlabel()


def test_each_treatment_has_its_own_scale_and_units():
    ds = table([0, 1], treatment=["enso", "iod"], lat=LAT, lon=LON)
    ds = ds.assign_coords(units=("treatment", ["mm per K", "mm per hPa"]))
    axes = panels(draw(ds))
    for row, name in ((axes[:2], "enso"), (axes[2:], "iod")):
        part, last = ds.sel(treatment=name), image(row[1])
        assert image(row[0]).norm.vmax == last.norm.vmax == abs(part.estimate).max()
        assert part.units.item() in last.colorbar.ax.get_ylabel().replace("\n", " ")
    text = words(draw(ds, treatment="iod", lat=0, lon=200))
    assert "to iod" in text
    assert "[mm per hPa]" in text


@pytest.mark.parametrize("step", [10, 0.25])
def test_stippling_covers_the_significant_cells_at_any_resolution(step):
    lat, lon = np.arange(30 - step / 2, -30, -step), np.arange(150 + step / 2, 250, step)
    ds = table(where=box, lon=lon, lat=lat)
    figure = draw(ds.assign_coords(lon=(ds.lon + 180) % 360 - 180).sortby("lon"))
    assert_fills_the_box(figure.axes[0], 1.3)
    assert 300 < len(dots(figure.axes[0])[0]) < 1500
    figure.savefig(file := io.BytesIO(), format="pdf", dpi=50)
    assert file.tell() < 300_000


@pytest.mark.parametrize("kind", ["curvilinear", "mesh", "rotated", "global", "orthographic"])
def test_stippling_lies_in_the_same_place_on_other_grids(kind):
    whole = kind in ("global", "orthographic")
    lat, lon = (np.arange(-85, 90, 10), np.arange(5, 360, 10)) if whole else (None, None)
    if not whole:
        lat, lon = np.arange(-29.5, 30), np.arange(150.5, 250)
    ds, system = table(where=box, lat=lat, lon=lon), None
    if kind == "curvilinear":
        y, x = (c.variable for c in xr.broadcast(ds.lat, ds.lon))
        ds = ds.assign_coords(nav_lat=y, nav_lon=x).drop_vars(["lat", "lon"])
        ds = ds.rename_dims(lat="j", lon="i")
    elif kind == "mesh":
        ds = ds.stack(cell=["lat", "lon"]).reset_index("cell")
    elif kind == "rotated":
        pole = {"grid_north_pole_latitude": 40, "grid_north_pole_longitude": -160}
        ds = ds.rename(lat="rlat", lon="rlon").assign_coords(pole=((), 0, pole))
        system = crs.RotatedPole(-160, 40)
    style = {"projection": crs.Orthographic(180, 20)} if kind == "orthographic" else {}
    assert_fills_the_box(draw(ds, style=style).axes[0], 4 if whole else 1.5, system)


def test_missing_cells_have_no_dots_and_dark_cells_have_white_ones():
    ds = table(where=lambda ds: ds.lat > -90, lat=LAT, lon=LON)
    ds["estimate"] = (ds.estimate * 0 + xr.where(ds.lat > 0, 1, 0.1)).where(ds.lon < 200)
    (ax,) = panels(draw(ds))
    assert 198 < dots(ax)[0].max() <= 200
    black, white = labelled(ax, "_stippling")
    assert black.get_ydata().max() <= 0 <= white.get_ydata().min()
    assert (
        "No cell is significant" in draw(ds.assign(estimate=ds.estimate * np.nan)).get_supxlabel()
    )


def test_stations_are_a_map_unless_they_have_names():
    ds = table(station=np.arange(60))
    ds = ds.assign_coords(lat=ds.station / 2, lon=100.0 + ds.station)
    lon, _ = dots(draw(ds).axes[0])
    np.testing.assert_allclose(np.sort(lon), ds.lon[ds.significant[0]])
    named = ds.isel(station=[0, 20, 40]).assign_coords(station_name=("station", NAMES))
    assert draw(named).axes[0].get_yticklabels()[2].get_text() == "Spain"
    for at in ({"lat": 21, "lon": 141}, {"station_name": "Spain"}):
        (ax,) = draw(named, **at).axes
        assert labelled(ax, "adjusted")[0].get_ydata() == ds.estimate.values[0, 40]
        assert "Spain" in ax.get_title("left")


def test_a_forest_plot_fills_the_significant_points():
    ds = table(where=lambda ds: ds.country == "Spain", country=NAMES)
    figure = draw(ds)
    (ax,) = figure.axes
    assert r"\$\notmath\$" in words(figure)
    assert ax.yaxis_inverted()
    for kind, shift, filled in (("adjusted", 0, [0, 0, 1]), ("unadjusted", 3, [1, 1, 0])):
        (points,) = labelled(ax, kind)
        np.testing.assert_allclose(points.get_offsets()[:, 0], ds.estimate[0] + shift)
        assert list(points.get_offsets()[:, 1].round()) == [0, 1, 2]
        assert list((points.get_facecolors() < 1).any(axis=1)) == filled
    bars = next(each for each in ax.collections if isinstance(each, LineCollection))
    np.testing.assert_allclose(np.array(bars.get_segments())[..., 0].T, [ds.lower[0], ds.upper[0]])


def test_named_places_with_many_lags_are_curves_if_few_and_forests_if_many():
    ds = table(range(13), country=NAMES)
    last = draw(ds).axes[-1]
    assert last.get_title("left") == "(c) Spain"
    np.testing.assert_allclose(labelled(last, "adjusted")[0].get_ydata(), ds.estimate[:, 2])
    many = draw(table(range(13), country=list("abcdefghijklmn")))
    assert [title.split()[2] for title in titles(many)] == ["0", "4", "8", "12"]


def test_a_numeric_dimension_is_a_profile_or_a_section():
    ds = table(range(8), lambda ds: (ds.lag == 2) & (ds.level == 500), level=[900, 700, 500, 300])
    (ax,) = draw(ds, lag=2).axes
    drawn = labelled(ax, "adjusted")[0].get_xydata().T
    np.testing.assert_allclose(drawn, [ds.estimate[2, ::-1], ds.level[::-1]])
    assert ax.yaxis_inverted()
    (ax,) = panels(draw(ds))
    np.testing.assert_array_equal(image(ax).get_array(), ds.estimate.T[::-1])
    lag, level = dots(ax)
    assert set(lag.round()) == {2}
    np.testing.assert_allclose([level.min(), level.max()], [400, 600], atol=15)


def test_two_plain_dimensions_are_an_image():
    ds = table(where=lambda ds: (ds.model == "Spain") & (ds.x == 1), model=NAMES, x=range(4))
    x, y = dots(draw(ds).axes[0])
    np.testing.assert_allclose(
        [x.min(), x.max(), y.min(), y.max()], [0.5, 1.5, 1.5, 2.5], atol=0.06
    )


def test_the_strongest_layer_is_shown_and_named():
    ds = table([0, 1], level=[850, 500], lat=LAT, lon=LON)
    ds["estimate"] = ds.estimate * xr.where(ds.level == 500, 3, 1)
    figure = draw(ds)
    assert figure.get_suptitle() == "Response of rain (level = 500) to enso"
    np.testing.assert_array_equal(image(panels(figure)[0]).get_array(), ds.estimate[0, 1])
    assert all("level = 850" in each for each in titles(draw(ds, pyplot.subplots(2)[1], level=850)))


def test_a_place_is_the_nearest_cell_in_either_convention():
    ds = table([0, 1], latitude=LAT, longitude=LON)
    (ax,) = draw(ds, lat=3, lon=-158).axes
    expected = ds.estimate.sel(latitude=2.5, longitude=202.5)
    np.testing.assert_allclose(labelled(ax, "adjusted")[0].get_ydata(), expected)
    assert "latitude = 2.5, longitude = 202.5" in titles(ax.figure)[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lag": 2}, "no lag = 2; choose from 0, 3"),
        ({"lag": []}, "no lag"),
        ({"treatment": "nao"}, "choose from enso"),
        ({"height": 2}, "no 'height'"),
        ({"lat": 60}, "no lat = 60"),
        ({"lon": "east"}, "no lon"),
        ({"lat": -27, "lon": 152}, "no estimate"),
        ({"color": "red"}, "Maps take cmap"),
        ({"style": {"cmap": "nothing"}}, "colormaps"),
        ({"style": {"vmin": 2, "vmax": 1}}, "below"),
        ({"style": {"levels": [1, 0, 2]}}, "rising"),
        ({"style": {"projection": "robinson"}}, "cartopy"),
        ({"ax": "left"}, "Matplotlib axes"),
    ],
)
def test_mistakes_are_named(options, message):
    ds = table([0, 3], lat=LAT, lon=LON)
    ds.estimate[:, 0, 0] = np.nan
    with pytest.raises(xpcf.InputError, match=message):
        draw(ds, **options)


@pytest.mark.parametrize("coords", [{"lat": LAT, "lon": LON}, {"country": NAMES}, {"lat": LAT}])
def test_given_axes_are_used_or_divided(coords):
    ds, before = table([0, 1], **coords), dict(matplotlib.rcParams)
    for count in (1, 2):
        figure, axes = pyplot.subplots(1, 3)
        assert draw(ds, axes[:count]) is figure
        assert titles(figure) == ["(a) lag 0 months", "(b) lag 1 month"]
        assert not figure.get_suptitle()
        assert not axes[2].has_data()
    with pytest.raises(xpcf.InputError, match="2 panels"):
        draw(ds, pyplot.subplots(3)[1])
    assert dict(matplotlib.rcParams) == before


def test_responses_and_loadings_take_the_same_style():
    ds = table(lat=LAT, lon=LON)
    style = {"cmap": "PuOr", "vmax": 2, "levels": 4, "projection": crs.Mercator(200)}
    maps = ds[["estimate"]].rename(lag="confounder")
    for figure in (
        draw(ds, style=style),
        loadings(maps, ["the confounder"], None, 0, None, style),
    ):
        mesh = image(figure.axes[0])
        assert (mesh.cmap.name, mesh.colorbar.extend) == ("PuOr", "both")
        assert list(mesh.norm.boundaries) == [-2, -1, 0, 1, 2]
        assert figure.axes[0].projection == style["projection"]


@pytest.mark.parametrize(("sign", "letter"), [(1, "N"), (-1, "S")])
def test_polar_maps_label_their_parallels(sign, letter):
    (ax,) = panels(draw(table(lat=sign * np.arange(20, 91, 10), lon=range(0, 360, 30))))
    assert len(ax.texts) == 2
    for text in ax.texts:
        _, lat = crs.PlateCarree().transform_point(*text.get_position(), ax.projection)
        assert text.get_text() == f"{sign * lat:.0f}°{letter}"


@pytest.mark.parametrize("coords", [{}, {"lat": LAT, "lon": LON}, {"country": NAMES}, {"x": LAT}])
def test_names_stay_text(coords):
    odd = NAMES[1]
    ds = table([0, 1], treatment=[odd, "b"], **coords).assign_attrs(outcome=odd)
    ds.lag.attrs["units"] = odd
    text = words(draw(ds.assign_coords(units=("treatment", [odd, "K"]))))
    assert text.count("$") == text.count(r"\$") > 0


def test_a_title_clears_the_factor_of_its_axis():
    ds = table(range(6), treatment=["enso", "iod"])
    ds = ds.assign({name: ds[name] * 1e-6 for name in ("estimate", "lower", "upper")})
    figure = response({"adjusted": ds, "unadjusted": ds}, None, {})
    figure.draw_without_rendering()
    for ax in figure.axes:
        (title,) = [t for t in ax.findobj(Text) if t.get_text() == ax.get_title("left")]
        factor = ax.yaxis.get_offset_text()
        assert factor.get_text()
        assert not title.get_window_extent().overlaps(factor.get_window_extent())


def test_a_fan_shaped_map_labels_its_parallels_on_the_data():
    ds = table(lat=np.arange(20.0, 81, 10), lon=np.arange(-90.0, 41, 10))
    ax = response({"adjusted": ds}, None, {}).axes[0]
    labels = [text for text in ax.texts if text.get_text().endswith("°N")]
    assert len(labels) >= 3
    for label in labels:
        lon, lat = crs.PlateCarree().transform_point(*label.get_position(), ax.projection)
        assert -95 < lon < -80
        assert label.get_text() == f"{lat:.0f}°N"
