"""Coverage, power, error, recovery and false alarms of `xpcf.fit` with its default settings."""

import time
import warnings
from itertools import product
from typing import Any

import changes
import limits
import memory
import numpy as np
import pandas as pd
import seasons
import short_records
import xarray as xr
from common import arguments, each, run_parts, table
from planted import PLANTED, default_effect, real_field
from scipy import signal

import xpcf
from xpcf.datasets import load_summer_nao, simulate_paper
from xpcf.metrics import absolute_correlation

GAUSSIAN = {"distribution": "gaussian"}
NONE = {"roles": (6, 0, 6, 8)}
SIMULATED: dict[str, dict[str, Any]] = {
    "exponential, n = 100": {"n": 100},
    "exponential, n = 1000": {"n": 1000},
    "Gaussian, n = 100": {"n": 100, **GAUSSIAN},
    "Gaussian, n = 500": {"n": 500, **GAUSSIAN},
    "uniform, n = 500": {"n": 500, "distribution": "uniform"},
    "AR(1) 0.8, n = 100": {"n": 100, "persistence": 0.8},
    "AR(1) 0.8, n = 240": {"n": 240, "persistence": 0.8},
    "AR(1) 0.95, n = 240": {"n": 240, "persistence": 0.95},
    "AR(1) 0.95, n = 840": {"n": 840, "persistence": 0.95},
    "AR(1) 0.95, n = 840, 100 proxies": {"n": 840, "persistence": 0.95, "n_proxies": 100},
    "AR(1) 0.95, three months of 80 years": {"n": 960, "persistence": 0.95, "keep": "season"},
    "AR(1) 0.8, n = 400, 30% gaps": {"n": 400, "persistence": 0.8, "keep": "random"},
    "long memory (d = 0.4), n = 500": {"n": 500, "noise": "long"},
    "AR(1) 0.97 under white noise, n = 500": {"n": 500, "noise": "mixed"},
    "heteroskedastic, n = 100": {"n": 100, "noise": "uneven"},
    "heteroskedastic, n = 500": {"n": 500, "noise": "uneven"},
}
NAMING: dict[str, dict[str, Any]] = {
    "exponential, n = 1000": {"n": 1000},
    "uniform, n = 500": {"n": 500, "distribution": "uniform"},
    "exponential, n = 100": {"n": 100},
    "Gaussian, n = 500": {"n": 500, **GAUSSIAN},
    "Gaussian AR(1) 0 to 0.95, n = 4000": {
        "n": 4000,
        "n_proxies": 300,
        "persistence": "spread",
        **GAUSSIAN,
    },
    "none; exponential, n = 100": {"n": 100, **NONE},
    "none; exponential, n = 1000": {"n": 1000, **NONE},
    "none; Gaussian, n = 500": {"n": 500, **GAUSSIAN, **NONE},
    "none; AR(1) 0.8, n = 240": {"n": 240, "persistence": 0.8, **NONE},
}


def autoregression(rng: np.random.Generator, n: int, rho: float) -> np.ndarray:
    white = rng.standard_normal((2, n + 300))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], white)[:, 300:]


def noise_of(kind: str, rng: np.random.Generator, n: int) -> np.ndarray:
    """Return noise of variance 1 for the two series."""
    white = rng.standard_normal((2, n))
    if kind == "uneven":
        return np.array([white[0], white[1] * np.abs(white[0])])
    if kind == "mixed":
        return 0.6 * autoregression(rng, n, 0.97) + 0.8 * white
    lags = np.arange(1, 4 * n)
    weights = np.append(1, np.cumprod((lags - 0.6) / lags))
    weights /= np.linalg.norm(weights)
    return signal.fftconvolve(rng.standard_normal((2, 5 * n)), weights[None])[:, 4 * n : 5 * n]


def simulate(case: dict[str, Any], seed: int) -> xr.Dataset:
    settings, rng = dict(case), np.random.default_rng([seed, 1])
    noise, keep = settings.pop("noise", None), settings.pop("keep", None)
    if settings.get("persistence") == "spread":
        settings["persistence"] = rng.permutation(np.linspace(0, 0.95, 20))
    ds = simulate_paper(**settings, random_state=seed)
    if noise:
        errors, latents = noise_of(noise, rng, case["n"]), ds.latents.values
        x = latents[:, :7] @ rng.uniform(0.5, 1.5, 7) + errors[0]
        y = ds.effect * x + latents[:, 6:13] @ rng.uniform(0.5, 1.5, 7) + errors[1]
        ds = ds.assign(treatment=("sample", x), outcome=("sample", y))
    if keep:
        kept = ds.sample.values % 12 < 3 if keep == "season" else rng.random(case["n"]) > 0.3
        ds = ds.isel(sample=kept)
    return ds


def oracle(ds: xr.Dataset) -> float:
    design = np.column_stack([ds.treatment, ds.confounder, np.ones(ds.sizes["sample"])])
    return np.linalg.lstsq(design, ds.outcome.values)[0][0]


def coverage_draw(case: str, seed: int) -> dict[str, Any]:
    if case in PLANTED:
        proxies, z = real_field(case)
        errors = autoregression(np.random.default_rng(seed), z.size, 0.5 * ("time" in z.dims))
        x, truth, best = z + errors[0], 0.5, np.nan
        effect = default_effect(proxies, x, truth * x - z + errors[1])
    else:
        ds = simulate(SIMULATED[case], seed)
        truth, best = ds.effect, oracle(ds)
        effect = default_effect(ds.pcf.proxies(), ds.treatment, ds.outcome)
    lower, upper = effect.interval(0.95)
    return {
        "case": case,
        "covered": float(lower <= truth <= upper),
        "found": float(lower > 0),
        "error": effect.value - truth,
        "oracle": best - truth,
    }


def naming_draw(case: str, seed: int) -> dict[str, Any]:
    warnings.simplefilter("ignore", xpcf.OverlapWarning)
    ds = simulate(NAMING[case], seed)
    # The best candidate is asked for, and the roles say how many would have been reported.
    result = ds.pcf.fit("treatment", "outcome", n_confounders=1)
    found = (
        absolute_correlation(result.confounders, ds.confounder) if "confounder" in ds else np.nan
    )
    count = int((result.components.role == "confounder").sum())
    return {"case": case, "correlation": found, "count": count, "method": result.method}


def report_coverage(draws: pd.DataFrame) -> None:
    rows = []
    for case, group in draws.groupby("case", sort=False):
        rmse, best = np.sqrt((group[["error", "oracle"]] ** 2).mean())
        ratio = "" if np.isnan(best) else f"{rmse / best:.2f}"
        numbers = [
            f"{group.covered.mean():.1%}",
            f"{group.found.mean():.0%}",
            f"{group.error.mean():+.3f}",
            f"{rmse:.3f}",
            ratio,
        ]
        rows.append([case, *numbers])
    table(["case", "coverage", "found", "bias", "RMSE", "over the oracle's"], rows)


def report_naming(draws: pd.DataFrame) -> None:
    rows = []
    for case, group in draws.groupby("case", sort=False):
        median = "" if group.correlation.isna().all() else f"{group.correlation.median():.3f}"
        shares = [f"{share.mean():.1%}" for share in (group["count"] > 0, group["count"] == 1)]
        used = group.method.value_counts(normalize=True)
        rows.append([case, len(group), median, *shares, f"{used.index[0]} ({used.iloc[0]:.0%})"])
    table(
        ["case", "draws", "median correlation", "any reported", "exactly one", "usual method"], rows
    )


def report_summer() -> None:
    rows = []
    for field in ("slp", "z500"):
        ds, correlations, seconds = load_summer_nao(field), [], []
        for seed in range(10):
            start = time.perf_counter()
            result = ds.pcf.fit("mediterranean", "denmark", random_state=seed)
            seconds.append(time.perf_counter() - start)
            correlations.append(abs(float(result.compare(ds.nao).correlation[0])))
        rows.append([field, f"{min(correlations):.3f}", f"{seconds[0]:.2f}"])
    table(["summer field", "least correlation with the NAO, 10 seeds", "seconds, first fit"], rows)


def naming_jobs(seeds: range) -> list[tuple[str, int]]:
    # Medians of correlations settle with fewer draws than rates do.
    few = [case for case in NAMING if "none" not in case and NAMING[case]["n"] > 100]
    return [(c, s) for c in NAMING for s in (seeds[: len(seeds) // 4] if c in few else seeds)]


def main() -> None:
    parts = ["simulated", "planted", "worlds", "lags", "curves", "short", "changes", "naming"]
    args, seeds = arguments(__doc__, ["summer", "winter", *parts, "seasons", "limits"])
    short = [(driver, field) for driver, fields in short_records.CASES.items() for field in fields]
    changing = each(changes.CASES, seeds) + each([changes.SLOW_CASE], seeds[: len(seeds) // 3])
    plans = {
        "simulated": (coverage_draw, product(SIMULATED, seeds), report_coverage),
        "planted": (coverage_draw, product(PLANTED, seeds), report_coverage),
        "worlds": (memory.effect_draw, each(memory.CASES, seeds), memory.report),
        "lags": (memory.lag_draw, each(memory.LAGGED, seeds), memory.report),
        # A curve takes seconds, and a mean settles sooner than a rate.
        "curves": (memory.curve_draw, each(memory.CASES, seeds[: len(seeds) // 15]), memory.report),
        "short": (short_records.draw, each(short, seeds), short_records.report),
        "changes": (changes.draw, changing, memory.report),
        "seasons": (seasons.draw, each(seasons.CASES, seeds), seasons.report),
        "limits": (limits.draw, each(zip(limits.CASES), seeds[: len(seeds) // 3]), limits.report),
        "naming": (naming_draw, naming_jobs(seeds), report_naming),
    }
    run_parts("calibration", args, plans, summer=report_summer, winter=seasons.report_winter)


if __name__ == "__main__":
    main()
