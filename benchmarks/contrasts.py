"""Coverage of a curve's contrasts, and the size and power of its test of a straight line."""

import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from common import arguments, each, run_parts, table
from short_records import EFFECT, HEIGHT, SST, WINTER, planted, real_field
from worlds import WORLDS, Series, World, red, remembered, sources, static, true_response

import xpcf

# The slope is steeper by this much above 0 than below it.
KINK = 0.5


def uneven(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    """Let the outcome be noisier the larger the treatment, as rain is in an El Niño."""
    x = u + red(e, push)
    return x, 0.5 * x - u + np.exp(0.4 * x - 0.3) * red(f)


# Each with its months, and with how a kink's action carries on in the outcome.
CLIMATES: dict[str, tuple[World, int, Callable[[Series], Series] | None]] = {
    "static": (static, 480, np.asarray),
    "static, ten years": (static, 120, np.asarray),
    "uneven variance": (uneven, 480, np.asarray),
    "the outcome remembers": (WORLDS["the outcome remembers"], 480, remembered),
    "feedback": (WORLDS["feedback"], 480, None),
    "threshold": (WORLDS["threshold"], 480, None),
    "static, 40 cells": (static, 480, None),
}
CELLS = {"static, 40 cells": 40}
# Drivers planted in short records of real fields.
SHORT = [
    ("none", HEIGHT),
    ("first mode", SST),
    ("strong, two cells", WINTER),
    ("strong, two cells", HEIGHT),
]


def climate(name: str, kink: float, seed: int) -> xr.Dataset:
    world, n, carried = CLIMATES[name]
    rng = np.random.default_rng([seed, list(CLIMATES).index(name)])
    field, driver = sources(rng, n, 0.8, CELLS.get(name, 200))
    x, y = world(driver, *rng.standard_normal((2, n)), np.zeros(n))
    y = y + carried(kink * np.maximum(x, 0)) if carried else y
    variables = {"field": (("time", "cell"), field), "x": ("time", x), "y": ("time", y)}
    return xr.Dataset(variables, {"time": xr.date_range("1980", periods=n, freq="MS")})


def draw(name: str, kink: float, seed: int) -> dict[str, Any]:
    curve = xpcf.dose_response(climate(name, kink, seed), "x", "y", progress=False)
    slope = true_response(CLIMATES[name][0], 0)[0]
    checks = {
        "f(1.5) - f(-1.5)": (curve.contrast(1.5, -1.5), 3 * slope + 1.5 * kink),
        "f(2) - f(0)": (curve.contrast(2, 0), 2 * slope + 2 * kink),
        "asymmetry at 1.5": (curve.asymmetry(1.5), 1.5 * kink),
    }
    covered = {key: float(t.lower <= truth <= t.upper) for key, (t, truth) in checks.items()}
    truth = "kink" if kink else "straight"
    return {"climate": name, "truth": truth, "called bent": float(curve.linearity < 0.05)} | covered


def report(draws: pd.DataFrame) -> None:
    rates = draws.drop(columns=["job", "end"]).groupby(["climate", "truth"], sort=False).mean()
    rows = [[*case, *row.map("{:.1%}".format)] for case, row in rates.iterrows()]
    table(["climate", "truth", *rates], rows)


def short_draw(driver: str, field: str, seed: int) -> dict[str, Any]:
    x, y, _ = planted(driver, field, seed)
    warnings.simplefilter("ignore", xpcf.OverlapWarning)
    case = {"climate": f"{driver}; {field}", "truth": "straight"}
    try:
        curve = real_field(field)[0].dose_response(x, y)
    except xpcf.InputError:  # A strong driver can leave next to nothing outside the field.
        return case | {"refused": 1.0}
    low, high = np.quantile(x, [0.15, 0.85])
    contrast = curve.contrast(high, low)
    return case | {
        "called bent": float(curve.linearity < 0.05),
        "contrast": float(contrast.lower <= EFFECT * (high - low) <= contrast.upper),
        "refused": 0.0,
    }


def main() -> None:
    args, seeds = arguments(__doc__, ["straight", "kink", "short"])
    bendable = [name for name, (*_, carried) in CLIMATES.items() if carried]
    cases = {"straight": product(CLIMATES, [0.0]), "kink": product(bendable, [KINK])}
    plans = {part: (draw, each(own, seeds), report) for part, own in cases.items()}
    run_parts("contrasts", args, plans | {"short": (short_draw, each(SHORT, seeds), report)})


if __name__ == "__main__":
    main()
