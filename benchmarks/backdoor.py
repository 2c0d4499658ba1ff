"""The default dose-response curve, with a confounder planted in 480 months of real pressure."""

import argparse
from collections.abc import Callable

import numpy as np
import xarray as xr
from calibration import autoregression
from common import table
from planted import ATLANTIC

from xpcf.datasets import data_folder

MONTHS = 480
Shape = Callable[[np.ndarray], np.ndarray]
# The effect, how the confounder acts on the outcome, and the lag-1 correlation of the noise.
CASES: dict[str, tuple[Shape, Shape, float]] = {
    "quadratic": (lambda a: a**2 / 2, lambda z: -z, 0.0),
    "quadratic, AR(1) 0.8 noise": (lambda a: a**2 / 2, lambda z: -z, 0.8),
    "sinusoidal": (lambda a: np.sin(1.5 * a), lambda z: -z, 0.0),
    "no effect": (lambda a: 0 * a, lambda z: -z, 0.0),
    "quadratic, confounder acts through its square": (lambda a: a**2 / 2, lambda z: z**2 / 2, 0.0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--noise", type=float, default=0.5, help="of the outcome")
    args = parser.parse_args()
    field = xr.load_dataarray(data_folder() / "fields/slp_monthly_nh.nc")[-MONTHS:]
    south, north = (field.sel(lat=lat, lon=lon, drop=True).astype(float) for lat, lon in ATLANTIC)
    z = (south - north).groupby("time.month").map(lambda month: month - month.mean())
    z, proxies, rows = z / z.std(), field.pcf.proxies(), []
    for name, (effect, push, rho) in CASES.items():
        scores = []
        for seed in range(args.first_seed, args.first_seed + args.draws):
            errors = autoregression(np.random.default_rng(seed), MONTHS, rho)
            x = 0.8 * z + 0.6 * errors[0]
            y = effect(x) + push(z) + args.noise * errors[1]
            at = float(x.mean()) + float(x.std()) * np.linspace(-2, 2, 41)
            curve, truth = (
                proxies.dose_response(x, y, at=at).curve,
                effect(at) + float(push(z).mean()),
            )
            misses = [((curve[key] - truth) ** 2).mean() for key in ("estimate", "unadjusted")]
            scores.append([*misses, ((curve.lower <= truth) & (truth <= curve.upper)).mean()])
        error, plain = np.median(scores, axis=0)[:2]
        rows.append([name, f"{error:.3f}", f"{plain:.3f}", f"{np.mean(scores, axis=0)[2]:.0%}"])
    table(["effect", "median squared error", "unadjusted", "band coverage"], rows)


if __name__ == "__main__":
    main()
