from itertools import product

import numpy as np
import pytest
import xarray as xr

import xpcf
from xpcf.inputs.calendars import Season
from xpcf.inputs.time.axis import Pairing, read_axis
from xpcf.inputs.time.years import require_causal_order
from xpcf.study.seasons import Seasons

DJF = Season.parse("DJF")
EVERY = [Season(first, length) for first in range(1, 13) for length in (1, 2, 3, 5, 12)]


@pytest.mark.parametrize(
    ("season", "field_lag", "expected"),
    [
        ("DJF", 0, "DJF 0 DJF 0 DJF"),
        ("DJF", 1, "SON 1 DJF 0 DJF"),
        ("MAM", 1, "DJF 0 MAM 0 MAM"),
        ("JJA", 3, "SON 1 JJA 0 JJA"),
        ("NDJFM", 1, "JJASO 1 NDJFM 0 NDJFM"),
        ("ANN", 2, "ANN 2 ANN 0 ANN"),
        ("Jan", 1, "Dec 1 Jan 0 Jan"),
        ({"outcome": "JJA"}, 1, "MAM 0 JJA 0 JJA"),
        ({"field": "MAM", "treatment": "OND", "outcome": "JFM"}, 1, "MAM 0 OND 1 JFM"),
        ({"field": "SON", "treatment": "OND"}, 0, "SON 0 OND 0 OND"),
        ({"field": "SON", "treatment": "OND"}, 1, "SON 1 OND 0 OND"),
        ({"field": "JAS", "treatment": "OND"}, 2, "JAS 1 OND 0 OND"),
        ({"field": "DJF", "treatment": "OND", "outcome": "DJF"}, 0, "DJF -1 OND 1 DJF"),
        ({"treatment": "DJF", "outcome": "OND"}, 0, "DJF 0 DJF -1 OND"),
        ({"treatment": "NDJFM", "outcome": "DJF"}, 0, "NDJFM 0 NDJFM 0 DJF"),
        ({"field": "ANN", "treatment": "DJF", "outcome": "ANN"}, 0, "ANN 0 DJF 0 ANN"),
        ({"field": "DJF", "treatment": "ANN", "outcome": "DJF"}, 0, "DJF 0 ANN 0 DJF"),
    ],
)
def test_seasons_are_put_in_causal_order(season, field_lag, expected):
    s = Seasons.of(season, field_lag)
    assert f"{s.field} {s.field_shift} {s.treatment} {s.outcome_shift} {s.outcome}" == expected


def test_every_combination_is_in_order_and_no_further_apart_than_it_must_be():
    def axis(season):
        years = xr.Variable("year", [2000, 2001], {"season": season.name})
        return read_axis(xr.Dataset(coords={"year": years}), "year", "it")

    axes = {season: axis(season) for season in EVERY}
    assert all(season == axes[season].season for season in EVERY)
    for treatment, other, lag in product(EVERY, EVERY, (0, 1)):
        names = {"field": other.name, "treatment": treatment.name, "outcome": other.name}
        s = Seasons.of(names, lag)
        pairs = (Pairing(axes[other], axes[each], []) for each in (treatment, other))
        require_causal_order(*pairs, s.field_shift, s.outcome_shift)
        cause = set(treatment.months)
        field, effect = (np.array(other.months) + 12 * n for n in (-s.field_shift, s.outcome_shift))
        assert cause & set(effect) or effect[-1] - 12 < min(cause)
        if lag:
            assert field[-1] < min(cause) <= field[-1] + 12
        else:
            assert cause & set(field) or field[0] + 12 > max(cause)


@pytest.mark.parametrize(
    ("season", "message"),
    [
        ({"treatment": "DJF", "response": "MAM"}, "unknown key 'response'"),
        ({"field": "DJF"}, "add 'treatment'"),
        ({"treatment": "winter"}, "'winter' is not known"),
        (["DJF", "MAM"], "is not known"),
    ],
)
def test_a_bad_season_is_refused(season, message):
    with pytest.raises(xpcf.InputError, match=message):
        Seasons.of(season, 0)
