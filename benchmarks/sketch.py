"""How far the sketch moves the effect on a real field with more cells than buckets."""

import argparse

import numpy as np
import xarray as xr
from common import table
from planted import ATLANTIC

from xpcf.datasets import data_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    field = xr.load_dataarray(data_folder() / "fields/z500_monthly.nc")
    south, north = (field.sel(lat=lat, lon=lon, drop=True).astype(float) for lat, lon in ATLANTIC)
    z = (south - north) / (south - north).std()
    noise = np.random.default_rng(0).standard_normal((2, z.size))
    pair = z + noise[0], 0.5 * (z + noise[0]) - z + noise[1]
    exact, rows = field.pcf.fit(*pair, method="pca", buckets=field[0].size).effect, []
    for buckets in (2048, 4096, 8192):
        fits = (field.pcf.fit(*pair, method="pca", buckets=buckets, random_state=s) for s in seeds)
        shifts = [abs(float((fit.effect.estimate - exact.estimate) / exact.stderr)) for fit in fits]
        rows.append([buckets, f"{np.median(shifts):.2f}", f"{max(shifts):.2f}"])
    table(["buckets", "median shift, in standard errors", "largest"], rows)


if __name__ == "__main__":
    main()
