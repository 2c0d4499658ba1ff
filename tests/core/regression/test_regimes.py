"""One pinned estimate and error for each regime, so that no change moves a number unnoticed.

Other tests say that the numbers are right. If a method changes on purpose, run its benchmark and
pin anew.
"""

import numpy as np
import pytest
import xarray as xr
from worlds import WORLDS, sources

import xpcf


def climate(world, n=360, cells=60, gap=True, freq="MS", seed=0):
    """A world around a field whose eigenvalues have a gap, or else fall off steadily."""
    rng = np.random.default_rng(seed)
    field, u = sources(rng, n, 0.8, cells)
    if not gap:
        weather = rng.standard_normal((n, cells)) * np.arange(1, cells + 1) ** -0.8
        field = 0.3 * np.outer(u, rng.standard_normal(cells)) + weather @ rng.normal(
            size=[cells] * 2
        )
    x, y = WORLDS[world](u, *rng.standard_normal((2, n)), np.zeros(n))
    variables = {"field": (("time", "cell"), field), "x": ("time", x), "y": ("time", y)}
    return xr.Dataset(variables, {"time": xr.date_range("1900", periods=n, freq=freq)})


def fit(ds, **options):
    return xpcf.fit(ds, "x", "y", method="pca", **options)


def pooled(world):
    return xr.concat([climate(world, 120, seed=seed) for seed in range(4)], "member")


def response(ds, table="impulse", **options):
    return getattr(ds.pcf.response("x", "y", lags=3, **options), table).squeeze()


def gappy(ds):
    return ds.assign(y=ds.y.where(np.random.default_rng(0).random(ds.y.shape) > 0.1))


REGIMES = {
    "whitened": lambda: fit(climate("static", gap=False)).effect,
    "whitened, noisy PCs": lambda: fit(climate("static")).effect,
    "the past": lambda: fit(climate("feedback", gap=False)).effect,
    "the past, noisy PCs": lambda: fit(climate("both remember")).effect,
    "an early driver": lambda: fit(climate("early driver", gap=False)).effect,
    "a given history": lambda: fit(climate("feedback"), history=2).effect,
    "at a lag": lambda: fit(climate("feedback"), lag=4).effect,
    "a seasonal driver": lambda: fit(climate("winter driver")).effect,
    "a bend": lambda: fit(climate("threshold")).effect,
    "short": lambda: fit(climate("static", 70, gap=False, freq="YS")).effect,
    "unadjusted": lambda: fit(climate("static")).effects.sel(adjustment="none"),
    "a lower rank": lambda: fit(climate("static")).effect_by_rank.sel(rank=4),
    "a group": lambda: fit(climate("static")).effect_by("season").sel(season="DJF"),
    "an ensemble": lambda: fit(pooled("feedback")).effect,
    "a contrast": lambda: climate("static").pcf.dose_response("x", "y").contrast(1, -1),
    "a response": lambda: response(climate("feedback")),
    "a response with gaps": lambda: response(gappy(climate("feedback", gap=False))),
    "a cumulative response": lambda: response(climate("feedback"), "cumulative"),
    "a static response": lambda: response(climate("static"), history=0),
    "an ensemble's response": lambda: response(pooled("feedback")),
    "an event": lambda: response(climate("feedback"), "effect"),
    "an event with gaps": lambda: response(gappy(climate("feedback", gap=False)), "effect"),
    "a season's event": lambda: response(climate("static", 720), "effect", season="DJF"),
}
PINNED = {
    "whitened": (0.4652, 0.0742),
    "whitened, noisy PCs": (0.6605, 0.0618),
    "the past": (0.4641, 0.0711),
    "the past, noisy PCs": (0.1194, 0.0607),
    "an early driver": (0.013, 0.0618),
    "a given history": (0.6693, 0.0658),
    "at a lag": (-0.0841, 0.0814),
    "a seasonal driver": (0.1274, 0.0637),
    "a bend": (0.104, 0.0609),
    "short": (0.323, 0.1348),
    "unadjusted": (-0.0309, 0.087),
    "a lower rank": (0.288, 0.0507),
    "a group": (0.7015, 0.0921),
    "an ensemble": (0.4205, 0.0997),
    "a contrast": (1.3289, 0.1696),
    "a response": (0.0397, 0.0678),
    "a response with gaps": (0.095, 0.0722),
    "a cumulative response": (0.7824, 0.1888),
    "a static response": (-0.0973, 0.1282),
    "an ensemble's response": (0.1957, 0.0859),
    "an event": (-0.013, 0.0828),
    "an event with gaps": (0.0532, 0.0643),
    "a season's event": (0.1364, 0.1372),
}


@pytest.mark.parametrize("regime", REGIMES)
def test_the_numbers_stay(regime):
    table = REGIMES[regime]()
    assert (float(table.estimate), float(table.stderr)) == pytest.approx(PINNED[regime], abs=2e-4)
