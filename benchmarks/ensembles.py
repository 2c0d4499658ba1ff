"""Coverage and error as members are pooled, the test of equal effects, and a large ensemble."""

import json
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import psutil
import xarray as xr
from common import WORK, arguments, each, in_child, run_parts, table
from planted import default_effect
from scale import peak_memory
from worlds import WORLDS, related, sources, true_response

import xpcf

# Steps, their frequency, and the world of each member.
RECORDS = {
    "240 months": (240, "MS", "static"),
    "240 months, feedback": (240, "MS", "feedback"),
    "40 years": (40, "YS", "static"),
    "40 years, feedback": (40, "YS", "feedback"),
}
MEMBERS = (2, 8, 20, 40)
# Members, steps, their frequency, and the argument of effect_by.
GROUPS: dict[str, tuple[int, int, str, dict[str, Any]]] = {
    "8 members of 240 months": (8, 240, "MS", {"group": "member"}),
    "40 members of 40 years": (40, 40, "YS", {"group": "member"}),
    "seasons of 480 months": (1, 480, "MS", {"group": "season"}),
    "months of 480 months": (1, 480, "MS", {"group": "month"}),
    "31-year windows of 150 years": (1, 150, "YS", {"window": 31}),
}
GROUP_WORLDS = ("static", "feedback", "winter driver")
RELATED = ("independent", "a shared history", "hindcast leads", "three experiments", "single runs")
# Steps, their frequency, and whether the field's eigenvalues have a gap.
RELATED_RECORDS = {
    "120 months": (120, "MS", True),
    "40 years": (40, "YS", True),
    "40 years, red spectrum": (40, "YS", False),
}
LARGE_MEMBERS, LARGE_MONTHS, LARGE_GRID = (10, 20, 40), 1980, (50, 100)
PATTERNS = 1500


def ensemble(members: int, steps: int, freq: str, world: str, seed: int) -> xr.Dataset:
    """Run a world once for each member. Both series have offsets, and follow a forced signal."""
    rng, spin_up = np.random.default_rng([seed, members]), 24
    field, driver = (
        each.reshape(members, spin_up + steps, -1)
        for each in sources(rng, members * (spin_up + steps), 0.8)
    )
    noise = rng.standard_normal((members, 2, spin_up + steps))
    series = np.array(
        [WORLDS[world](u[:, 0], *e, 0 * e[0]) for u, e in zip(driver, noise, strict=True)]
    )
    share = np.linspace(0, 1, steps)
    forced = 6 * share**3 - 4 * np.exp(-12 * ((share - 0.4) % 1))
    series = (
        series[..., spin_up:] + (members > 1) * forced + 3 * rng.standard_normal((members, 2, 1))
    )
    dims = "member", "time"
    ds = xr.Dataset(
        {
            "field": ((*dims, "cell"), field[:, spin_up:] + rng.standard_normal((members, 1, 200))),
            "x": (dims, series[:, 0]),
            "y": (dims, series[:, 1]),
        },
        {"time": xr.date_range("1850", periods=steps, freq=freq)},
    )
    return ds.squeeze()


def pooled_draw(record: str, members: int, seed: int) -> dict[str, Any]:
    steps, freq, world = RECORDS[record]
    ds = ensemble(members, steps, freq, world, seed)
    try:
        effect = default_effect(ds.field.pcf.proxies(progress=False), ds.x, ds.y)
    except xpcf.InputError:
        return {"record": record, "members": members, "error": np.nan, "covered": np.nan}
    (lower, upper), truth = effect.interval(0.95), true_response(WORLDS[world], 0)[0]
    covered = float(lower <= truth <= upper)
    return {"record": record, "members": members, "error": effect.value - truth, "covered": covered}


def report_pooled(draws: pd.DataFrame) -> None:
    def cell(group: pd.DataFrame) -> str:
        scaled = np.sqrt(np.mean(group.error**2) * group.members.iloc[0])
        return f"{group.error.mean():+.3f}, {group.covered.mean():.1%}, {scaled:.3f}"

    rows = [
        [record, *(cell(part) for _, part in group.groupby("members"))]
        for record, group in draws.groupby("record", sort=False)
    ]
    table(["bias, coverage, RMSE × √members", *(f"{n} members" for n in MEMBERS)], rows)
    refused = draws.error.isna().groupby([draws.record, draws.members]).mean()
    print(f"Refused: {refused.mean():.1%} of the draws, and at most {refused.max():.1%} in a cell.")


def related_draw(case: str, record: str, seed: int) -> dict[str, Any]:
    warnings.simplefilter("ignore", xpcf.OverlapWarning)
    ds, row = related(case, *RELATED_RECORDS[record], seed), {"case": case, "record": record}
    try:
        effect = ds.pcf.fit("x", "y", method="pca", progress=False).effect
    except xpcf.InputError:
        return row | {"refused": 1.0, "error": np.nan, "covered": np.nan}
    covered = float(effect.lower <= 0.5 <= effect.upper)
    return row | {"refused": 0.0, "error": float(effect.estimate) - 0.5, "covered": covered}


def report_related(draws: pd.DataFrame) -> None:
    means = draws.groupby(["case", "record"])[["error", "covered", "refused"]].mean()
    cells = means.error.map("{:+.3f}".format) + means.covered.map(", {:.0%}".format)
    cells = cells.where(means.refused < 1, "") + means.refused.map(" ({:.0%})".format)
    rows = [[case, *cells[case].reindex(list(RELATED_RECORDS))] for case in RELATED]
    table(["bias, coverage (refused)", *RELATED_RECORDS], rows)


def group_draw(case: str, world: str, seed: int) -> dict[str, Any]:
    members, steps, freq, by = GROUPS[case]
    ds = ensemble(members, steps, freq, world, seed)
    # The groups are under test here, and not the search for a forced signal.
    forced = [] if members > 1 else None
    found = ds.pcf.fit("x", "y", method="pca", forced=forced, progress=False).effect_by(**by)
    truth = true_response(WORLDS[world], 0)[0]
    covered = float(((found.lower <= truth) & (truth <= found.upper)).mean())
    return {
        "case": case,
        "world": world,
        "rejected": float(found.homogeneity <= 0.05),
        "covered": covered,
    }


def report_groups(draws: pd.DataFrame) -> None:
    means = draws.groupby(["case", "world"])[["rejected", "covered"]].mean()
    cells = means.rejected.map("{:.1%}".format) + means.covered.map(", {:.1%}".format)
    rows = [[case, *cells[case].reindex(GROUP_WORLDS).fillna("")] for case in draws.case.unique()]
    table(["rejected, coverage", *GROUP_WORLDS], rows)


def write_large(path: Path) -> None:
    """Write members whose field has a red spectrum without a gap, which needs the most PCs."""
    rng, shape = np.random.default_rng(0), (max(LARGE_MEMBERS), LARGE_MONTHS)
    patterns = rng.standard_normal((PATTERNS, np.prod(LARGE_GRID)), "f4")
    patterns *= np.arange(1, PATTERNS + 1)[:, None] ** -0.8
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in zip(("member", "time", "y", "x"), (*shape, *LARGE_GRID), strict=True):
            file.createDimension(dim, size)
        months = file.createVariable("time", "f8", "time")
        months.setncatts({"units": "days since 1850-01-16", "calendar": "360_day"})
        months[:] = 30 * np.arange(LARGE_MONTHS)
        a, b = (file.createVariable(name, "f8", ("member", "time")) for name in "ab")
        field = file.createVariable("z", "f4", ("member", "time", "y", "x"))
        for member in range(shape[0]):
            latents, noise = (rng.standard_normal((LARGE_MONTHS, n), "f4") for n in (PATTERNS, 2))
            a[member], b[member] = WORLDS["feedback"](latents[:, 1], *noise.T, 0 * noise[:, 0])
            field[member] = (280 + member / 10 + latents @ patterns).reshape(-1, *LARGE_GRID)


def measure_large(path: Path, members: int) -> None:
    ds = xr.open_dataset(path, chunks={"member": 1, "time": -1}).isel(member=slice(members))
    process = psutil.Process()
    before, start = process.io_counters().read_chars, time.perf_counter()
    effect = ds.pcf.fit("a", "b", progress=False).effect
    seconds, read = time.perf_counter() - start, process.io_counters().read_chars - before
    numbers = (
        f"{ds.z.nbytes / 1e9:.1f}",
        f"{seconds:.0f}",
        f"{peak_memory():.0f}",
        f"{read / ds.z.nbytes:.1f}",
    )
    print(json.dumps([members, *numbers, f"{effect.estimate:.3f} ± {effect.stderr:.3f}"]))


def report_large() -> None:
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        in_child(__file__, path := Path(folder, "large.nc"), 0)
        rows = [json.loads(in_child(__file__, path, members)) for members in LARGE_MEMBERS]
    table(["members", "GB", "seconds", "peak MB", "reads", "effect (truth 0.5)"], rows)


def main() -> None:
    if sys.argv[1:2] == ["--child"]:
        path, members = Path(sys.argv[2]), int(sys.argv[3])
        return measure_large(path, members) if members else write_large(path)
    args, seeds = arguments(__doc__, ["pooled", "related", "groups", "large"])
    by_group = [(c, w) for c in GROUPS for w in GROUP_WORLDS if "month" in c or "winter" not in w]
    plans = {
        "pooled": (pooled_draw, each(product(RECORDS, MEMBERS), seeds), report_pooled),
        "related": (related_draw, each(product(RELATED, RELATED_RECORDS), seeds), report_related),
        "groups": (group_draw, each(by_group, seeds), report_groups),
    }
    run_parts("ensembles", args, plans, large=report_large)


if __name__ == "__main__":
    main()
