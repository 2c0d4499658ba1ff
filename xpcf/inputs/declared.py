"""Read what a variable's attributes say of its values."""

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.damage import Declared


def declared(variable: xr.DataArray) -> Declared:
    """Return the valid range and the units.

    CF gives the range of a packed variable in packed units, but many files give it unpacked.
    """
    attrs, packing = variable.attrs, variable.attrs | variable.encoding
    given = attrs.get("valid_range", [attrs.get("valid_min"), attrs.get("valid_max")])
    ends = np.asarray(pd.to_numeric(np.ravel(given).astype(object), errors="coerce"), float)
    ranges = []
    if len(ends) == 2 and not np.isnan(ends).all():
        ends = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
        scaled = ends * packing.get("scale_factor", 1) + packing.get("add_offset", 0)
        ranges = [(float(min(each)), float(max(each))) for each in (ends, scaled)]
    return Declared(tuple(ranges), str(attrs.get("units", "")).lower().replace(" ", "_"))
