"""Build, without running them, both passes over 85 years of daily quarter-degree data."""

import argparse

import dask.array as da
import numpy as np
import xarray as xr
from common import table

from xpcf.core.spectrum import DEFAULT_CANDIDATES
from xpcf.field.hashing import Hashing
from xpcf.field.passes import watched_cells
from xpcf.field.reduction import OVERSAMPLING
from xpcf.inputs.fields import as_dataset
from xpcf.options import FieldOptions
from xpcf.proxy.fields import UnreadField


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=31, help="steps to a chunk")
    days = parser.parse_args().days
    coords = {
        "time": xr.date_range("1940-01-01", "2024-12-31"),
        "lat": np.linspace(90, -90, 721),
        "lon": np.arange(1440) / 4,
    }
    lazy = da.zeros([len(values) for values in coords.values()], dtype="f4", chunks=(days, -1, -1))
    field = UnreadField.of(as_dataset(xr.DataArray(lazy, coords, name="z")), FieldOptions())
    n, (buckets,), modes = (
        len(field.axis),
        field.buckets(len(field.axis)),
        DEFAULT_CANDIDATES + OVERSAMPLING,
    )
    (reader,), _ = field.readers(np.arange(n))
    source = reader.source
    first, _ = reader.scan_graph(Hashing(source.weights, source.order, buckets, 0))
    second, _ = reader.maps_graph(np.zeros((n, modes), "f4"), np.zeros(source.cells, "f4"), None)
    sketch, maps, ranges = 8 * n * buckets, 4 * modes * source.cells, 12 * source.cells
    steps = 4 * n * (len(watched_cells(source, n)) + 2)
    partials = (len(second.reads) - 1) * (maps + ranges)
    rows = {
        "field": f"{n:,} x {source.cells:,} float32, in {lazy.npartitions:,} chunks",
        "bytes read": f"2 x {lazy.nbytes / 1e9:.0f} GB, before compression",
        "sketch": f"{n:,} x {buckets:,}, {sketch / 1e9:.2f} GB",
        "traffic to the client": f"{(sketch + ranges + steps + maps) / 1e9:.2f} GB",
        "traffic between workers, at most": f"{partials / 1e9:.0f} GB",
        "tasks": f"{len(first.graph):,} in the first pass and {len(second.graph):,} in the second",
    }
    table(["quantity", "estimate"], rows.items())


if __name__ == "__main__":
    main()
