"""The time of every verb: by interface, by kind of input, and as the input grows tenfold."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask
import matplotlib
import numpy as np
import xarray as xr
from common import WORK, table
from worlds import MEMORY, remembered

import xpcf

VERBS = {"fit": "fit", "dose_response": "curve", "response": "response", "explain": "explain"}
PATTERNS, TRIM = 400, "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_"
USUAL: dict[str, Any] = {"steps": 720, "cells": 2400, "places": 1200, "members": 1, "freq": "MS"}
# What differs from the usual input, and the keywords.
INPUTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "720 months": ({}, {}),
    "a season": ({}, {"season": "DJF"}),
    "60 years": ({"steps": 60, "freq": "YS"}, {}),
    "7,300 days": ({"steps": 7300, "freq": "D"}, {}),
    "a season of them": ({"steps": 7300, "freq": "D"}, {"season": "JJA"}),
    "120 stations, 5% gaps": ({"places": 120, "gaps": 0.05}, {}),
    "120 stations of unlike periods": ({"places": 120, "gaps": 0.05, "late": 0.5}, {}),
    "8 members": ({"members": 8}, {}),
}
# The smaller input for each axis that grows.
GROWTH: dict[str, dict[str, Any]] = {
    "steps": {"steps": 1500, "freq": "D", "cells": 1200, "places": 240},
    "cells": {"cells": 4800},
    "members": {"members": 3, "steps": 480, "cells": 1200, "places": 240},
    "places": {"places": 1200},
    "lags": {"lags": 4},
}


def climate(seed: int, gaps: float = 0, late: float = 0, **given: Any) -> xr.Dataset:
    """Make a field with a red spectrum, two series that it drives, and a gridded outcome."""
    steps, cells, places, members, freq = ((USUAL | given)[key] for key in USUAL)
    rng, shape = np.random.default_rng(seed), (steps, members)
    latents = remembered(rng.standard_normal((*shape, PATTERNS))) * np.sqrt(1 - MEMORY**2)
    patterns = rng.standard_normal((PATTERNS, cells)) * np.arange(1, PATTERNS + 1)[:, None] ** -0.7
    x, y = (remembered(latents[..., 1] + 2 * rng.standard_normal(shape)) for _ in range(2))
    rain = y[..., None] + 3 * rng.standard_normal((*shape, places))
    rain[rng.random(rain.shape) < gaps] = np.nan
    rain = np.where(
        np.arange(steps)[:, None, None] < late * steps * rng.random(places), np.nan, rain
    )
    field = latents.astype("f4") @ patterns.astype("f4")
    field += rng.standard_normal(field.shape, "f4") / 4
    dims = "time", "member"
    ds = xr.Dataset(
        {
            "z": ((*dims, "cell"), field),
            "x": (dims, x),
            "y": (dims, y),
            "rain": ((*dims, "lat", "lon"), rain.reshape(*shape, -1, 40)),
        },
        {
            "time": xr.date_range("1950", periods=steps, freq=freq),
            "lat": np.linspace(-60, 60, places // 40),
            "lon": np.arange(40) * 4.0,
        },
    )
    return ds.squeeze()


def ask(verb: str, ds: xr.Dataset, of: Any = None, lags: int = 4, **keywords: Any) -> Any:
    """Put a verb's question to the accessor, or to some Proxies."""
    series = {"response": (ds.x, ds.rain), "explain": (ds.rain,)}.get(verb, (ds.x, ds.y))
    keywords |= {"lags": range(lags)} if verb == "response" else {}
    return getattr(of or ds.z.pcf, verb)(*series, progress=False, **keywords)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def row(name: str, call: Callable[[str], object]) -> list[str]:
    return [name, *(f"{seconds(partial(call, verb)):.2f}" for verb in VERBS)]


def command(path: Path, verb: str) -> None:
    words = [VERBS[verb], str(path), "--variable=z"] + ["--treatment=x"] * (verb != "explain")
    words += ["--outcome=rain" if verb in ("response", "explain") else "--outcome=y"]
    words += ["--lags=0-3"] * (verb == "response")
    subprocess.run([sys.executable, "-m", "xpcf", *words], check=True, stdout=subprocess.DEVNULL)


def interfaces(folder: Path, seed: int) -> None:
    from distributed import Client

    for size in (1, 10):
        ds = climate(seed, cells=size * USUAL["cells"], places=size * USUAL["places"])
        ds.to_netcdf(path := folder / f"{size}.nc")
        proxies, lazy = ds.z.pcf.proxies(), xr.open_dataset(path, chunks={"time": 120})
        results = {verb: ask(verb, ds, proxies) for verb in VERBS}
        calls: dict[str, Callable[[str], object]] = {
            "the accessor, in memory": partial(ask, ds=ds),
            "the accessor, lazy": partial(ask, ds=lazy),
            "Proxies": partial(ask, ds=ds, of=proxies),
            "the command line": partial(command, path),
            "printing": lambda verb, r=results: repr(r[verb]),
            "saving": lambda verb, r=results: r[verb].to_netcdf(folder / f"{verb}.nc"),
            "opening": lambda verb: xpcf.open_result(folder / f"{verb}.nc"),
            "plotting": lambda verb, r=results: r[verb].plot().savefig(folder / "figure.png"),
        }
        rows = [row(*each) for each in calls.items()]
        for name, threshold in (("and its workers keep freed memory", None), ("a cluster", 65536)):
            with dask.config.set({TRIM: threshold}), Client(n_workers=2, dashboard_address=None):
                ask("response", lazy)
                rows.insert(4, row(name, partial(ask, ds=lazy)))
            # dask leaves its setting in the environment, where it would slow any later process.
            os.environ.pop(TRIM.rpartition(".")[2], None)
        table([f"{ds.z[0].size:,} cells, {ds.rain[0].size:,} places", *VERBS], rows)


def inputs(seed: int) -> None:
    rows = (
        row(name, partial(ask, ds=climate(seed, **given), **keywords))
        for name, (given, keywords) in INPUTS.items()
    )
    table(["input", *VERBS], rows)


def growth(seed: int) -> None:
    rows = []
    for axis, small in GROWTH.items():
        times = []
        for given in (small, small | {axis: 10 * small[axis]}):
            ds, lags = climate(seed, **given), given.get("lags", 4)
            times.append([seconds(partial(ask, verb, ds, lags=lags)) for verb in VERBS])
        cells = (f"{b / a:.1f} ({b:.1f} s)" for a, b in zip(*times, strict=True))
        rows.append([f"{small[axis]:,} to {10 * small[axis]:,} {axis}", *cells])
    table(["ratio of times", *VERBS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["interfaces", "inputs", "growth"])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    matplotlib.use("agg")
    for verb in VERBS:  # The first call of each imports what it needs.
        ask(verb, climate(args.seed, steps=120, places=80)).plot()
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        parts = {
            "interfaces": partial(interfaces, Path(folder)),
            "inputs": inputs,
            "growth": growth,
        }
        for part in args.parts:
            parts[part](args.seed)


if __name__ == "__main__":
    main()
