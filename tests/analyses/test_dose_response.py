import numpy as np
import pytest
import xarray as xr
from helpers import anomalies, counted, noise_like

import xpcf
from xpcf.datasets import poster_curve, simulate_grid, simulate_poster

AT = np.linspace(-0.9, 0.9, 19)


@pytest.fixture(scope="module")
def poster():
    return simulate_poster(1000)


@pytest.fixture(scope="module")
def bent():
    ds = simulate_grid(480, shape=(8, 16), roles=(0, 1, 1, 2), effect=0, distribution="uniform")
    return ds.assign(outcome=ds.outcome + ds.treatment**2 / 2)


def curve(ds, **options):
    return ds.pcf.dose_response("treatment", "outcome", **options)


def error(result, name="estimate"):
    return float(((result.curve[name] - poster_curve(AT)) ** 2).mean())


@pytest.mark.parametrize("method", ["backdoor", "skpv", "spmmr", "kpv", "pmmr"])
def test_each_method_removes_the_confounding(poster, method):
    second = {"second_proxy": "second_proxy"} if method in ("kpv", "pmmr") else {}
    result = curve(poster, method=method, variables="proxy", at=AT, **second)
    # The back door takes the proxy's noise for confounder, and keeps a little of the bias.
    assert (
        error(result) < (0.08 if method == "backdoor" else 0.02) < 0.3 < error(result, "unadjusted")
    )
    beside = ["skpv"] * (method == "backdoor")
    assert list(result.curve) == ["estimate", "lower", "upper", "unadjusted", *beside, "support"]


def test_a_proxy_may_be_a_series_or_a_one_column_field(poster):
    pair = poster.treatment, poster.outcome
    named = curve(poster, variables="proxy", at=AT)
    xr.testing.assert_allclose(poster.proxy.pcf.dose_response(*pair, at=AT).curve, named.curve)
    column = poster.proxy.expand_dims(x=1, axis=1).pcf.dose_response(*pair, at=AT)
    xr.testing.assert_allclose(column.curve, named.curve)


def test_field_proxies_and_fit_all_find_a_planted_curve(bent):
    at = np.linspace(-2, 2, 9)
    lazy, store = counted(bent)
    direct, fitted = curve(lazy, at=at), bent.pcf.fit("treatment", "outcome")
    reused = bent.pcf.proxies().dose_response("treatment", "outcome", at=at)
    assert store.reads == 2
    xr.testing.assert_allclose(direct.curve, reused.curve, rtol=1e-4, atol=1e-4)
    for result in (direct, fitted.dose_response(at=at)):
        miss = result.curve.estimate - at**2 / 2 - (bent.outcome - bent.treatment**2 / 2).mean()
        assert float((miss**2).mean()) < 0.05
        assert float(((result.curve.unadjusted - result.curve.estimate) ** 2).mean()) > 0.1


def test_no_effect_is_found_where_a_real_field_holds_the_confounder(data):
    field = xr.load_dataarray(data / "fields/slp_monthly_nh.nc")[:360]
    z = field.sel(lat=37.5, lon=335, drop=True) - field.sel(lat=65, lon=337.5, drop=True)
    z = z.copy(data=anomalies(z) / anomalies(z).std())
    a, b = noise_like(field, "time")
    pair, proxies = (0.8 * z + 0.6 * a, 0.5 * b - z), field.pcf.proxies()
    options = {"at": [-1.5, 1.5], "confidence": None}
    for result in (
        proxies.dose_response(*pair, **options),
        proxies.fit(*pair).dose_response(**options),
    ):
        assert abs(result.curve.estimate.diff("treatment").item()) / 3 < 0.12


def test_a_second_proxy_may_be_a_box_a_variable_or_another_field(bent):
    north, south = bent.field.sel(lat=slice(0, 90)), bent.field.sel(lat=slice(-90, 0))
    options = {"method": "kpv", "at": [-1, 0, 1], "confidence": None}
    boxed = curve(bent, second_proxy={"lat": (0, 90)}, **options)
    apart = south.pcf.dose_response(bent.treatment, bent.outcome, second_proxy=north, **options)
    named = curve(bent.assign(field=south, north=north), second_proxy="north", **options)
    for other in (apart, named):
        np.testing.assert_allclose(other.curve.estimate, boxed.curve.estimate, atol=1e-3)
    assert boxed.report["fields"]["field"]["excluded"] == 64
    assert boxed.curve.lower.isnull().all()


def test_units_and_offsets_change_only_the_units(poster):
    plain = curve(poster, method="skpv", variables="proxy", at=AT)
    other = poster.assign(treatment=1e-5 * poster.treatment, outcome=poster.outcome + 288)
    moved = curve(other, method="skpv", variables="proxy", at=1e-5 * AT)
    np.testing.assert_allclose(moved.curve.estimate - 288, plain.curve.estimate, atol=1e-4)


def test_recorded_tuning_reproduces_the_curve(poster):
    first = curve(poster, method="skpv", variables="proxy")
    fixed = {key: first.tuning[key] for key in ("bandwidth", "regularization")}
    again = curve(poster, method="skpv", variables="proxy", **fixed)
    np.testing.assert_allclose(again.curve.estimate, first.curve.estimate, atol=1e-4)
    np.testing.assert_allclose(first.predict(first.curve.treatment), first.curve.estimate)
    assert first.bias_bound(3) == pytest.approx(3 * first.report["noise_bound"])
    assert "Determinism" in repr(first)


def test_a_binary_treatment_gives_its_two_levels(bent):
    treated = bent.treatment > 0
    ds = bent.assign(treatment=treated, outcome=bent.outcome - bent.treatment**2 / 2 + 2 * treated)
    table = curve(ds).curve
    assert list(table.treatment.values) == [0, 1]
    assert table.estimate.diff("treatment").item() == pytest.approx(2, abs=0.3)
    assert table.unadjusted.diff("treatment").item() > 2.6


def test_the_outcome_is_never_its_own_proxy(poster):
    ds, part = poster.drop_vars("second_proxy"), poster.outcome[100:]
    assert ds.pcf.dose_response("treatment", part).report["proxy"] == "proxy"
    with pytest.raises(xpcf.InputError, match="'outcome' is a copy"):
        ds.pcf.dose_response("treatment", part.rename("y"))


def test_support_is_zero_beyond_the_data(poster):
    support = curve(poster, method="unadjusted", at=[-5, 0, 5]).curve.support.values
    assert support[0] == support[2] == 0 < support[1]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"at": [0, np.nan]}, "not finite"),
        (None, {"method": "kpv"}, "needs a second proxy"),
        (None, {"method": "kpv", "second_proxy": "z"}, "'z' is not in the Dataset"),
        (None, {"second_proxy": "proxy"}, "takes no second proxy"),
        (None, {"bandwidth": {"x": 1}}, "choose from"),
        (lambda ds: ds.assign(proxy=ds.proxy * 0), {}, "'proxy' is constant"),
        (lambda ds: ds.assign(treatment=ds.treatment.where(ds.sample > 0, np.inf)), {}, "infinite"),
        (lambda ds: ds.isel(sample=slice(7)), {}, "Too few samples"),
    ],
)
def test_mistakes_are_input_errors(poster, change, options, message):
    with pytest.raises(xpcf.InputError, match=message):
        curve(change(poster) if change else poster, **options)


@pytest.mark.parametrize("years", [20, 30, 39, 45, 70])
def test_a_short_record_gives_a_curve_with_the_slope_of_the_effect(years):
    rng = np.random.default_rng(years)
    modes = rng.standard_normal((years, 200))
    field = modes / np.arange(1, 201) ** 0.7 @ rng.standard_normal((200, 300))
    x = modes[:, 1] + rng.standard_normal(years)
    y = 0.5 * x - modes[:, 1] + 0.5 * rng.standard_normal(years)
    variables = {
        "field": (("year", "cell"), field),
        "treatment": ("year", x),
        "outcome": ("year", y),
    }
    ds = xr.Dataset(variables, {"year": 1950 + np.arange(years)})
    fit = ds.pcf.fit("treatment", "outcome")
    for result in (curve(ds), fit.dose_response()):
        assert result.report["worth"] > 0
        assert "with shrinkage" in result.methods_text()
        slope = np.polyfit(x, result.predict(x), 1)[0]
        assert abs(slope - fit.effect.estimate) < 0.7 * fit.effect.stderr
        contrast = result.contrast(1, -1)
        assert contrast.upper - contrast.lower > 1.8 * (fit.effect.upper - fit.effect.lower)


def test_all_that_goes_into_a_paper_says_if_the_field_holds_the_treatment(grid, result):
    share = f"{result.report['field_share']:.0%} of the variance of treatment"
    for each in (result, result.dose_response(), curve(grid)):
        assert share in " ".join(repr(each).split())
        assert share in each.methods_text()
    assert "A second estimate" in result.methods_text()
    assert "accounts for" not in curve(grid, field_lag=1).methods_text()
