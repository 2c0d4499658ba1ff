"""Files in the forms that climate centres publish: real ones, and look-alikes with made-up data."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from xpcf.errors import InputError
from xpcf.inputs.series_files.reader import read_series

NAN = np.nan
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
PAIRS = [(MONTHS[i - 1] + MONTHS[i]).upper() for i in range(12)]
VALUES = np.random.default_rng(1).normal(size=(4, 12)).round(2)
HEADER = "Year" + "".join(f"{month:>7}" for month in MONTHS) + "\n"


def across(values=VALUES, cell="{:7.2f}", year="{}", first=2000):
    return "".join(
        year.format(first + i) + "".join(map(cell.format, row)) + "\n"
        for i, row in enumerate(values)
    )


def offered(read, text):
    with pytest.raises(InputError, match="several value columns") as error:
        read(text)
    return re.findall(r"'(.*?)'", str(error.value))


STATION = """\
Nowhere Point
Location 1000E 2000N, Lat 50.1 Lon -1.2, 25m amsl
A * marks an estimate for the month, and --- a gap.
   yyyy  mm   tmax    rain     sun
              degC      mm   hours
   2000  10   12.5    80.1     ---
   2000  11    9.0*   61.0    70.2#
   2000  12    6.5    99.9    41.0#  Provisional
   2001   1    5.5    40.2    55.5   Moved 200 m north
Site closed
"""
SATELLITE = """\
 Year Mo Globe  Land Ocean   NH   Land Ocean
 2000 12  0.10  0.20  0.30 -0.40  0.50  0.60
 2001  1  0.11  0.21  0.31 -0.41  0.51  0.61
 Year Mo Globe  Land Ocean   NH   Land Ocean

 Trend    0.01  0.02  0.03  0.04  0.05  0.06

  NOTE: the base is 1991-2020
"""
DAILY = """\
 Values for each day, up to "today"
 year, month, day, PC1, PC2, phase.  Missing Value= 1.E36 or 999
    2000     2    28   1.25000    -3.5000E-02     5   Method_04:_winds
    2000     2    29   1.0E+36     1.0E+36      999   Missing_value
    2000     3     1  -0.50000     0.75000        6   Method_14:_winds
"""
GROUPED = """\
% Means by month
%                 Monthly          Annual
% Year, Month, Anomaly, Unc.,   Anomaly, Unc.

  2000     1    0.101  0.301       NaN    NaN
  2000     2   -0.102  0.302     0.502  0.702
"""
GAS = """\
# Means for each month of the year
#            decimal       monthly    de-season  #days  st.dev
#             date         average     alized          of days
 2000    3   2000.2027      370.10      368.90     -1   -9.99
 2000    4   2000.2877      371.20      369.00     25    0.40
"""
WEEKLY = """\
 Weekly data

                Box1+2       Box3
 Week          SST SSTA     SST SSTA
 05JAN2000     23.1-0.5     24.2 0.3
 12JAN2000     23.6 0.1     24.4-0.2
"""
TWO_WORDS = """\
yyyy mm    A/B    C   Expl. Var.

2000  1   0.10-99.90   80.0
2000  2  -0.20  1.30   55.5
"""
HOLES = """\
year     a     b     c
2000   1.0   2.0   3.0
2001         2.1   3.1
2002   1.21002.2   3.2
2003   1.3   2.3   3.3
"""
LISTS = """\
Year, Month, Day,     Extent,    Missing, Source Data
YYYY,    MM,  DD, 10^6 sq km, 10^6 sq km, Files: see the web site
2000,    01,  30,     13.100,      0.000, ['/2000.01.30/a.bin']
2000,    01,  31,     13.200,      0.000, ['/2000.01.31/a.bin', '/2000.01.31/b.bin']
2000,    02,  01,     13.300,      0.000,"['/2000.02.01/a.bin', '/2000.02.01/b.bin']"
"""
SUNSPOTS = "2000 11 2000.873  150.1  9.1   400\n2000 12 2000.958  140.2  8.2   390 *\n"
GAUGE = "# STN,YYYYMMDD,   TG,   RH\n#\n  111,20000101,   51,     \n  111,20000102,  -12,    3\n"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (STATION, "tmax|rain|sun"),
        (SATELLITE, "Globe|Globe Land|Globe Ocean|NH|NH Land|NH Ocean"),
        (DAILY, "PC1|PC2|phase"),
        (GROUPED, "Monthly Anomaly|Monthly Unc.|Annual Anomaly|Annual Unc."),
        (GAS, "monthly average|de-season alized|#days|st.dev of days"),
        (WEEKLY, "Box1+2 SST|Box1+2 SSTA|Box3 SST|Box3 SSTA"),
        (TWO_WORDS, "A/B|C|Expl. Var."),
        (LISTS, "Extent|Missing"),
        (GAUGE, "STN|TG|RH"),
        ("year  Sea ice  Snow cover\n2000 1 2\n2001 3 4", "Sea ice|Snow cover"),
        ("year a b phase\n2000 1 2 warm\n2001 3 4 cold", "a|b"),
    ],
)
def test_column_names(read, text, names):
    assert offered(read, text) == names.split("|")


@pytest.mark.parametrize(
    ("text", "column", "last", "values", "units"),
    [
        (STATION, "tmax", "2001-01-01", [12.5, 9, 6.5, 5.5], "degC"),
        (STATION, "sun", "2001-01-01", [NAN, 70.2, 41, 55.5], "hours"),
        (SATELLITE, "NH Ocean", "2001-01-01", [0.6, 0.61], None),
        (DAILY, "PC2", "2000-03-01", [-0.035, NAN, 0.75], None),
        (DAILY, "phase", "2000-03-01", [5, NAN, 6], None),
        (GROUPED, "Annual Anomaly", "2000-02-01", [NAN, 0.502], None),
        (GAS, "monthly average", "2000-04-01", [370.1, 371.2], None),
        (WEEKLY, "Box3 SSTA", "2000-01-12", [0.3, -0.2], None),
        (TWO_WORDS, "C", "2000-02-01", [NAN, 1.3], None),
        (HOLES, "a", "2003", [1, NAN, 1.2, 1.3], None),
        (HOLES, "b", "2003", [2, 2.1, 1002.2, 2.3], None),
        (LISTS, "Extent", "2000-02-01", [13.1, 13.2, 13.3], "10^6 sq km"),
        (SUNSPOTS, "4", "2000-12-01", [150.1, 140.2], None),
        ("p,time\n1013.2,2000.0\n1013.4,2000.083", None, "2000-02-01", [1013.2, 1013.4], None),
        ("time,x\n2000-01-01 6,1\n2000-01-01 6 pm,2", None, "2000-01-01", [1, 2], None),
        ("2000 0.5 SON\n2001 0.6 SON", None, "2001-10-01", [0.5, 0.6], None),
        ("Year Raw Lowess(5)\n2000 1 2", "Lowess(5)", "2000", [2], None),
        ("x,Month,Year\nmm,MM,YYYY\n5,12,2000\n6,1,2001", None, "2001-01-01", [5, 6], "mm"),
        (GAUGE, "TG", "2000-01-02", [51, -12], None),
        ("year,x\n2000,1\n2001,2\n2002,3,Provisional", None, "2002", [1, 2, 3], None),
    ],
)
def test_values(read, text, column, last, values, units):
    series = read(text, column)
    assert_array_equal(series, values)
    assert str(series[series.dims[0]].values[-1])[:10] == last
    assert series.attrs.get("units") == units


@pytest.mark.parametrize(
    "text",
    [
        f"1900-1999 SMITH (1999)\n2000 ON JONES ET AL. (2004)\n\n{HEADER}{across()}",
        f"{HEADER}{across(VALUES[:2])}\n{HEADER}{across(VALUES[2:], first=2002)}{HEADER}",
        f"{HEADER}{'-' * 88}\n{across()}{'-' * 88}\nMean{'   0.00' * 12}\n",
        f"{HEADER}{across(year='{}**')}\n** From another analysis\n",
        "YEAR    " + "  ".join(PAIRS) + "\n" + across(cell="\t{}"),
        f"{HEADER.replace('Year', '    ')}{across()}",
        f"STN,YYYY,{','.join(MONTHS)},YEAR\n" + across(np.c_[VALUES, 1:5], ",{}", "111,{}"),
    ],
)
def test_months_across(read, text):
    series = read(text)
    assert_array_equal(series, VALUES.ravel())
    assert_array_equal(series.time, np.arange("2000-01", "2004-01", dtype="M8[M]"))


def test_an_unfinished_row_goes_by_position(read):
    table = HEADER[:-1] + "    JJA    Ann\n" + across(np.c_[VALUES, 1:5, 5:9])
    text = table + "2004" + "   0.50" * 9 + " " * 21 + "   7.00"
    assert_array_equal(read(text)[-12:], [0.5] * 9 + [NAN] * 3)
    assert_array_equal(read(text, "JJA"), [1, 2, 3, 4, 7])
    with pytest.raises(InputError, match="line 6"):
        read(re.sub(" +", " ", text))


@pytest.mark.parametrize(
    "text",
    [
        f"WIND\nORIGINAL\n\n{HEADER}{across()}\nWIND\nANOMALY\n\n{HEADER}{across(-VALUES)}",
        f"# {HEADER}{across()}# The same, without ice\n# {HEADER}{across(-VALUES)}",
        f"North\n{HEADER}{across()}South\n{HEADER}{across(-VALUES, first=2004)}",
        f"{across()}\n{across(-VALUES)}",
        "".join(
            across([[*row, row.mean()]], first=year) + across([-row], first=year)
            for year, row in enumerate(VALUES, 2000)
        ),
    ],
)
def test_one_of_several_tables_must_be_chosen(read, text):
    for table in (None, 0, 3):
        with pytest.raises(InputError, match=r"table=1 \(line \d+.* or table=2 \(line \d+"):
            read(text, table=table)
    assert_array_equal(read(text, table=1), VALUES.ravel())
    assert_array_equal(read(text, table=2), -VALUES.ravel())


@pytest.mark.parametrize("row", range(4))
@pytest.mark.parametrize(
    "slip",
    [
        lambda line: "2OOO" + line[4:],
        lambda line: "none" + line[4:],
        lambda line: "XXXX" + line[4:],
        lambda line: line[4:],
        lambda line: line[:18] + "   0.x1" + line[25:],
        lambda line: line[:18] + "   0.11" + line[18:],
        lambda line: line[:18] + "   0 11" + line[25:],
        lambda line: line[:18] + "  wrong" + line[18:],
        lambda line: line[:18] + line[25:] + "  Provisional",
    ],
)
@pytest.mark.parametrize("header", ["", HEADER], ids=["bare", "headed"])
def test_a_mistyped_row_is_refused_by_its_line(read, header, slip, row):
    lines = across().splitlines()
    lines[row] = slip(lines[row])
    with pytest.raises(InputError, match=f"line {row + 1 + bool(header)}:"):
        read(header + "\n".join(lines))


@pytest.mark.parametrize(
    ("text", "column", "line"),
    [
        (HEADER + across(VALUES[:2]) + across([VALUES[2, 1:], VALUES[3]], first=2002), None, 4),
        ("2000 0.1E-01\n2001 0.2 E-01\n2002 0.3E-01", None, 2),
        (STATION.replace("    6.5", ""), "tmax", 8),
        (SATELLITE.replace("  0.21", ""), "Globe Land", 3),
        ("year,x,note\n2000,1,wet\n2001,2,5,dry\n2002,3,wet", "x", 3),
    ],
)
def test_cells_that_moved_are_not_read_under_another_name(read, text, column, line):
    with pytest.raises(InputError, match=f"line {line}:"):
        read(text, column)


def cut(path, first, width, count):
    """Read fixed-width numbers, at places counted in the file, from rows that open with a year."""
    rows = [line for line in path.read_text().splitlines() if re.match(r" ?\d{4} +-?\d", line)]
    cells = [[row[first + i * width :][:width].strip(" *") for i in range(count)] for row in rows]
    table = np.array([[c if c.strip("-") else NAN for c in row] for row in cells], dtype=float)
    return np.where(np.isin(table, [-99.9, -99.99]), NAN, table)


@pytest.mark.parametrize(
    ("name", "year", "first", "width", "columns"),
    [
        ("metoffice_uk_tmax.txt", 1884, 4, 7, {"win": (88, 8, "DJF"), "ann": (120, 8, "ANN")}),
        ("cetml1659on.dat", 1659, 8, 6, {"YEAR": (80, 9, "ANN")}),
        ("gistemp_global.txt", 1880, 5, 5, {"J-D": (66, 6, "ANN"), "DJF": (77, 6, "DJF")}),
    ],
)
def test_real_tables_of_months(data, name, year, first, width, columns):
    path = data / "series" / name
    monthly = read_series(path)
    assert_array_equal(monthly, cut(path, first, width, 12).ravel())
    assert_array_equal(
        monthly.time, np.datetime64(f"{year}-01") + np.arange(monthly.size, dtype="m8[M]")
    )
    for column, (start, size, season) in columns.items():
        series = read_series(path, column)
        assert_array_equal(series, cut(path, start, size, 1)[:, 0])
        assert (series.year[0], series.year.season) == (year, season)


def test_real_teleconnection_indices(data, read):
    path = data / "series/tele_index.nh"
    names = ["NAO", "EA", "WP", "EP/NP", "PNA", "EA/WR", "SCA", "TNH", "POL", "PT", "Expl. Var."]
    assert offered(read, path.read_text()) == names
    expected = np.c_[cut(path, 8, 6, 10), cut(path, 68, 7, 1)]
    for name in ("NAO", "TNH", "PT", "Expl. Var."):
        assert_array_equal(read_series(path, name), expected[:, names.index(name)])


def test_real_sea_ice_extent(data, read):
    path = data / "series/nsidc_extent_daily.csv"
    assert offered(read, path.read_text()) == ["Extent", "Missing"]
    extent = read_series(path, "Extent")
    raw = np.loadtxt(path, delimiter=",", skiprows=2, usecols=range(4))
    when = extent.time.dt
    assert_array_equal(np.c_[when.year, when.month, when.day, extent], raw)
    assert extent.units == "10^6 sq km"


def test_real_discharge_under_a_header_in_latin_1(data):
    path = data / "series/grdc_9104020.day"
    raw = np.loadtxt(path, delimiter=";", skiprows=41, usecols=2, encoding="latin-1")
    assert_array_equal(read_series(path, "Original"), raw)


def test_real_peaks_under_a_row_of_formats(data):
    peaks = read_series(data / "series/usgs_peaks.txt", "peak_va")
    assert (peaks.size, peaks.sel(time="2006-06-26"), peaks.attrs) == (20, 12700, {})


@pytest.mark.parametrize("time", [None, "date"])
def test_real_dates_beside_a_count_of_months(data, time):
    soi = read_series(data / "series/soi.nc", "DSOI", time=time)
    assert_array_equal(soi.time, np.arange("1880-01", "1996-01", dtype="M8[M]"))
