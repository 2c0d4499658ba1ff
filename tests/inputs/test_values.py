"""Damage is left out or refused, real extremes stay, and chunks decide nothing."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import Counted, counted, fit, shift
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import xpcf
from xpcf.core.damage import Screening
from xpcf.core.fill_values import mask_codes
from xpcf.core.unit_changes import unit_change
from xpcf.inputs.file_sets import open_fields
from xpcf.inputs.sources import sound_series, without_damage

SHAPE = (120, 16, 20)
STEP = np.arange(SHAPE[0])[:, None, None]
CYCLE = np.sin(STEP * np.pi / 6)
NORTH = np.linspace(0, 1, 320).reshape(SHAPE[1:])


def labelled(values, **attrs):
    coords = {
        "time": xr.date_range("2000-01", periods=len(values), freq="MS"),
        "lat": np.linspace(-60, 60, values.shape[1]),
        "lon": np.arange(values.shape[2]) * 5.0,
    }
    return xr.DataArray(values, coords, name="v", attrs=attrs)


def noise(rng):
    return rng.standard_normal(SHAPE)


def kelvin(rng):
    return (300 - 60 * NORTH**2 + 15 * NORTH * CYCLE + 2 * noise(rng)).astype("f4")


def pressure(rng):
    return 1010 - 500 * NORTH**12 + 5 * noise(rng)


def rain(rng):
    return rng.gamma(0.6, 5, SHAPE) * (rng.random(SHAPE) < 0.4)


def ice(rng):
    return np.clip(60 * CYCLE + 200 * NORTH - 50 + 10 * noise(rng), 0, 100)


def aerosol(rng):
    eruptions = (rng.random(STEP.shape) < 0.02) * rng.lognormal(-3, 1, STEP.shape)
    return lfilter([1], [1, -0.9], eruptions, axis=0) + 0.003 * rng.lognormal(0, 0.2, SHAPE)


def scattered(share):
    mask = np.zeros(SHAPE, bool)
    mask.flat[np.random.default_rng(1).permutation(mask.size)[: max(int(share * mask.size), 1)]] = 1
    return mask


def left_out(field, screening=Screening.WILD):
    return (without_damage(field, screening).isnull() & field.notnull()).values


def left_out_of_series(values, **attrs):
    series = xr.DataArray(values, dims="time", attrs=attrs)
    sound = sound_series(series, "time", Screening.CODES, "the series", str)[0]
    return sound.isnull().values & ~np.isnan(values)


REAL = {
    "lognormal": lambda rng: rng.lognormal(0, 3, SHAPE),
    "pareto": lambda rng: rng.pareto(1, SHAPE),
    "student": lambda rng: rng.standard_t(3, SHAPE),
    "downpours": lambda rng: np.where(scattered(1e-4), 400, rain(rng)),
    "a real 99.9": lambda rng: np.where(scattered(0), 99.9, rain(rng)),
    "desert rain": lambda rng: (rain(rng) * (rng.random(SHAPE) < 0.05)).round(1),
    "burnt area": lambda rng: rng.lognormal(3, 2.5, SHAPE) * (rng.random(SHAPE) < 0.1),
    "a large river": lambda rng: rain(rng) * np.where(abs(NORTH - 0.45) < 0.002, 1e5, 1),
    "aerosol": aerosol,
    "ice": ice,
    "ice above 15%": lambda rng: np.where((values := ice(rng)) < 15, 0, values),
    "ice that melts": lambda rng: np.clip(90 - 1.5 * STEP + 20 * NORTH + 3 * noise(rng), 0, 100),
    "ice anomalies": lambda rng: np.where(CYCLE > 0.1, 0, noise(rng)),
    "snow": lambda rng: np.where(CYCLE > 0.1, 0, rng.gamma(2, 20, SHAPE)),
    "freezing sea": lambda rng: np.maximum(265 + 35 * NORTH + 8 * CYCLE + noise(rng), 271.35),
    "binary": lambda rng: 1.0 * (rng.random(SHAPE) < 0.05),
    "dose": lambda rng: (rng.random(SHAPE) < 0.5) * (10 + 0.1 * noise(rng)),
    "counts": lambda rng: 1.0 * rng.negative_binomial(0.3, 0.1, SHAPE),
    "step": lambda rng: noise(rng) + 30 * (STEP > 60),
    "doubled CO2": lambda rng: noise(rng) + 280 + 280 * (STEP > 60),
    "growth": lambda rng: np.exp(STEP / 12 + 0.2 * noise(rng)),
    "one monsoon": lambda rng: rng.gamma(2, 1, SHAPE) * np.exp(4 * np.sin(STEP * np.pi / 60)),
    "one mountain": lambda rng: (1000 - 450 * (NORTH > 0.995) + 3 * noise(rng)).round(),
}


@pytest.mark.parametrize("kind", REAL)
def test_real_extremes_stay(kind):
    values = REAL[kind](np.random.default_rng(0))
    assert not left_out(labelled(values)).any()
    for series in values.reshape(len(values), -1).T[::20]:
        assert not left_out_of_series(series).any()


def persistent(rng, steps, memory):
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.standard_normal(steps + 50))[50:]


SHORT = {
    "random walk": lambda rng, n: rng.standard_t(3, n).cumsum(),
    "anomalies of rain": lambda rng, n: rng.lognormal(0, 1.5, n) - 3,
    "discharge": lambda rng, n: (
        lfilter([1], [1, -0.9], rng.pareto(2, n) * (rng.random(n) < 0.1)) + 1
    ),
    "pack ice": lambda rng, n: 100 - 5 * (persistent(rng, n, 0.7) - 1).clip(0) ** 3,
    "a dose that is seldom off": lambda rng, n: rng.normal(10, 0.5, n) * (rng.random(n) < 0.9),
    "a jump from near zero": lambda rng, n: (
        rng.normal(size=n) + 30 * (np.arange(n) > n * rng.random())
    ),
    "a late jump": lambda rng, n: rng.normal(0.5, 0.1, n) + 6 * (np.arange(n) > n - 4),
}


@pytest.mark.parametrize("kind", SHORT)
def test_short_records_raise_no_false_alarm(kind):
    rng = np.random.default_rng(0)
    for steps in (15, 25, 40) * 25:
        assert not left_out_of_series(SHORT[kind](rng, steps)).any()


def test_a_sea_that_freezes_once_is_not_stuck():
    for seed in range(10):
        weather = persistent(np.random.default_rng(seed), 120, 0.95)[:, None, None]
        sea = np.maximum(271 + 3 * np.sin(STEP / 40 + seed) + 2 * NORTH + weather / 2, 271.35)
        assert not left_out(labelled(sea)).any()


def test_model_rain_that_changes_units_is_refused_despite_drizzle():
    weather = noise(np.random.default_rng(0)) + CYCLE
    flux = 1e-5 * np.exp(1.5 * weather - 2 * weather.clip(max=0) ** 2)
    with pytest.raises(xpcf.InputError, match="change at 2005-01"):
        left_out(labelled(flux * np.where(STEP < 60, 1, 86400)))


def test_a_few_steps_in_celsius_are_refused():
    values = kelvin(np.random.default_rng(0))[:, 12, 3]
    values[-3:] -= 273.15
    with pytest.raises(xpcf.InputError, match="change at 117"):
        left_out_of_series(values)


def test_every_file_of_a_field_must_be_whole(grid, tmp_path):
    for i in range(3):
        part = grid[["field"]].isel(time=slice(80 * i, 80 * i + 80))
        ordered = xr.Dataset(coords=part.coords).assign(part)
        ordered.to_netcdf(tmp_path / f"{i}.nc", format="NETCDF3_64BIT", engine="netcdf4")
    (tmp_path / "1.nc").write_bytes((tmp_path / "1.nc").read_bytes()[:-20_000])
    with pytest.raises(xpcf.InputError, match=r"1\.nc is cut short"):
        open_fields([str(tmp_path / "*.nc")])
    with (
        xr.open_mfdataset(str(tmp_path / "*.nc")) as joined,
        pytest.raises(xpcf.InputError, match=r"1\.nc is cut short"),
    ):
        (joined.field - 273.15).pcf.area_mean()


def test_no_real_file_loses_a_value(data):
    for path in sorted([*data.glob("*/*.nc"), *data.glob("*/*.cdf")]):
        for name, variable in xr.load_dataset(path, decode_times=False).data_vars.items():
            if variable.dtype.kind in "fiu" and variable.ndim:
                assert not left_out(variable).any(), (path.name, name)
    digits = np.loadtxt(data / "mnist_5k.csv.gz", "u1", delimiter=",")[:, :-1]
    assert not left_out(xr.DataArray(digits, dims=("time", "pixel"))).any()


def test_norway_keeps_its_dry_september(data):
    series = xpcf.read_series(data / "series/crucy.v4.07.1901.2022.Norway.pre.per")
    september = series.pcf.seasonal_mean("Sep")
    assert september.sel(year=1912) == pytest.approx(99.9)
    assert not left_out_of_series(september.values).any()


@pytest.mark.parametrize(
    ("make", "value", "share", "offset"),
    [
        (kelvin, 1e20, 0, 273.15),
        (kelvin, 9999, 0, 273.15),
        (kelvin, 999.9, 0, 0),
        (rain, 1e20 * 86400, 0.02, 0),
        (kelvin, -999, 0, 273.15),
        (kelvin, -999, 0.05, 273.15),
        (kelvin, -999, 0.02, 273),
        (kelvin, 0, 0.001, 0),
        (kelvin, 0, 0.01, 0),
        (kelvin, 0, 0.01, 273.15),
        (pressure, 0, 0.01, 0),
        (pressure, -9.99, 0.02, 0),
        (rain, -99.9, 0, 0),
        (rain, 999.9, 0.02, 0),
        (rain, 9999, 0, 0),
        (noise, 99.9, 0, 0),
        (noise, -9.99, 0.02, 0),
    ],
)
def test_exactly_the_planted_values_are_left_out(make, value, share, offset):
    sound, planted = make(np.random.default_rng(0)), scattered(share)
    values = np.where(planted, value, sound).astype(sound.dtype) - offset
    units = {kelvin: "K", pressure: "hPa"}.get(make, "1")
    np.testing.assert_array_equal(left_out(labelled(values, units=units), Screening.CODES), planted)
    cell = (slice(None), *np.unravel_index(planted.sum(axis=0).argmax(), SHAPE[1:]))
    np.testing.assert_array_equal(left_out_of_series(values[cell], units=units), planted[cell])


@pytest.mark.parametrize(("value", "share"), [(1e6, 0), (5432.1, 0), (0, 0.01), (-1234, 0.02)])
def test_only_a_field_that_adjusts_loses_wild_values(value, share):
    planted = scattered(share)
    field = labelled(np.where(planted, value, kelvin(np.random.default_rng(0))))
    np.testing.assert_array_equal(left_out(field), planted)
    assert not left_out(field, Screening.CODES).any()


def with_events(values, *events):
    values = values.copy()
    values[40 : 40 + 7 * len(events) : 7] = events
    return values


T = np.arange(240)
EVENTS = {
    "floods": lambda e: with_events(100 + 3 * e, 500, 730.4, 1000),
    "a flood of a hundred times": lambda e: with_events(100 + 3 * e, 10_000),
    "a flood of 999 among others": lambda e: with_events(100 + 3 * e, 640, 999, 850),
    "smoke": lambda e: np.where(abs(T - 100) < 2, 100, 1) * (8 + e),
    "a surge": lambda e: with_events(0.1 * e, 30),
    "an eruption": lambda e: (1 + 0.1 * e) * (1 + 100 * (T > 200) * np.exp((200 - T) / 12)),
    "crop failures": lambda e: with_events(280 + 5 * e, 0, 0),
    "a mine that closes": lambda e: (280 + 5 * e) * (T < 200),
    "round losses": lambda e: with_events(np.exp(5 + e), 1e6, 1e6, 1e9),
    "losses alone": lambda e: with_events(0 * e, 1e6, 1e6),
    "a dose of 99.9": lambda e: 99.9 * (e > 0),
    "a hurricane": lambda e: with_events(1012 + e, 999, 999),
    "a trough of -99": lambda e: with_events((40 * e).round(), -99, -99),
    "heat content": lambda e: with_events(1e21 * e, 1e20, 0),
    "a dam": lambda e: (290 + 9 * e) / np.where(T < 120, 1, 15),
    "a larger dam": lambda e: (900 + 30 * e) / np.where(T < 120, 1, 30),
    "a diversion": lambda e: np.where(T < 120, 1000, 10) + 2 * e,
    "a cut": lambda e: (50 + e) / np.where(T < 120, 1, 10),
    "a larger cut": lambda e: (5000 + 50 * e) / np.where(T < 120, 1, 10),
    "a wet season": lambda e: (1 + 0.1 * e) * np.where(T % 12 < 4, 100, 1),
}


@pytest.mark.parametrize("kind", EVENTS)
def test_the_events_that_people_study_stay(kind):
    for seed in range(5):
        values = EVENTS[kind](np.random.default_rng(seed).standard_normal(240))
        assert not left_out_of_series(values).any()
    grid = labelled(values[:, None, None] * np.ones((2, 5)))
    assert not left_out(grid, Screening.CODES).any()


@pytest.mark.parametrize(
    ("units", "mean", "spread"), [("K", 0, 1), ("Pa", 0, 600), ("Pa", 2e3, 600)]
)
def test_an_anomaly_or_a_difference_may_be_zero(units, mean, spread):
    values = with_events(np.random.default_rng(0).normal(mean, spread, 240), 0, 0, -spread)
    assert not left_out_of_series(values, units=units).any()


def test_a_fall_by_273_is_refused_only_in_what_may_be_a_temperature():
    values = np.random.default_rng(0).normal(np.where(T < 120, 300, 27), 3)
    assert not left_out_of_series(values, units="m3 s-1").any()
    with pytest.raises(xpcf.InputError, match=r"kelvin and Celsius.*screen=False"):
        left_out_of_series(values)


@pytest.mark.parametrize(
    ("make", "value", "where"),
    [
        (kelvin, 0, np.s_[50:]),
        (noise, 0, np.s_[90:]),
        (kelvin, 275, np.s_[40]),
        (kelvin, 275, np.s_[40:52, 4:8, 5:10]),
    ],
)
def test_stuck_values_are_left_out(make, value, where):
    values, planted = make(np.random.default_rng(0)), np.zeros(SHAPE, bool)
    values[where], planted[where] = value, True
    lost = left_out(labelled(values))
    assert lost[planted].all()
    assert not lost[~planted & (values != value)].any()
    assert lost[~planted].sum() < values[0].size


@pytest.mark.parametrize(
    ("make", "convert"),
    [
        (kelvin, lambda v: v - 273.15),
        (pressure, lambda v: v * 100),
        (pressure, lambda v: v * 9.81),
        (noise, lambda v: v / 1000),
        (rain, lambda v: v * 86400),
    ],
)
@pytest.mark.parametrize("stop", [96, None])
def test_units_that_change_are_refused_with_the_place(make, convert, stop):
    values = make(np.random.default_rng(0))
    values[60:stop] = convert(values[60:stop])
    with pytest.raises(xpcf.InputError, match="units of 'v' seem to change at 2005-01"):
        labelled(values).pcf.proxies()
    with pytest.raises(xpcf.InputError, match="units of the series seem to change at 6"):
        left_out_of_series(values[:, 3, 3])


@pytest.mark.parametrize("where", [np.s_[111:], np.r_[20:40, 70:90]])
def test_a_few_steps_of_pressure_in_other_units_are_refused(where):
    values = pressure(np.random.default_rng(0))[:, 3, 3]
    values[where] *= 100
    with pytest.raises(xpcf.InputError, match="jump by a factor of about 100"):
        left_out_of_series(values)


def test_zeros_are_false_in_kelvin_but_not_in_what_is_made_from_it():
    field = labelled(kelvin(np.random.default_rng(0)), units="K")
    land = (field.lat > 0).broadcast_like(field).transpose(*field.dims)
    np.testing.assert_array_equal(left_out(field.where(~land, 0)), land)
    for derived in (field > 290, (field - 290).where(field > 295, 0), 0 * field):
        assert not left_out(derived.assign_attrs(units="K")).any()


def test_flags_outside_the_valid_range_are_left_out(tmp_path):
    counts, planted = (2.5 * ice(np.random.default_rng(0))).round(), scattered(0.02)
    flagged = np.where(planted, 251 + STEP % 4, counts)
    packed = labelled(flagged.astype("i2"), scale_factor=0.004, valid_range=np.int16([0, 250]))
    packed.to_netcdf(tmp_path / "ice.nc")
    expected = labelled(np.where(planted, np.nan, counts * 0.004)).pcf.area_mean()
    unpacked = labelled(flagged * 0.004, valid_max=1)
    for field in (packed, xr.load_dataarray(tmp_path / "ice.nc"), unpacked):
        np.testing.assert_allclose(field.pcf.area_mean(), expected)


@pytest.mark.parametrize(
    ("offset", "valid"), [(273.15, [150, 350]), (273.15, [0, 400]), (0, [230, 295]), (0, "any")]
)
def test_a_valid_range_that_is_wrong_loses_nothing(offset, valid):
    field = labelled(kelvin(np.random.default_rng(0)) - offset, valid_range=valid, units="K")
    assert not left_out(field).any()


def test_each_level_is_judged_by_its_own_spread():
    planted = scattered(0.005)
    heights = [labelled(h + 60 * noise(np.random.default_rng(h))) for h in (100, 5500)]
    field = xr.concat([heights[0], heights[1].where(~planted, 0)], "level")
    np.testing.assert_array_equal(left_out(field), [0 * planted, planted])


def test_a_wild_value_is_counted_and_leaves_the_effect(grid):
    wild = xr.zeros_like(grid.field, bool)
    wild[17, 4, 5] = True
    lazy, store = counted(grid.assign(field=grid.field.where(~wild, 1e6)))
    result = fit(lazy)
    assert store.reads == 4
    assert shift(result, fit(grid.assign(field=grid.field.where(~wild)))) < 1e-6
    assert result.report["fields"]["field"]["notes"] == [
        "1e+06 was read as missing (at 1981-06-01), being far from all the rest"
    ]
    xr.testing.assert_allclose(result.transform(lazy), result.confounders, atol=1e-7)


def test_a_netcdf_3_file_that_is_cut_short_is_refused_or_loses_its_end(grid, tmp_path):
    path, sound = tmp_path / "cut.nc", grid.field - 280
    options = {"format": "NETCDF3_64BIT", "engine": "netcdf4", "unlimited_dims": "time"}
    xr.Dataset({"field": sound.variable}).to_netcdf(path, **options)
    path.write_bytes(path.read_bytes()[: -int(40.6 * sound[0].nbytes)])
    field = xr.load_dataarray(path, engine="netcdf4")
    with pytest.raises(xpcf.InputError, match=r"cut\.nc is cut short: the last 17%"):
        field.pcf.proxies()
    # Once the file is forgotten, the values still show it.
    result = fit(grid.assign(field=sound.copy(data=field.values)))
    assert result.report["dropped"] == {"empty in the field": 40}
    assert shift(result, fit(grid.isel(time=slice(199)))) < 0.3


@pytest.mark.filterwarnings("ignore:Consolidated", "ignore:The data type")
def test_an_absent_chunk_of_a_packed_store_is_left_out(grid, tmp_path):
    packing = {"dtype": "i2", "scale_factor": 0.002, "add_offset": 280.0, "_FillValue": -32768}
    grid.chunk(time=24, lat=6, lon=12).to_zarr(tmp_path, zarr_format=3, encoding={"field": packing})
    expected = xr.open_zarr(tmp_path).load()
    expected.field[48:72, :6, 12:] = np.nan
    (tmp_path / "field/c/2/0/1").unlink()
    assert shift(fit(xr.open_zarr(tmp_path)), fit(expected)) < 0.01


@settings(max_examples=12)
@given(
    st.sampled_from([(rain, 99.9, False), (rain, -999, True), (kelvin, 0, True), (ice, 0, False)]),
    st.tuples(st.integers(30, 120), st.integers(5, 16), st.integers(7, 20)),
    st.permutations(["time", "lat", "lon"]),
)
def test_any_chunks_give_the_same_means(case, chunks, dims):
    make, value, is_damage = case
    values = make(np.random.default_rng(0))
    values[[8, 77][: 1 + is_damage], 8, 3] = value
    field = labelled(values, units="K" if make is kelvin else "1")
    sound = field.where((field != value) | (not is_damage))
    lazy = field.chunk(dict(zip(field.dims, chunks, strict=True))).transpose(*dims)
    box = {"lat": (0, 15), "lon": (10, 15)}
    cells = sound.sel(lat=slice(0, 15), lon=slice(10, 15)).astype(float)
    mean = cells.weighted(np.cos(np.radians(cells.lat))).mean(["lat", "lon"])
    for each in (field, lazy):
        np.testing.assert_allclose(each.pcf.area_mean(**box), mean, rtol=1e-6)
        september = each.pcf.seasonal_mean("Sep").transpose(..., "lat", "lon")
        np.testing.assert_allclose(september, sound[8::12])


def test_means_of_dask_arrays_read_nothing_until_asked():
    store = Counted(kelvin(np.random.default_rng(0)))
    field = labelled(da.from_array(store, (30, 8, 10), name=False, meta=np.empty((0, 0, 0), "f4")))
    means = field.pcf.area_mean(), field.pcf.seasonal_mean("JJA")
    assert store.reads == 0
    # One read to judge and one to average, so that no chunk waits in memory for the verdict.
    assert means[0].compute().notnull().all()
    assert store.reads == 2
    np.testing.assert_allclose(field[0].pcf.area_mean(), means[0][0])


@pytest.mark.parametrize("code", [-999, -9999, -99.9, -99.99, 1e20, 9.96921e36, -9.99e8, 32767])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_codes_are_masked_in_a_few_values(code, dtype):
    masked = mask_codes(np.array([[2, code, 4], [code, np.nan, -3]], dtype))
    np.testing.assert_array_equal(masked, [[2, np.nan, 4], [np.nan, np.nan, -3]])


@pytest.mark.parametrize(
    "values",
    [[999, 1003, 1020], [990, 999.9], [-99.9, -90, 40], [2e21, 8e21], [99.9, 130, 210], []],
)
def test_real_values_that_resemble_codes_stay(values):
    np.testing.assert_array_equal(mask_codes(np.array(values)), values)


def test_a_seasonal_mean_dates_a_change_of_units():
    time = xr.date_range("1950-01-01", periods=120, freq="MS")
    kelvin = 285 + np.random.default_rng(0).normal(size=120)
    kelvin[60:] -= 273.15
    with pytest.raises(xpcf.InputError, match="change at 1955-01"):
        xr.DataArray(kelvin, {"time": time}, name="t").pcf.seasonal_mean("JJA")


def test_an_anomaly_that_lingers_near_zero_keeps_its_units():
    for persistence in (0.8, 0.95):
        for seed in [*range(200), *range(10_000, 10_100)]:
            ds = xpcf.datasets.simulate_paper(
                100, persistence=persistence, n_proxies=1, random_state=seed
            )
            for series in (ds.treatment, ds.outcome):
                assert unit_change(series.values[:, None]) is None


@pytest.mark.parametrize("code", [-32768, -32767, 32767, 65535])
def test_an_integer_limit_is_a_code_after_conversion_in_single_precision(code):
    kelvin = np.append(np.linspace(280, 290, 100), code).astype("f4")
    assert np.flatnonzero(np.isnan(mask_codes(kelvin - np.float32(273.15)))).tolist() == [100]
