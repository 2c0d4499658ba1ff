"""Every interface gives the same answer, and shows its keywords."""

import inspect
import pydoc

import pytest
import xarray as xr

import xpcf

KPV = {"method": "kpv", "confidence": None}
CASES = {
    "default": ("fit", {}, {}),
    "lags": ("fit", {"detrend": False}, {"lag": 2, "field_lag": 1, "covariates": "index"}),
    "sketch": ("fit", {"buckets": 40, "random_state": 3, "deseason": False}, {"rank": 4}),
    "region": ("fit", {"exclude": {"lat": (0, 30)}, "weights": None}, {"method": "varimax"}),
    "response": ("response", {"detrend": False}, {"lags": [0, 2], "covariates": "index"}),
    "curve": ("dose_response", {"detrend": False}, {"lag": 1, "covariates": "index"}),
    "second series": ("dose_response", {}, KPV | {"second_proxy": "index"}),
    "second field": ("dose_response", {"detrend": False}, KPV | {"second_proxy": "other field"}),
    "series proxy": ("dose_response", {"variables": "index", "deseason": False}, {}),
}


@pytest.fixture(scope="module")
def warming():
    ds = xpcf.datasets.simulate_grid(180, shape=(8, 12), random_state=1)
    trend = ds.treatment.copy(data=range(180)) / 40
    noise = xpcf.datasets.simulate_grid(180, shape=(2, 2), random_state=2).treatment
    return ds.assign(field=ds.field + trend, index=ds.confounder + noise).reset_coords()[
        ["field", "treatment", "outcome", "index"]
    ]


@pytest.mark.parametrize("case", CASES)
def test_every_interface_gives_the_same_answer(warming, tmp_path, case):
    verb, reading, question = CASES[case]
    ds = warming.isel(lat=slice(5))
    if question.get("second_proxy") == "other field":
        question = question | {"second_proxy": warming.field[:, 5:].rename("north")}
    proxies, pair = ds.pcf.proxies(**reading), ("treatment", "outcome")
    proxies.to_netcdf(tmp_path / "proxies.nc")
    given = {key: ds[v] if isinstance(v, str) and v in ds else v for key, v in question.items()}
    array = ds[reading.get("variables", "field")]
    first, *others = (
        getattr(xpcf, verb)(ds, *pair, **reading, **question),
        getattr(ds.chunk(time=50).pcf, verb)(*pair, **reading, **question),
        getattr(array.pcf, verb)(ds.treatment, ds.outcome.to_series(), **reading, **given),
        getattr(proxies, verb)(*pair, **question),
        getattr(xpcf.open_result(tmp_path / "proxies.nc"), verb)(*pair, **question),
    )
    member = {"fit": "effects", "dose_response": "curve", "response": "effect"}[verb]
    for other in others:
        xr.testing.assert_allclose(getattr(other, member), getattr(first, member), atol=1e-4)


@pytest.mark.parametrize("verb", ["fit", "dose_response", "response"])
def test_interface_show_the_same_keywords_and_defaults(warming, verb):
    function = inspect.signature(getattr(xpcf, verb)).parameters
    reading = inspect.signature(warming.pcf.proxies).parameters
    assert [*inspect.signature(getattr(warming.pcf, verb)).parameters] == [*function][1:]
    assert "field_lag" in pydoc.render_doc(getattr(warming.pcf, verb))
    reused = inspect.signature(getattr(warming.pcf.proxies(), verb)).parameters
    assert {*function, "n_components"} == {"data", *reading, *reused}
    for name in set(reused) - {"random_state"}:
        assert reused[name].default == function[name].default


def test_a_misspelt_keyword_names_the_door(warming, result):
    for interface in (warming.pcf.fit, warming.pcf.proxies().fit, result.dose_response):
        with pytest.raises(TypeError, match=rf"{interface.__name__}\(\) got .* 'lags'"):
            interface(lags=1)


def test_series_proxies_check_their_keywords(warming):
    with pytest.raises(xpcf.InputError, match="weights='bogus'"):
        warming.pcf.dose_response("treatment", "outcome", variables="index", weights="bogus")
