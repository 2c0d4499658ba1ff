"""The effect between seasonal means, in the worlds with memory."""

from functools import cache
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from changes import made
from common import table
from memory import FIELDS
from planted import default_effect, real_field
from worlds import WORLDS

import xpcf

# The years, or all that a real field has, and the seasons.
QUESTIONS = {
    "DJF": (None, "DJF"),
    "DJF, 45 years": (45, "DJF"),
    "OND on JFM": (None, {"treatment": "OND", "outcome": "JFM"}),
}
YEARS, RANKS = 70, (10, 20, 40, 80, 160, 300)
CASES = [
    (world, field, question)
    for field in FIELDS
    for question in QUESTIONS
    for world in ("static", "both remember", "reverse", "early driver")
]


@cache
def real(field: str, years: int | None) -> tuple[xpcf.Proxies, xr.DataArray]:
    cells, driver = real_field(FIELDS[field], reduced=False)
    last = slice(-12 * (years or YEARS + 7) - 6, None)
    return cells[last].pcf.proxies(progress=False), driver[last]


def truth(world: str, season: Any) -> float:
    """Add up what a push in each of three months does to the means of the two seasons."""
    later, rest = 3 * isinstance(season, dict), np.zeros(6)
    pushed = [WORLDS[world](rest, rest, rest, np.eye(6)[month]) for month in range(3)]
    x, y = np.array([(x[:3].mean(), y[later : later + 3].mean()) for x, y in pushed]).T
    return x @ y / (x @ x)


def draw(world: str, field: str, question: str, seed: int) -> dict[str, Any]:
    years, season = QUESTIONS[question]
    if FIELDS[field]:
        proxies, u = real(field, years)
    else:
        time = xr.date_range("1950", periods=12 * (years or YEARS) + 6, freq="MS")
        proxies, u = made(seed, time, 0.8)
    e, f = np.random.default_rng([seed, len(world)]).standard_normal((2, len(u)))
    x, y = (u.copy(data=each) for each in WORLDS[world](u.values, e, f, 0 * e))
    effect, true = default_effect(proxies, x, y, season=season), truth(world, season)
    lower, upper = effect.interval(0.95)
    found = {"world": f"{world}; {question}", "column": field, "error": effect.value - true}
    if world == "static":
        means = default_effect(proxies, x, y, season=season, history=0)
        found["ratio"] = (upper - lower) / np.ptp(means.interval(0.95))
    return found | {"covered": float(lower <= true <= upper), "width": upper - lower}


def report(draws: pd.DataFrame) -> None:
    """Table the bias, the coverage, the width and, if static, that over the width from means."""
    means = draws.drop(columns="job").groupby(["world", "column"], sort=False).mean()
    cells = means.error.map("{:+.3f}".format) + means.covered.map(", {:.1%}".format)
    cells += means.width.map(", {:.2f}".format)
    cells += means.ratio.map(" ({:.2f})".format, na_action="ignore").fillna("")
    columns = list(draws.column.unique())
    table(["world", *columns], [[w, *cells[w].reindex(columns)] for w in draws.world.unique()])


def report_winter() -> None:
    """Table the effect between real Norwegian and Spanish winter rain, which should be near 0."""
    folder, rows = xpcf.datasets.data_folder(), []
    proxies = xr.load_dataarray(folder / "fields/slp_monthly_nh.nc").pcf.proxies(progress=False)
    rain = {
        name: xpcf.read_series(folder / f"series/crucy.v4.07.1901.2022.{name}.pre.per")
        for name in ("Norway", "Spain")
    }
    for x, y in permutations(rain):
        fits = [proxies.fit(rain[x], rain[y], season="DJF", rank=r) for r in (None, *RANKS)]
        effect, others = fits[0].effect, [float(each.effect.estimate) for each in fits[1:]]
        rows.append(
            [
                f"{x} on {y}",
                f"{fits[0].effects.estimate.sel(adjustment='none'):.2f}",
                f"{effect.estimate:.2f} ({effect.lower:.2f} to {effect.upper:.2f})",
                f"{min(others):.2f} to {max(others):.2f}",
            ]
        )
    table(["winter rain", "plain slope", "effect", f"at ranks {RANKS[0]} to {RANKS[-1]}"], rows)
