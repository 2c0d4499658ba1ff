"""Indices alone, paths, phases, groups and probabilities."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from worlds import PATH_WORLDS, before, enso, remembered, sources, true_event

import xpcf
from xpcf.cli import main

N = 1800
TIME = {"time": xr.date_range("1850", periods=N, freq="MS")}


def monthly(values, name):
    return xr.DataArray(values, TIME, ("time", "cell")[: np.ndim(values)], name)


def misses(table, truth):
    return float((abs(table.estimate - truth) / table.stderr).max())


def words(result):
    return " ".join(repr(result).split())


def chain(world, index=enso, seed=0):
    rng = np.random.default_rng(seed)
    field, u = sources(rng, N, 0.8, 60)
    series = PATH_WORLDS[world](index, u, *rng.standard_normal((3, N)), 1)
    return monthly(field, "field"), *map(monthly, series, "xmy")


@pytest.fixture(scope="module")
def both():
    return chain("both paths")


@pytest.fixture(scope="module")
def years():
    """An index, a mediator and an outcome that have no memory."""
    x, f, g = np.random.default_rng(0).standard_normal((3, 80))
    frame = pd.DataFrame({"x": x, "m": 0.8 * x + f}, pd.Index(range(1940, 2020), name="year"))
    return frame.assign(y=0.3 * x + 0.5 * frame.m + g)


def slopes(frame, outcome, *causes):
    design = sm.add_constant(frame[[*causes]].assign(trend=frame.index))
    return sm.OLS(frame[outcome], design).fit().params


class TestNoField:
    def test_a_fit_is_least_squares_with_the_covariates(self, years):
        result = xpcf.fit(None, years.x, years.y, covariates=years.m, detrend="linear")
        expected = slopes(years, "y", "x", "m").x
        assert result.effects.estimate.sel(adjustment="selected") == pytest.approx(expected)
        assert misses(result.effect, expected) < 0.5
        assert result.report["samples"] == 80

    @pytest.mark.parametrize("verb", [xpcf.fit, xpcf.response, xpcf.dose_response])
    @pytest.mark.parametrize("season", [None, "DJF"])
    def test_it_speaks_of_no_field_and_comes_back_whole(self, both, verb, season, tmp_path):
        _, x, m, y = both
        result = verb(None, x, y, covariates=m, season=season)
        said = words(result) + result.methods_text()
        assert not [word for word in ("EOF", "PC", "cell", "field") if word in said]
        result.to_netcdf(tmp_path / "saved.nc")
        opened = xpcf.open_result(tmp_path / "saved.nc")
        assert repr(opened) == repr(result)
        assert opened.plot().axes
        assert len(xpcf.table(opened)) >= 1

    def test_the_past_is_still_adjusted_for(self):
        e, f = np.random.default_rng(0).standard_normal((2, N))
        y = remembered(f, 0.9)
        given = monthly(enso(0.1 * before(y, 1) + e), "x"), monthly(y, "y")
        fit, response = xpcf.fit(None, *given), xpcf.response(None, *given)
        assert max(misses(fit.effect, 0), misses(response.effect, 0)) < 3
        assert misses(response.unadjusted, 0) > 3
        assert fit.sensitivity().robustness_value < 0.1
        assert fit.effect_by("season").homogeneity > 0.01

    def test_what_needs_a_field_says_so(self, years):
        result = xpcf.fit(None, years.x, years.y)
        for call in (
            result.plot_loadings,
            lambda: result.compare(years.m),
            lambda: xpcf.fit(None, years.x, years.y, exclude={"lat": (0, 1)}),
        ):
            with pytest.raises(xpcf.InputError, match="no field"):
                call()
        with pytest.raises(xpcf.InputError, match="needs a proxy"):
            xpcf.dose_response(None, years.x, years.y, method="skpv")

    def test_a_response_is_standardised(self, years):
        plain = xpcf.response(None, years.x, years.y, detrend=False).unadjusted
        assert plain.standardised.item() == pytest.approx(years.x.corr(years.y))


class TestPaths:
    def test_without_memory_they_are_products_of_slopes(self, years):
        result = xpcf.response(None, years.x, years.y, through=years.m, history=0, detrend="linear")
        first, second = slopes(years, "m", "x"), slopes(years, "y", "x", "m")
        expected = [second.x + first.x * second.m, second.x, first.x * second.m]
        assert result.pathways.path.values.tolist() == ["total", "direct", "m"]
        np.testing.assert_allclose(result.pathways.estimate.squeeze(), expected, rtol=1e-6)
        links = result.pathways.sel(path="m")
        assert links.to_mediator * links.from_mediator == pytest.approx(links.standardised)

    @pytest.mark.parametrize("season", [None, "DJF", "ANN"])
    def test_the_links_are_standardised_by_the_samples(self, season):
        time = {"time": xr.date_range("1500", periods=6000, freq="MS", use_cftime=True)}
        x, u, v = (xr.DataArray(a, time) for a in np.random.default_rng(0).normal(size=(3, 6000)))
        m = 0.6 * x + 0.8 * u
        given = x.rename("x"), (0.8 * m + 0.6 * v).rename("y")
        paths = xpcf.response(None, *given, through=m.rename("m"), season=season).pathways
        assert paths.to_mediator.sel(path="m").item() == pytest.approx(0.6, abs=0.07)
        assert paths.from_mediator.sel(path="m").item() == pytest.approx(0.8, abs=0.07)

    @pytest.mark.parametrize("world", PATH_WORLDS)
    @pytest.mark.parametrize("index", [np.asarray, enso])
    def test_the_planted_ones_are_found(self, world, index):
        field, x, m, y = chain(world, index)

        def truth(mediated, lags, months=1):
            def pushed(u, e, f, push):
                return PATH_WORLDS[world](index, u, push, f, f, mediated)[::2]

            return true_event(pushed, lags, months)

        for lags, season, months in (([0, 2], None, 1), ([0], "DJF", 3)):
            paths = field.pcf.response(x, y, through=m, lags=lags, season=season).pathways
            total, direct = (truth(mediated, lags, months) for mediated in (1, 0))
            assert misses(paths.sel(path="direct"), direct) < 3
            assert misses(paths.sel(path="m"), total - direct) < 3
            assert season or paths.pvalue.sel(path="m", lag=0) < 0.05

    def test_a_slow_mediator_is_followed_back_to_the_treatment(self, both):
        _, x, m, y = (each[:1200] for each in both)
        late = (m.shift(time=6) + 0.3 * (y - 0.5 * m - 0.3 * x)).rename("y")
        seasons = {"field": "MAM", "treatment": "JJA", "outcome": "DJF"}
        paths = xpcf.response(None, x, late, through=m, season=seasons).pathways
        assert misses(paths.sel(path="direct"), 0) < 3

    def test_mediators_that_cannot_be_are_refused(self, both):
        _, x, m, y = both
        summer = [each.pcf.seasonal_mean("JJA") for each in (x, y)]
        with pytest.raises(xpcf.InputError, match="lies between"):
            xpcf.response(None, *summer, through=m.pcf.seasonal_mean("SON"))
        with pytest.raises(xpcf.InputError, match="too little of the mediators"):
            xpcf.response(None, x, y, through=(2 * x).rename("m"))

    def test_several_add_up_in_every_cell_and_group(self, both):
        field, x, m, y = both
        rng = np.random.default_rng(1)
        other = monthly(-x.values + rng.standard_normal(N), "other")
        cells = monthly(np.c_[y, y + other, rng.standard_normal(N)], "cells")
        cells = cells.where(rng.random(cells.shape) > [0, 0.05, 0])
        result = field.pcf.response(x, cells, through=[m, other], lags=[-1, 0], by="season")
        paths = result.pathways.estimate
        np.testing.assert_allclose(paths[1:].sum("path"), paths[0], atol=1e-9)
        np.testing.assert_array_equal(paths[0], result.effect.estimate)
        assert misses(result.pathways.sel(path="other", lag=0), [0, -1, 0]) < 3.5
        assert "mediator and the outcome within a step" in words(result)

    def test_they_are_drawn_and_saved(self, both, grid, tmp_path):
        field, x, m, y = both
        result = field.pcf.response(x, y, through={"<b>jet": m}, lags=[0, 3])
        result.to_zarr(tmp_path / "saved")
        opened = xpcf.open_result(tmp_path / "saved")
        xr.testing.assert_identical(opened.pathways, result.pathways)
        texts = [text.get_text() for text in opened.plot_pathways(lag=3).axes[0].texts]
        direct = result.pathways.standardised.sel(path="direct", lag=3).item()
        assert any(text.startswith(f"direct: {direct:.2f}") for text in texts)
        mapped = xpcf.response(None, grid.treatment, grid.field, through=grid.outcome)
        titles = [ax.get_title("left") for ax in mapped.plot_pathways().axes]
        assert [title.split()[1] for title in titles if title] == ["total,", "direct,", "outcome,"]
        with pytest.raises(xpcf.InputError, match="through="):
            field.pcf.response(x, y).plot_pathways()
        with pytest.raises(xpcf.InputError, match="its own name"):
            field.pcf.response(x, y, through={"direct": m})


class TestPhases:
    @pytest.fixture
    def phases(self, both):
        x = both[1].values
        phase = np.select([x > 0.5, x < -0.5], ["warm", "cold"], "neutral")
        noise = np.random.default_rng(1).standard_normal(N)
        return monthly(phase, "phase"), monthly(
            (phase == "warm") - 0.3 * (phase == "cold") + noise, "y"
        )

    @pytest.mark.parametrize("season", [None, "DJF"])
    def test_each_has_its_composite(self, both, phases, season):
        result = both[0].pcf.response(*phases, reference="neutral", season=season)
        assert result.effect.treatment.values.tolist() == ["cold", "warm"]
        for table in (result.effect, result.unadjusted):
            assert misses(table.squeeze("lag"), [-0.3, 1]) < 3

    def test_the_plain_one_is_a_difference_of_means_and_events_are_runs(self, phases):
        phase, y = phases
        result = xpcf.response(None, phase, y, detrend=False, deseason=False)
        means, commonest = y.groupby(phase).mean(), phase.to_series().mode()[0]
        others = means.drop_sel(phase=commonest)
        np.testing.assert_allclose(
            result.unadjusted.estimate.squeeze(), others - means.loc[commonest]
        )
        starts = phase[phase != phase.shift(time=1)].to_series().value_counts()
        assert result.effect.events.values.tolist() == starts[others.phase.values].tolist()

    def test_any_spelling_gives_the_same(self, phases):
        phase, y = phases
        expected = xpcf.response(None, phase, y, reference="neutral").effect.estimate
        numbers = phase.to_series().map({"cold": 1, "neutral": 0, "warm": 2}).astype(float)
        for given, reference in ((phase.to_series().astype("category"), "neutral"), (numbers, 0)):
            found = xpcf.response(None, given, y, reference=reference).effect
            np.testing.assert_allclose(found.estimate, expected)
        assert found.treatment.values.tolist() == [1, 2]

    def test_a_rare_one_is_empty_and_named(self, phases):
        phase, y = phases[0].astype(object), phases[1]
        phase[[900, 901, 1500]], phase[:60], phase[100], phase[101] = "rare", "early", None, ""
        result = xpcf.response(None, phase, y[80:], reference="neutral")
        assert result.effect.events.sel(treatment=["early", "rare"]).values.tolist() == [0, 2]
        assert result.effect.estimate.isnull().values.ravel().tolist() == [False, True, True, False]
        assert "early and rare got no composite" in words(result)
        assert result.plot().axes

    def test_each_group_and_cell_needs_its_events(self, phases):
        phase, y = phases
        phase = phase.where((phase != "warm") | (phase.time.dt.season != "JJA"), "neutral")
        outcomes = {"whole": y, "dry": y.where(phase != "warm")}
        result = xpcf.response(None, phase, outcomes, reference="neutral", by="season")
        for table in (result.effect, result.unadjusted, result.impulse):
            empty = table.estimate.sel(treatment="warm", lag=0).isnull()
            assert empty.sel(outcome="dry").all()
            assert empty.sel(outcome="whole").values.tolist() == [False, False, True, False]
        assert result.homogeneity.sel(treatment="warm", outcome="whole") > 0.01

    def test_mistakes_are_named(self, both, phases):
        with pytest.raises(xpcf.InputError, match=r"no label.*'cold'"):
            xpcf.response(None, *phases, reference="mild")
        with pytest.raises(xpcf.InputError, match="different labels"):
            xpcf.response(None, both[1], phases[1], reference=0)
        with pytest.raises(xpcf.InputError, match="Only a response"):
            xpcf.fit(None, *phases)


class TestGroups:
    def test_each_season_has_its_response(self, both):
        field, x, _, y = both
        winter = x.time.dt.season == "DJF"
        result = field.pcf.response(x, (y + x * winter).rename("y"), by="season", lags=[0, 1])
        assert result.effect.estimate.dims == ("season", "lag")
        for table in (result.effect, result.unadjusted, result.impulse):
            assert misses(table.sel(lag=0), [1.7, 0.7, 0.7, 0.7]) < 3
        assert (result.effect.stderr / result.unadjusted.stderr).median() == pytest.approx(
            1, abs=0.2
        )
        assert result.homogeneity.sel(lag=0) < 1e-6
        assert field.pcf.response(x, y, by="season").homogeneity > 0.05
        assert abs(result.counts.sel(lag=0) - N / 4).max() <= 4
        low, high = result.plot(lag=[0, 1]).axes[0].get_xlim()
        assert low < result.effect.lower.min() < result.effect.upper.max() < high

    def test_members_keep_their_own_slopes_beside_a_forced_signal(self):
        rng, slopes = np.random.default_rng(0), xr.DataArray([0, 0.5, 0.5, 1.5], dims="member")
        e, f = rng.standard_normal((2, N, 4))
        x, noise = (xr.DataArray(v, TIME, ("time", "member")) for v in (enso(e), f))
        x = (x + monthly(np.sin(np.arange(N) / 40), "forced")).rename("x")
        x.coords["model"] = "member", list("aabb")
        result = xpcf.response(None, x, (slopes * x + noise).rename("y"), by="member", forced=[])
        assert misses(result.effect.sel(lag=0), slopes) < 3
        assert misses(result.unadjusted.sel(lag=0), slopes) < 3
        models = xpcf.response(None, x, (x + noise).rename("y"), by="model").effect
        assert models.model.values.tolist() == ["a", "b"]

    def test_eras_of_winters_on_a_map(self, grid):
        data = xpcf.datasets.simulate_grid(960, shape=(4, 6))
        year = data.time.dt.year
        era = xr.where(year < year[0] + 3, "few", xr.where(year < year.median(), "early", "late"))
        result = xpcf.response(None, data.treatment, data.field, by=era.rename("era"))
        assert result.effect.estimate.dims == ("era", "lag", "lat", "lon")
        assert result.homogeneity.dims == ("lag", "lat", "lon")
        assert (
            len([ax for ax in result.plot(era=["early", "late"]).axes if ax.get_title("left")]) == 2
        )
        eras = era.groupby("time.year").first().rename("era")
        winters = xpcf.response(None, data.treatment, data.outcome, by=eras, season="DJF")
        assert winters.effect.estimate.isnull().values.ravel().tolist() == [False, True, False]


def test_an_outcome_of_0_and_1_is_a_probability(both, tmp_path):
    field, x, _, y = both
    wet = (y + 3 * x > 0).rename("wet")
    for season in (None, "DJF"):
        curve = field.pcf.dose_response(x, wet, season=season)
        values = curve.curve[["estimate", "lower", "upper", "unadjusted"]].to_array()
        assert (values.min(), values.max()) == (0, 1)
    curve.to_netcdf(tmp_path / "curve.nc")
    assert xpcf.open_result(tmp_path / "curve.nc").predict(50) <= 1
    for result in (xpcf.fit(None, x, wet), field.pcf.response(x, wet, season="DJF")):
        assert "change in probability" in words(result)
        assert "probability of wet" in result.effect.estimate.attrs["long_name"]
    assert "probability" not in words(xpcf.fit(None, x, y))


def test_the_command_line_takes_series_files_alone(both, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    _, x, m, y = both
    for series in (x, m, y, np.sign(x.round()).rename("phase")):
        series.to_series().to_csv(f"{series.name}.csv")

    def run(words):
        main(f"{words} --outcome y.csv --json".split())
        return json.loads(capsys.readouterr().out)

    expected = xpcf.fit(None, x, y, covariates=m).effect.estimate
    assert run("fit --treatment x.csv --covariate m.csv")["effect"]["estimate"] == pytest.approx(
        expected
    )
    rows = run("response --treatment x.csv --through m.csv --plot paths.png")["pathways"]
    assert [row["path"] for row in rows] == ["total", "direct", "m"]
    rows = run("response --treatment phase.csv --reference 0 --by season")["effect"]
    assert {(row["treatment"], row["season"]) for row in rows} >= {(-1, "DJF"), (1, "SON")}
    assert run("curve --treatment x.csv")["curve"]["estimate"]


def inside(row, standardised, published):
    scale = standardised / row.estimate
    return scale * row.lower < published < scale * row.upper


def test_the_published_pathways_lie_in_the_intervals(data):
    names = "enso_full_ond", "sh_jet_ond", "vortex_breakdown"
    x, jet, vortex = (xr.load_dataset(data / f"pathways/{name}_no2002.nc") for name in names)
    paths = xpcf.response(None, x.enso, jet.sh_jet_ond, through=vortex.days).pathways.squeeze()
    for i, published in enumerate([-0.14, -0.04, -0.10]):
        assert inside(paths.isel(path=i), paths.standardised[i], published)
