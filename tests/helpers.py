"""Oracles and small builders that several test files use."""

import dask.array as da
import numpy as np
import xarray as xr
from matplotlib.text import Text

import xpcf


def fit(ds, **options):
    return ds.pcf.fit("treatment", "outcome", **{"method": "pca", **options})


def shift(result, reference):
    """How far the effect moved, in standard errors."""
    return abs(
        float((result.effect.estimate - reference.effect.estimate) / reference.effect.stderr)
    )


def correlation(a, b):
    return xpcf.metrics.absolute_correlation(np.asarray(a), np.asarray(b))


def anomalies(values, monthly=True):
    """Remove mean, trend and monthly means by plain least squares."""
    values = np.asarray(values, float)
    t = np.arange(len(values))
    design = np.column_stack([t, np.eye(12)[t % 12] if monthly else t * 0 + 1])
    flat = values.reshape(len(t), -1)
    return (flat - design @ np.linalg.lstsq(design, flat)[0]).reshape(values.shape)


class Counted:
    """An array on "disk" that counts the values read from it."""

    def __init__(self, values):
        self.values, self.log = values, []
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, key):
        self.log.append(self.values[key].size)
        return self.values[key]

    @property
    def reads(self):
        return sum(self.log) / self.values.size


def counted(ds, chunks=(50, 6, 10)):
    store = Counted(ds.field.values)
    lazy = da.from_array(store, chunks, name=False, meta=np.empty((0, 0, 0), store.dtype))
    return ds.assign(field=ds.field.copy(data=lazy)), store


def noise_like(field, dim, seed=0):
    """Two unrelated series on a field's own time labels."""
    values = np.random.default_rng(seed).standard_normal((2, field.sizes[dim]))
    return [
        xr.DataArray(v, {dim: field[dim]}, dim, name) for v, name in zip(values, "xy", strict=True)
    ]


def words(figure):
    """All the text of a figure, on one line."""
    figure.draw_without_rendering()
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())
