import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from xpcf.errors import InputError
from xpcf.inputs.series_files.reader import MAX_TEXT_BYTES, read_series

NAN = np.nan
MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
MONTHLY = np.random.default_rng(0).normal(size=(6, 12)).round(2)


@pytest.fixture
def read_netcdf(tmp_path):
    def read_dataset(ds, *args, **options):
        ds.to_netcdf(tmp_path / "index.nc")
        return read_series(tmp_path / "index.nc", *args, **options)

    return read_dataset


def check(series, times, values):
    yearly = not isinstance(times[0], str)
    expected = np.array(times, dtype="int64" if yearly else "datetime64[s]")
    assert series.dims == ("year" if yearly else "time",)
    assert (series.dtype, series[series.dims[0]].dtype) == (np.float64, expected.dtype)
    assert_array_equal(series[series.dims[0]], expected)
    assert_array_equal(series, values)


def rows(*blocks, separator=" "):
    table = np.column_stack([2000 + np.arange(6), *blocks])
    return "".join(separator.join(f"{value:g}" for value in row) + "\n" for row in table)


def months(count):
    return list(np.arange("2000-01", count, dtype="datetime64[M]").astype(str))


@pytest.mark.parametrize(
    "text",
    [
        "date,rain\n2000-01-13,1.5\n2000-02-13,\n2000-03-13,-2\n",
        "\ufeffdate;rain\r\n13.01.2000;1,5\r\n13.02.2000;#N/A\r\n13.03.2000;-2\r\n",
        "date\train\r1/13/2000\t1.5\r2/13/2000\tNA\r3/13/2000\t−2\r",
        '"date","rain"\n"Jan 13, 2000","1,5"\n"Feb 13, 2000","-"\n"Mar 13, 2000","-2"\n',
        "Rain,,\nExported,2020-02-03,\n,,\n,date,rain\n,13 Jan 2000,1.5\n,,\n,13-Feb-2000,n/a\n"
        ",13th March 2000,-2\n,,\nSource: a gauge,,\n",
        "sep=;\nrain;date;note\n-2;2000/03/13;\n1.5;2000/01/13;wet\n#N/A;2000/02/13\n",
        "Year,Month,Day,rain\n2000,Jan,13,1.5\n2000,2,13,-999\n2000,03,13,-2\nTotal,,,-0.5\n",
        "# missing_value = -5\n# date rain\n20000113 0.15D+01\n20000213 -5\n20000313 -2.\n",
        "date rain\n2000-01-13 00:00 1.5\n2000-02-13 00:00 *** \n2000-03-13 00:00 -2\n",
        "time,rain\nUTC,mm\n2000-01-13T00:00:00Z,1.5\n2000-02-13T00Z,NaN\n2000-03-13T00:00Z,-2\n",
    ],
)
def test_spellings_of_one_table_give_one_series(read, text):
    series = read(text)
    check(series, ["2000-01-13", "2000-02-13", "2000-03-13"], [1.5, NAN, -2])
    assert series.name == "rain"


@pytest.mark.parametrize(
    ("december", "january"),
    [
        ("1499 12", "1500 1"),
        ("149912", "150001"),
        ("1499-12", "1500-01"),
        ("12/1499", "1/1500"),
        ("1499.9166", "1500.0000"),
        ("1499.96", "1500.04"),
        ("NDJ 1499", "DJF 1500"),
    ],
)
def test_months_are_stamped_on_the_first(read, december, january):
    header = "year month x\n" if december == "1499 12" else ""
    check(read(f"{header}{december} 0.5\n{january} 7\n"), ["1499-12", "1500-01"], [0.5, 7])


@pytest.mark.parametrize(
    ("text", "options", "times", "values"),
    [
        ("Year AD,x\n850,1\n851,2", {}, [850, 851], [1, 2]),
        ("year,x\n850,1\n851,2", {}, [850, 851], [1, 2]),
        (",year,x\n0,1950,1\n1,1951,2", {"column": "X"}, [1950, 1951], [1, 2]),
        ("1950.5 1\n1951.5 2", {}, [1950, 1951], [1, 2]),
        ("winter,DJF\n1999/00,1\n2000/01,2", {}, [2000, 2001], [1, 2]),
        ("year,DJF\n1950,1\n1951,2", {"winter_year": "december"}, [1951, 1952], [1, 2]),
        ("year,DJF\n1950,1\n1951,2", {"winter_year": "january"}, [1950, 1951], [1, 2]),
        ("x,when\n1990,1950\n1991,1951", {"time": "when"}, [1950, 1951], [1990, 1991]),
        ("rain,jaar\n1200,1950\n1300,1951", {}, [1950, 1951], [1200, 1300]),
        ("date,time,x\n2000-01-01,06:00,1", {}, ["2000-01-01T06"], [1]),
        ("year,x\n1950,-1\n1951,2", {"missing": -1}, [1950, 1951], [NAN, 2]),
        ("year,x\n1950,-9.99\n1951,2", {}, [1950, 1951], [NAN, 2]),
        ("year,x\n1950,-9.99\n1951,-9", {}, [1950, 1951], [-9.99, -9]),
        ("year;x\n1950;1,234\n1951;2", {"decimal": ","}, [1950, 1951], [1.234, 2]),
        ("year;x\n1950;1,234\n1951;2", {"decimal": "."}, [1950, 1951], [1234, 2]),
        ("year;x\n1950;1,234\n1951;0,500", {}, [1950, 1951], [1.234, 0.5]),
        ("year;x\n1950;1.234,5\n1951;2 000", {}, [1950, 1951], [1234.5, 2000]),
        ("a,b,c,year\n1,2,3,1950\n,,,1951", {"column": "a"}, [1950, 1951], [1, NAN]),
        ("1/2/2000,1\n1/3/2000,2", {"dayfirst": True}, ["2000-02", "2000-03"], [1, 2]),
        ("1/2/2000,1\n1/3/2000,2", {"dayfirst": False}, ["2000-01-02", "2000-01-03"], [1, 2]),
        ("Dec-99,1\nJan-00,2", {"first_year": 1950}, ["1999-12", "2000-01"], [1, 2]),
        ("2000 1 1 5\n2000 1 2 6", {}, ["2000-01-01", "2000-01-02"], [5, 6]),
        ("1/13/2000 12:00 AM,1\n1/13/2000 6:00 PM,2", {}, ["2000-01-13", "2000-01-13T18"], [1, 2]),
        ("SON 2000 1\nDJF 2000 2\nMAM 2001 3", {}, ["2000-10", "2001-01", "2001-04"], [1, 2, 3]),
        ("SON 2000 1\nDJF 2001 2\nMAM 2001 3", {}, ["2000-10", "2001-01", "2001-04"], [1, 2, 3]),
        ("YR MON A ANOM B ANOM\n2000 1 1 2 3 4", {"column": "B ANOM"}, ["2000-01"], [4]),
    ],
)
def test_layouts_and_options(read, text, options, times, values):
    check(read(text, **options), times, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("year,x\n", "no row"),
        ("year,x\n1950,NA\n1951,-999", "every value is missing"),
        ("year,x\n1950,about 1\n1951,2\n1952,3", "line 2: 'about 1'"),
        ("year,x\n1950,1\n1951,2\n1952,inf", "line 4: 'inf'"),
        ("year,x\n195O,1\n1951,2\n1952,3", "line 2: '195O'"),
        ("195O,1\n1951,2\n1952,3", "line 1: '195O'"),
        ("year,x\n1950,1\n1951,2\n,3", "line 4: ''"),
        ("x,year\n1,1950\n2,1951\n#DIV/0!,1952", "line 4: '#DIV/0!'"),
        ("year,x\n1950,1\nnew gauge\n1951,2", "line 3: 'new gauge'"),
        ("year,x\n1950,1,5\n1951,2,5", "line 2: .* 3 cells where 2"),
        ("year,x\n1950,1\n1951,2\n1950,3", "line 4: duplicate time 1950, also at line 2"),
        ("year,a,b\n1950,1,2 mm\n1951,3,4 mm", "column= one of 'a', 'b'"),
        ("year;x\n1950;1,234\n1951;2", "line 2: '1,234' .* decimal="),
        ("year;x\n1950;0.5\n1951;1,234", "line 3: '1,234' .* decimal="),
        ("year;x\n1950;0,5\n1951;1,5\n1952;2.5", "line 4: '2.5'"),
        ("date,x\n01/01/2000,1\n01/02/2000,2", "line 3: '01/02/2000' .* dayfirst="),
        ("date,x\n13/01/2000,1\n01/14/2000,2", "line 3: '01/14/2000'"),
        ("date,x\nJan-50,1\nFeb-50,2", "first_year="),
        ("date,x\n36514,1\n36515,2", "line 2: '36514'"),
        ("year,month,x\n2000,12,1\n2000,13,2", "line 3: '13' is not a valid month"),
        ("year,month,day,x\n2001,2,28,1\n2001,2,29,2", "line 3: '29'"),
        ("year,quarter,x\n1950,1,5\n1950,2,6\n1950,3,7", "duplicate time 1950"),
        ("1950.01 1\n1950.02 2\n1950.03 3", "decimal year"),
        ("year,DJF\n1950,1\n1951,2", "winter_year="),
        ("DJF 2000 1\nJJA 2000 2\nMAM 2000 3\nDJF 2001 4", "winter_year="),
        (f"year {MONTHS[36:]} {MONTHS[:35]}\n{rows(MONTHLY)}", "OCT to SEP"),
        (f"1999 1 2 3\n{rows(MONTHLY)}", "line 1: .* 4 cells where 13"),
        ("year,x\n1950,1".encode("utf-16"), "UTF-8"),
        ("year;x\n1950;1\n1951;2\n1952;1\xa0234".encode("latin-1"), "line 4"),
        ("year,doy,x\n1950,1,5\n1950,2,6\n1950,3,7", "Days of the year.* pandas"),
        ("date,x\n1950001,5\n1950002,6", "Days of the year.* pandas"),
        ("USC00011084195001TMAX" + 31 * "  122  6", "GHCN.*read_fwf"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_bad_arguments(read, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv.*path"):
        read_series(tmp_path / "absent.csv")
    with pytest.raises(InputError, match=r"'c'.*'a', 'b'"):
        read("year,a,b\n1950,1,2", "c")
    with pytest.raises(InputError, match="winter_year must be"):
        read("year,a\n1950,1", winter_year="dec")
    with pytest.raises(InputError, match="10 MB"):
        read(b"1" * (MAX_TEXT_BYTES + 1))


@pytest.mark.parametrize(
    "text",
    [
        rows(MONTHLY),
        rows(MONTHLY, MONTHLY.mean(axis=1)),
        f"Nino 3.4\n 2000 2005\n{rows(MONTHLY)} -99.9\n 1981-2010 base\n",
        f"Index by year\n     {MONTHS}\n{rows(MONTHLY)}",
        "year;1;2;3;4;5;6;7;8;9;10;11;12\n" + rows(MONTHLY, separator=";").replace(".", ","),
        f"Year DJF JFM FMA MAM AMJ MJJ JJA JAS ASO SON OND NDJ\n{rows(MONTHLY)}",
    ],
)
def test_year_and_twelve_months(read, text):
    series = read(text)
    check(series, months(72), MONTHLY.ravel())
    assert series.name == "index"


@pytest.mark.parametrize("end", ["2006 0.5", "2006 0.5" + "-99.9" * 11, "2006 0.5 -4 -4\n -4\nend"])
def test_unfinished_last_year(read, end):
    check(read(rows(MONTHLY) + end), months(84), [*MONTHLY.ravel(), 0.5, *[NAN] * 11])


def test_names_and_units(read):
    march = read(f"# rain [mm/day] Gauge mean\n{rows(MONTHLY)}", "March")
    check(march, range(2000, 2006), MONTHLY[:, 2])
    assert march.attrs == {"units": "mm/day", "long_name": "Gauge mean"}
    for text in ("year,rain (mm)\n1950,1", "year,rain\n,[mm]\n1950,1"):
        series = read(text, "rain")
        assert (series.name, series.attrs) == ("rain", {"units": "mm"})


@pytest.mark.parametrize("divisor", [1, 3], ids=["total", "mean"])
def test_a_winter_carries_the_year_of_january(read, divisor):
    winters = ((MONTHLY[:-1, 11] + MONTHLY[1:, :2].sum(axis=1)) / divisor).round(2)
    for listed in ([-999, *winters], [*winters, -999]):
        series = read(f"YEAR {MONTHS} DJF\n{rows(MONTHLY, listed)}", "djf")
        check(series.dropna("year"), range(2001, 2006), winters)
        assert series.year.attrs == {"season": "DJF"}
    with pytest.raises(InputError, match="winter_year="):
        read(f"YEAR {MONTHS} DJF\n{rows(MONTHLY, MONTHLY[:, [0, 1, 11]].mean(axis=1))}", "DJF")


def test_netcdf_keeps_its_calendar_and_bounds(read_netcdf):
    edges = xr.date_range("2000-01-01", periods=4, freq="MS", calendar="360_day").values
    ds = xr.Dataset(
        {
            "sst": (("t", "lev"), np.float32([[1], [1e20], [-9.9]]), {"units": "K"}),
            "t_bnds": (("t", "nv"), np.column_stack([edges[:-1], edges[1:]])),
        },
        {"t": ("t", edges[1:], {"bounds": "t_bnds"})},
    )
    ds.t.encoding["units"] = "days since 2000-01-01"
    series = read_netcdf(ds.isel(t=[2, 0, 1]), missing=-9.9)
    assert (series.name, series.dims, series.attrs) == ("sst", ("time",), {"units": "K"})
    assert_array_equal(series, [1, NAN, NAN])
    assert_array_equal(series.time, edges[1:])
    assert_array_equal(series.period_start, edges[:-1])


@pytest.mark.parametrize(
    ("name", "stamps", "units", "times"),
    [
        ("Year", [1950.0, 1951.0], "1", [1950, 1951]),
        ("date", [19500101, 19500201], "1", ["1950-01", "1950-02"]),
        ("time", [0, 1], "months since 1950-01-01", ["1950-01", "1950-02"]),
    ],
)
def test_netcdf_with_numbers_for_times(read_netcdf, name, stamps, units, times):
    ds = xr.Dataset({"x": (name, [1, 2])}, {name: (name, stamps, {"units": units})})
    check(read_netcdf(ds), times, [1, 2])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"x": (("year", "lat"), np.eye(2))}, "'year': 2, 'lat': 2"),
        ({"x": ("year", [1, 2]), "y": ("year", [1, 2])}, "'x', 'y'"),
        ({"x": ("station", [1, 2])}, "no dates or years"),
        ({"x": ("year", [1, 2]), "year": [1950, 1950]}, "duplicate time 1950"),
        ({"x": ("time", [1, 2]), "time": ("time", [1950, 1951], {"units": "days"})}, "since"),
    ],
)
def test_netcdf_refusals(read_netcdf, variables, message):
    with pytest.raises(InputError, match=message):
        read_netcdf(xr.Dataset(variables))


@pytest.mark.parametrize(
    ("name", "column", "first", "last", "gaps"),
    [
        ("nao.data", None, "1948-01", "2024-12", 27),
        ("nao_station_monthly.txt", None, "1865-01", "2018-12", 8),
        ("nino34.long.anom.data.txt", None, "1870-01", "2019-12", 11),
        ("norm.nao.monthly.b5001.current.ascii", None, "1950-01", "2017-08", 0),
        ("oni.ascii.txt", "ANOM", "1950-01", "2017-05", 0),
        ("iersst_nino3.4a.txt", None, "1854-01", "2022-09", 0),
        ("enso_data.csv", "Nino34anom", "1982-01", "2021-04", 0),
    ],
)
def test_real_monthly_indices(data, name, column, first, last, gaps):
    series = read_series(data / "series" / name, column)
    assert_array_equal(
        series.time, np.arange(first, np.datetime64(last) + np.timedelta64(1, "M"), dtype="M8[M]")
    )
    assert series.isnull().sum() == gaps
    # The El Nino of 1997 and the negative NAO of February 2010.
    if "nao" in name:
        assert series.sel(time="2010-02-01") < -1.5
    else:
        assert series.sel(time="1997-11-01") > 2


@pytest.mark.parametrize("name", ["Greenland.tmp", "Sweden.tmp", "Norway.pre", "Spain.pre"])
def test_real_cru_winters_match_their_months(data, name):
    path = data / "series" / f"crucy.v4.07.1901.2022.{name}.per"
    monthly, winter = read_series(path), read_series(path, "DJF")
    rain = name.endswith("pre")
    totals = monthly.values[11:-1].reshape(-1, 12)[:, :3].sum(axis=1)
    assert_allclose(winter.sel(year=range(1902, 2023)), totals / (1 if rain else 3), atol=0.21)
    assert winter.units == ("mm" if rain else "degrees Celsius")


@pytest.mark.parametrize(("column", "season"), [("aut", "SON"), ("win", "DJF"), ("sep", "SEP")])
def test_columns_name_their_season(read, column, season):
    text = f"year {MONTHS.lower()} win spr sum aut\n{rows(MONTHLY, MONTHLY[:, :4])}"
    assert read(text, column, winter_year="january").year.attrs == {"season": season}
    assert read(f"year {MONTHS} sum\n{rows(MONTHLY, MONTHLY.sum(axis=1))}", "sum").year.attrs == {}


def test_real_yearly_files(data):
    paths = [*data.glob("series/*_son.csv"), *data.glob("summer_nao/*.csv")]
    assert len(paths) == 6
    for path in paths:
        check(
            read_series(path), range(1950, 2020), np.loadtxt(path, delimiter=",", skiprows=1)[:, 1]
        )
    text, netcdf = (read_series(data / "summer_nao" / f"nao_jja.{end}") for end in ("csv", "nc"))
    xr.testing.assert_allclose(text, netcdf, atol=1e-6)


@pytest.mark.parametrize("header", ["", "Date value\n", "Date         value\n"])
@pytest.mark.parametrize("form", ["{} {} 1950", "{1} {0}, 1950", " {} {} 1950 00:00"])
def test_dates_with_blanks_between_blanks(read, header, form):
    days = [(30, "Jan"), (31, "Jan"), (1, "February")]
    text = "".join(f"{form.format(*day)}  {i}.5\n" for i, day in enumerate(days))
    check(read(header + text), ["1950-01-30", "1950-01-31", "1950-02-01"], [0.5, 1.5, 2.5])


def test_the_parts_of_a_date_may_have_their_own_names(read):
    series = read("Day Month Year rain\n30 Jan 1950 1.5\n31 Jan 1950 2.5\n")
    check(series, ["1950-01-30", "1950-01-31"], [1.5, 2.5])
    assert series.name == "rain"


@pytest.mark.parametrize("year", ["7100", "195", "1053"])
def test_a_mistyped_year_is_an_error(read, year):
    with pytest.raises(InputError, match=f"line 5: '{year}' is out of order"):
        read(f"year,x\n1950,1\n1951,2\n1952,3\n{year},4\n1954,5\n1955,6\n")


def test_rows_may_come_in_any_order_and_after_a_break(read):
    check(read("year,x\n1951,2\n1950,1\n1952,3\n1953,4\n"), range(1950, 1954), [1, 2, 3, 4])
    check(read("year,x\n1900,1\n1951,2\n1952,3\n1953,4\n"), [1900, 1951, 1952, 1953], [1, 2, 3, 4])
