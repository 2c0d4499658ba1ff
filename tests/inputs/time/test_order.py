"""Seasons and water years: their months, and their causal order."""

import numpy as np
import pytest
import xarray as xr
from helpers import shift
from time_records import (
    paired,
    point,
    read,
    record,
    remedy,
)

import xpcf
from xpcf.inputs.calendars import Season
from xpcf.inputs.time.matching import match
from xpcf.inputs.time.years import describe, require_causal_order


@pytest.mark.parametrize(
    ("freq", "months"), [("YS-OCT", "ONDJFMAMJJAS"), ("YS-JUL", "JASONDJFMAMJ")]
)
@pytest.mark.parametrize("other", [{"stamp": "last day", "bounds": False}, {"stamp": "middle"}])
def test_water_years(freq, months, other):
    opening, other = record(freq, bounds=False), record(freq, **other)
    named = remedy(opening, other, r'\.assign_coords\(.*?"\)\)')(opening, "DJF", months)
    assert paired(named, other) == {0}
    last = {"YS-OCT": "Y-SEP", "YS-JUL": "Y-JUN"}[freq]
    assert paired(point(opening).x.to_series().to_period(last), other) == {0}


class TestOrder:
    months = record("MS", n=120, bounds=False)

    def check(self, *seasons, field_lag=0, lag=0):
        field, *series = (
            read(self.months.x.pcf.seasonal_mean(s) if isinstance(s, str) else s)[1]
            for s in seasons
        )
        require_causal_order(*(match(field, each) for each in series), field_lag, lag)

    @pytest.mark.parametrize(
        ("seasons", "lags"),
        [
            (("OND", "OND", "DJF"), {"lag": 1}),
            (("SON", "DJF", "DJF"), {"field_lag": 1}),
            (("SON", "JJA", "MAM"), {"field_lag": 1, "lag": 1}),
            (("JJA", "JJA", "May"), {"lag": 1}),
        ],
    )
    def test_the_lags_that_the_refusal_gives_are_accepted(self, seasons, lags):
        call = ", ".join(f"{name}={value}" for name, value in lags.items())
        with pytest.raises(xpcf.InputError, match=f"Pass {call},"):
            self.check(*seasons)
        self.check(*seasons, **lags)

    @pytest.mark.parametrize(
        "seasons", ["NDJFM DJF DJF", "ANN DJF ANN", "DJF ANN DJF", "DJF MAM JJA", "JFM JFM DJF"]
    )
    def test_seasons_that_overlap_or_follow_are_accepted(self, seasons):
        assert self.check(*seasons.split()) is None

    def test_stamps_show_the_season_unless_they_may_label_a_year(self):
        for freq, stamp in (("YS", "start"), ("YS", "middle"), ("YS", "last day")):
            self.check(record(freq, stamp, bounds=False), "DJF", "DJF")
        with pytest.raises(xpcf.InputError, match="field_lag=1"):
            self.check(record("YS-SEP", bounds=False), "DJF", "DJF")

    def test_lags_count_one_unit(self):
        march = self.months.x.pcf.seasonal_mean("Mar")
        self.check(march, march, self.months, lag=3)
        with pytest.raises(xpcf.InputError, match="count years"):
            self.check(march, self.months, march, lag=3)

    def test_a_record_is_described_by_its_own_season_and_years(self):
        winters = read(self.months.x.pcf.seasonal_mean("DJF"))[1]
        assert describe(winters, np.array([-1, 1, 2])) == "DJF 1983 to 1984"
        assert describe(read(record("YS-OCT"))[1], np.arange(2)) == "ONDJFMAMJJAS 1982 to 1983"
        assert describe(read(self.months)[1], np.arange(2)) == "1981-01 to 1981-02"


@pytest.mark.parametrize(
    ("name", "first", "months"),
    [("JJA", 6, [5, 6, 7]), ("NDJ", 11, [-2, -1, 0]), ("Dec", 12, [11]), ("ANN", 1, range(12))],
)
def test_season_names(name, first, months):
    season = Season.parse(name.lower())
    assert (season.name, season.first, list(season.months)) == (name, first, list(months))


def test_a_december_field_pairs_with_a_march_outcome(grid):
    months = record("MS", n=120, bounds=False)
    assert paired(months.sel(time=months.time.dt.month == 12), months, 3) == {3}
    assert paired(months.pcf.seasonal_mean("Jan"), months, 2) == {2}
    for means in (months.resample(time="YS-DEC").mean(), months.pcf.seasonal_mean("DJF")):
        with pytest.raises(xpcf.InputError, match="frequencies differ"):
            paired(means, months)
    december, later = grid.field[11:-1:12], grid.outcome.shift(time=3)
    lagged = december.pcf.fit(grid.treatment, later, lag=3, history=0)
    assert shift(lagged, december.pcf.fit(grid.treatment, grid.outcome, history=0)) < 1e-6


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_daily_seasons_from_year_1(calendar):
    days = xr.date_range("0001-01-01", periods=800, calendar=calendar, use_cftime=True)
    winters = xr.DataArray(days.year + (days.month == 12.0), {"time": days}).astype(float)
    assert winters.pcf.seasonal_mean("DJF").to_series().to_dict() == {2: 2, 3: 3}


def test_seasons_listed_in_a_file_keep_their_months(tmp_path):
    names = ["MAM", "JJA", "SON", "DJF"]
    rows = [f"{names[i % 4]} {1981 + (i + 1) // 4} {i}" for i in range(12)]
    (tmp_path / "all.txt").write_text("\n".join(rows))
    (tmp_path / "autumns.txt").write_text("\n".join(rows[2::4]))
    assert paired(record("QS-DEC", bounds=False), xpcf.read_series(tmp_path / "all.txt")) == {0}
    assert read(xpcf.read_series(tmp_path / "autumns.txt"))[1].season.name == "SON"


def test_a_fit_names_its_seasons_and_keeps_them_in_order(grid):
    autumn, winter = grid.pcf.seasonal_mean("OND"), grid.outcome.pcf.seasonal_mean("DJF")
    with pytest.raises(xpcf.InputError, match=r"outcome.*precedes.*Pass lag=1"):
        autumn.pcf.fit("treatment", winter, rank=1)
    summary = str(autumn.pcf.fit("treatment", winter, rank=1, lag=1))
    assert "OND 1980 to 1998" in summary
    assert "DJF 1981 to 1999" in summary
