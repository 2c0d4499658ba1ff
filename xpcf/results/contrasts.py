"""Tables that compare a curve's values at several treatments."""

import warnings

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xpcf.core import kernels
from xpcf.core.arrays import Bools, Floats
from xpcf.core.regression.solver import Estimate
from xpcf.errors import InputError
from xpcf.options import treatment_values
from xpcf.results import tables


def difference(
    model: kernels.Curve, spline: kernels.Spline, curve: xr.Dataset, a: ArrayLike, b: ArrayLike
) -> xr.Dataset:
    """Tabulate f(a) - f(b): the curve's own estimate, with the spline's interval and test."""
    first, second = treatment_values(a, "a"), treatment_values(b, "b")
    if np.ndim(a) and np.ndim(b) and len(first) != len(second):
        raise InputError(
            f"a has {len(first)} values and b has {len(second)}; give as many of each, or a "
            "single number for one of them."
        )
    values = np.array(np.broadcast_arrays(first, second))
    table = _table(spline, curve, values, [1, -1], "difference", a=values[0], b=values[1])
    estimate = model.predict(values[0]) - model.predict(values[1])
    # An interval is stretched to hold its estimate, so it holds 0 if the two fits differ in sign.
    table.pvalue.values[estimate * table.estimate.values < 0] = 1
    table.lower.values = np.minimum(table.lower.values, estimate)
    table.upper.values = np.maximum(table.upper.values, estimate)
    table.estimate.values = estimate
    return table if np.ndim(a) or np.ndim(b) else table.isel(contrast=0)


def asymmetry(
    spline: kernels.Spline, curve: xr.Dataset, size: ArrayLike, centre: float
) -> xr.Dataset:
    """Tabulate f(centre + size) + f(centre - size) - 2 f(centre)."""
    sizes, middle = treatment_values(size, "size"), treatment_values(centre, "centre")
    if np.ndim(centre):
        raise InputError(f"centre={centre!r} cannot be used; pass one number.")
    values = middle + np.outer([1, -1, 0], sizes)
    table = _table(spline, curve, values, [1, 1, -2], "asymmetry", size=sizes)
    table.attrs["centre"] = middle.item()
    return table if np.ndim(size) else table.isel(contrast=0)


def _table(
    spline: kernels.Spline,
    curve: xr.Dataset,
    values: Floats,
    weights: list[int],
    quantity: str,
    **labels: Floats,
) -> xr.Dataset:
    if "confidence" not in curve.attrs:
        raise InputError(
            "This curve was made with confidence=None, so it has no intervals; run dose_response "
            "again without that, or use predict() for the values alone."
        )
    x, y = curve.treatment.attrs, curve.estimate.attrs
    found = spline.contrast(values, np.array(weights, float))
    hint = " If it is not an anomaly, pass its neutral value as centre=." * ("size" in labels)
    known = np.where(_observed(spline.knots, values, curve.attrs["discrete"], hint), 1, np.nan)
    found = Estimate(found.value, found.stderr * known, found.dof)
    attrs = y | {"long_name": f"{quantity} in {y['long_name']}"}
    return xr.Dataset(
        tables.columns_of(found, ("contrast",), curve.attrs["confidence"], attrs),
        {name: ("contrast", label, x) for name, label in labels.items()},
        {"treatment": x["long_name"], "outcome": y["long_name"], "quantity": quantity}
        | {key: curve.attrs[key] for key in ("confidence", "band")},
    )


def _observed(knots: Floats, values: Floats, discrete: bool, hint: str) -> Bools:
    """Tell which columns of ``values`` the data can speak for, and warn of the others."""
    # A value typed as 0.1 must find a level that was stored in single precision.
    seen = (np.abs(values[..., None] - knots) <= 1e-6 * np.ptp(knots)).any(axis=-1)
    where = f"only the values {', '.join(f'{knot:g}' for knot in knots)}"
    if not discrete:
        seen |= (knots[0] < values) & (values < knots[-1])
        where = f"values from {knots[0]:g} to {knots[-1]:g}"
    if not seen.all():
        warnings.warn(
            f"The treatment takes {where}, so there is no interval at {values[~seen][0]:g}.{hint}",
            stacklevel=5,
        )
    return np.asarray(seen.all(axis=0))
