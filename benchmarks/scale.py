"""Time, memory, reads and accuracy on a large field, beside other libraries.

The script writes its own files. Each contender runs in a fresh process, timed after its imports.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xarray as xr
from common import WORK, in_child, table
from worlds import MEMORY, both_remember, remembered

MODES = 20
# Steps, latitudes, longitudes, steps to a dask chunk, and whether it is compressed.
FILES = {
    "plain": (1000, 361, 720, 50, False),
    "compressed": (1000, 361, 720, 50, True),
    "longer": (10_000, 361, 720, 50, False),
    "finer": (1000, 1141, 2278, 5, False),
}
Contender = Callable[[xr.Dataset], np.ndarray | None]
# Some work, and its yardstick.
Race = tuple[Callable[[], object], Callable[[], object]]


def write(path: Path, name: str, seed: int) -> None:
    """Write 400 waves with a red spectrum and no gap, plus noise: hard for a sketch."""
    import netCDF4

    n, ny, nx, _, compressed = FILES[name]
    rng = np.random.default_rng(seed)
    lat, lon = np.linspace(-90, 90, ny), np.linspace(0, 360, nx, endpoint=False)
    waves = np.arange(1, 21)[:, None]
    along_y = np.sin(waves * np.radians(lat + 90)).astype("f4")
    along_x = np.cos(waves * np.radians(lon) + rng.uniform(0, 6, (20, 1))).astype("f4")
    amplitude = 60 * rng.permutation(np.arange(1, 401)) ** -0.6
    latents = rng.standard_normal((n, 400))
    driver = latents[:, amplitude.argsort()[-2]]
    with netCDF4.Dataset(path, "w") as file:
        for dim, values in (("time", np.arange(n)), ("lat", lat), ("lon", lon)):
            file.createDimension(dim, len(values))
            file.createVariable(dim, values.dtype, dim)[:] = values
        x = driver + rng.standard_normal(n)
        file.createVariable("x", "f8", "time")[:] = x
        file.createVariable("y", "f8", "time")[:] = 0.5 * x + driver + rng.standard_normal(n)
        layout = {"chunksizes": (1, ny, nx), "zlib": compressed, "complevel": 1}
        z = file.createVariable("z", "f4", ("time", "lat", "lon"), fill_value=np.nan, **layout)
        for step, weights in enumerate((latents * amplitude).astype("f4").reshape(n, 20, 20)):
            z[step] = 5500 + along_y.T @ weights @ along_x + 5 * rng.standard_normal((ny, nx), "f4")


def weighted(ds: xr.Dataset) -> np.ndarray:
    values = ds.z.values
    values -= values[0].copy()
    values *= np.sqrt(np.cos(np.radians(ds.lat.values)).clip(0), dtype="f4")[:, None]
    return values


def contender(name: str) -> Contender:
    """Import what a contender needs, and return it. It returns its leading scores."""
    if name == "one read":
        return lambda ds: ds.z.mean().compute() and None
    if name == "xpcf":
        import xpcf

        def default_fit(ds: xr.Dataset) -> None:
            xpcf.fit(ds, "x", "y", progress=False)

        return default_fit
    if name == "xpcf scores":
        import xpcf

        return lambda ds: xpcf.proxies(ds, detrend=False, progress=False).scores.values
    if name == "xeofs on dask":
        import xeofs

        return lambda ds: (
            xeofs.single.EOF(MODES, use_coslat=True).fit(ds.z, "time").scores().values.T
        )
    if name == "eofs":
        from eofs.standard import Eof

        return lambda ds: Eof(weighted(ds)).pcs(npcs=MODES)
    from sklearn.decomposition import PCA

    model = PCA(MODES, copy=False, random_state=0)
    return lambda ds: model.fit_transform(weighted(ds).reshape(ds.sizes["time"], -1))


def measure(name: str, path: Path, steps: int, scores: Path) -> None:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401  (dask would import it at its first compute)
    import netCDF4  # noqa: F401

    call, process = contender(name), psutil.Process()
    before, start = process.io_counters().read_chars, time.perf_counter()
    found = call(xr.open_dataset(path, chunks={"time": steps}))
    seconds = time.perf_counter() - start
    reads = (process.io_counters().read_chars - before) / path.stat().st_size
    if found is not None:
        np.save(scores, found[:, :10])
    print(json.dumps({"seconds": seconds, "peak": peak_memory(), "reads": reads}))


def exact_scores(path: Path) -> np.ndarray:
    with xr.open_dataset(path) as ds:
        values = weighted(ds)
    gram = np.zeros((len(values), len(values)))
    for band in values.transpose(1, 0, 2):
        anomalies = band - band.mean(axis=0, dtype=float)
        gram += anomalies @ anomalies.T
    return np.linalg.eigh(gram)[1][:, :-11:-1]


def hourly(seed: int) -> None:
    """Fit 60,000 hours of 200 cells in memory, with a red spectrum and persistent noise."""
    import xpcf
    from xpcf.core.arrays import autoregress

    rng, n = np.random.default_rng(seed), 60_000
    field = np.empty((n, 200))
    for cell in range(200):
        field[:, cell] = autoregress(np.array([0.9]), rng.standard_normal(n)) / (1 + cell) ** 0.6
    noise = autoregress(np.array([0.8]), rng.standard_normal((n, 2))).T
    x = field[:, 1] + noise[0]
    ds = xr.Dataset(
        {
            "z": (("time", "cell"), field),
            "x": ("time", x),
            "y": ("time", x / 2 - field[:, 1] + noise[1]),
        },
        {"time": xr.date_range("2000", periods=n, freq="h")},
    )
    before, start = psutil.Process().memory_info().rss / 1e6, time.perf_counter()
    xpcf.fit(ds, "x", "y", progress=False)
    print(f"{time.perf_counter() - start:.1f} {peak_memory() - before:.0f}")


def reduced_pressure(seed: int) -> tuple[Any, xr.DataArray, xr.DataArray, xr.DataArray]:
    """Return reduced monthly pressure, the field, and two series with memory that it drives."""
    import xpcf

    field = xr.load_dataarray(xpcf.datasets.data_folder() / "fields/slp_monthly_nh.nc")
    proxies = field.pcf.proxies(progress=False)
    noise = np.random.default_rng(seed).standard_normal((2, len(field)))
    x, y = both_remember(proxies.scores.values[:, 0], *noise, 0 * noise[0])
    return proxies, field, *(xr.DataArray(each, [field.time]) for each in (x, y))


def on_pressure(verb: str, seed: int) -> Race:
    proxies, field, x, y = reduced_pressure(seed)
    matrix = field.values.reshape(len(field), -1).astype(float)
    matrix -= matrix.mean(axis=0)
    asked = {"outcome": field, "lags": range(13)} if verb == "response" else {"outcome": y}
    call = partial(getattr(proxies, verb), x, **asked, progress=False)
    return call, partial(np.linalg.svd, matrix, full_matrices=False)


def days(seed: int) -> Race:
    import xpcf

    rng, steps, cells = np.random.default_rng(seed), 15_000, 1500
    latents = remembered(rng.standard_normal((steps, cells))) * np.sqrt(1 - MEMORY**2)
    field = latents * np.arange(1, cells + 1) ** -0.8 @ rng.standard_normal((cells, cells))
    x, y = both_remember(latents[:, 1], *rng.standard_normal((2, steps)), np.zeros(steps))
    ds = xr.Dataset(
        {"z": (("time", "cell"), field), "x": ("time", x), "y": ("time", y)},
        {"time": xr.date_range("1980", periods=steps)},
    )

    def exact() -> np.ndarray:
        anomalies = field - field.mean(axis=0)
        return np.linalg.eigh(anomalies.T @ anomalies)[1]

    return partial(xpcf.fit, ds, "x", "y", progress=False), exact


def own_gaps(seed: int) -> Race:
    from ensembles import ensemble

    ds, rng = ensemble(20, 600, "MS", "feedback", seed), np.random.default_rng(seed)
    whole = ds.y + xr.DataArray(rng.standard_normal((20, 600, 400)), dims=(*ds.y.dims, "place"))
    respond = partial(ds.field.pcf.proxies(progress=False).response, ds.x, progress=False)
    return partial(respond, whole.where(rng.random(whole.shape) > 0.02)), partial(respond, whole)


RACES: dict[str, tuple[str, Callable[[int], Race]]] = {
    "a fit on reduced pressure": ("one thin SVD", partial(on_pressure, "fit")),
    "a curve there": ("one thin SVD", partial(on_pressure, "dose_response")),
    "its map at 13 lags": ("one thin SVD", partial(on_pressure, "response")),
    "a fit of 15,000 days by 1,500 cells": ("EOFs by the Gram matrix", days),
    "a response of 20 members, 2% gaps": ("the same without gaps", own_gaps),
}


def race(name: str, repeats: int, seed: int) -> list[str]:
    """Time some work and its yardstick in turn, on fresh data each time."""
    pairs = map(RACES[name][1], range(seed, seed + repeats))
    times = [[timeit.timeit(call, number=1) for call in pair] for pair in pairs]
    ours, theirs = np.median(times, axis=0)
    return [name, f"{ours:.2f}", RACES[name][0], f"{theirs:.2f}", f"{ours / theirs:.1f}"]


def peak_memory() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def import_times(repeats: int) -> list[float]:
    """Return the least seconds to import xarray with dask's arrays, and to import xpcf."""
    timed = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    commands = [
        [sys.executable, "-c", timed.format(name)] for name in ("xarray, dask.array", "xpcf")
    ]
    # With compiled bytecode, as after an installation, even if the checkout may not write any.
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        runs = [
            [float(subprocess.check_output(each, env=env)) for each in commands]
            for _ in range(2 * repeats)
        ]
    return list(np.min(runs, axis=0))


def compare(
    folder: Path, name: str, contenders: list[str], repeats: int, seed: int
) -> list[list[str]]:
    path, saved, rows = folder / f"{name}.nc", folder / "scores.npy", []
    if not path.exists():
        in_child(__file__, "write", path, name, seed)
    if name == "plain":
        in_child(__file__, "exact", path, folder / "exact.npy")
    for who in contenders:
        saved.unlink(missing_ok=True)
        count = repeats if who in ("one read", "xpcf", "scikit-learn") else 1
        runs = [
            json.loads(in_child(__file__, "measure", who, path, FILES[name][3], saved))
            for _ in range(count)
        ]
        accuracy = ["", ""]
        if name == "plain":
            if who == "xpcf":
                in_child(__file__, "measure", "xpcf scores", path, FILES[name][3], saved)
            if saved.exists():
                cosines = np.corrcoef(np.load(saved).T, np.load(folder / "exact.npy").T)[:10, 10:]
                worst = np.abs(cosines.diagonal()).min(), np.linalg.svd(cosines)[1].min()
                accuracy = [f"{value:.4f}" for value in worst]
        seconds, peak, reads = (np.median([run[key] for run in runs]) for key in runs[0])
        rows.append([name, who, f"{seconds:.1f}", f"{peak:.0f}", f"{reads:.1f}", *accuracy])
        print(rows[-1], file=sys.stderr, flush=True)
    return rows


def main() -> None:
    if sys.argv[1:2] == ["--child"]:
        # Peak memory is inherited, so the parent must never hold a field.
        task, *a = sys.argv[2:]
        if task == "write":
            write(Path(a[0]), a[1], int(a[2]))
        elif task == "hourly":
            hourly(int(a[0]))
        elif task == "race":
            print(json.dumps(race(a[0], int(a[1]), int(a[2]))))
        elif task == "exact":
            np.save(a[1], exact_scores(Path(a[0])))
        else:
            measure(a[0], Path(a[1]), int(a[2]), Path(a[3]))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=["import", "hourly", "ratios", *FILES],
        help="the last two take 10 GB each",
    )
    parser.add_argument("--alone", action="store_true", help="leave out the other libraries")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the files")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args, rows = parser.parse_args(), []
    WORK.mkdir(exist_ok=True)
    if "import" in args.parts:
        base, ours = import_times(args.repeats)
        table(
            ["xarray and dask.array", "xpcf", "ratio"],
            [[f"{v:.2f}" for v in (base, ours, ours / base)]],
        )
    if "hourly" in args.parts:
        table(
            ["hourly: seconds", "peak MB above the start"],
            [in_child(__file__, "hourly", args.seed).split()],
        )
    if "ratios" in args.parts:
        table(
            ["work", "seconds", "yardstick", "its seconds", "ratio"],
            (json.loads(in_child(__file__, "race", n, args.repeats, args.seed)) for n in RACES),
        )
    for name in [part for part in args.parts if part in FILES]:
        others = (
            ["scikit-learn", "xeofs on dask", "eofs"] if name == "plain" and not args.alone else []
        )
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            who = ["one read", "xpcf", *others]
            rows += compare(args.keep or Path(scratch), name, who, args.repeats, args.seed)
    if rows:
        table(["file", "what", "seconds", "peak MB", "reads", "worst score", "worst cosine"], rows)


if __name__ == "__main__":
    main()
