"""The simulations of the two papers, and a gridded relative of the first."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from xpcf.core.arrays import Floats, autoregress
from xpcf.errors import InputError

ROLES = ("instrument", "confounder", "outcome only", "neither")

# Each has mean 0 and variance 1.
DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, tuple[int, int]], Floats]] = {
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "gamma": lambda rng, shape: (rng.gamma(2.0, size=shape) - 2) / 2**0.5,
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
}


def simulate_paper(
    n: int = 1000,
    *,
    distribution: str = "exponential",
    n_proxies: int = 1000,
    roles: tuple[int, int, int, int] = (6, 1, 6, 7),
    effect: float | None = None,
    persistence: ArrayLike = 0.0,
    noise_persistence: float | None = None,
    random_state: int = 0,
) -> xr.Dataset:
    """Draw from the linear model of Mankovich et al. (2024).

    Parameters
    ----------
    n : int
        Number of samples.
    distribution : {"uniform", "gamma", "exponential", "gaussian"}
        Of the latents, or of their innovations if they persist. The gamma has shape 2.
    n_proxies : int
        Columns of the field.
    roles : tuple of int
        How many latents are instruments, confounders, causes of the outcome only, and idle.
    effect : float, optional
        The true effect. By default it is uniform on (0.5, 1.5), like the other coefficients.
    persistence : float or array_like
        Lag-1 correlation of all latents, or of each.
    noise_persistence : float, optional
        Lag-1 correlation of the noise in the two series; by default the mean of ``persistence``.
    random_state : int
        Seed.

    Returns
    -------
    xarray.Dataset
        ``field``, ``treatment`` and ``outcome`` along ``sample``. The truth is in the coordinates
        ``confounder`` (the first one), ``latents`` and ``role``, and in ``attrs["effect"]``.
    """
    rng = np.random.default_rng(random_state)
    ds = _draw_series(rng, n, distribution, roles, effect, persistence, noise_persistence)
    mixing = rng.standard_normal((sum(roles), n_proxies))
    field = ds.latents.values @ mixing + rng.standard_normal((n, n_proxies))
    return ds.assign(field=(("sample", "proxy"), field))


def simulate_grid(
    n: int = 480,
    *,
    shape: tuple[int, int] = (18, 36),
    distribution: str = "exponential",
    roles: tuple[int, int, int, int] = (2, 1, 2, 1),
    effect: float = 0.5,
    persistence: ArrayLike = 0.5,
    random_state: int = 0,
) -> xr.Dataset:
    """Draw the linear model as a global monthly field with smooth patterns and a seasonal cycle.

    Parameters
    ----------
    n : int
        Number of months, from January 1980.
    shape : tuple of int
        Number of latitudes and of longitudes.
    distribution, roles, effect, persistence, random_state
        As in `simulate_paper`.

    Returns
    -------
    xarray.Dataset
        Like that of `simulate_paper`, along ``time``, with each latent's map in the coordinate
        ``patterns``.
    """
    rng = np.random.default_rng(random_state)
    return _on_grid(
        rng, _draw_series(rng, n, distribution, roles, effect, persistence, None), shape
    )


def simulate_ensemble(
    members: int = 8,
    n: int = 480,
    *,
    shape: tuple[int, int] = (18, 36),
    effect: ArrayLike = 0.5,
    persistence: float = 0.5,
    random_state: int = 0,
) -> xr.Dataset:
    """Draw runs of `simulate_grid` that differ in their weather and in their means.

    Both series also follow a forced signal, accelerating warming with eruptions, that the field
    does not hold.

    Parameters
    ----------
    members : int
        Number of runs.
    effect : float or array_like
        The true effect, or that of each member.
    n, shape, persistence, random_state
        As in `simulate_grid`.

    Returns
    -------
    xarray.Dataset
        Like that of `simulate_grid`, along ``member`` too, with the coordinate ``forced``.
    """
    rng = np.random.default_rng(random_state)
    # One long record, cut into members.
    ds = _draw_series(rng, members * n, "exponential", (2, 1, 2, 1), 0.0, persistence, None)
    ds = ds.drop_vars("sample").coarsen(sample=n).construct(sample=("member", "sample"))
    eruptions = autoregress(np.array([0.92]), (rng.random(n) < 1 / 120).astype(float))
    forced = 6 * np.linspace(0, 1, n) ** 3 - 4 * eruptions
    offsets = 3 * rng.standard_normal((3, members, 1))
    x = ds.treatment + forced[None] + offsets[0]
    y = ds.outcome + x * np.broadcast_to(effect, members)[:, None] + forced[None] + offsets[1]
    ds = ds.assign(treatment=x, outcome=y).assign_coords(forced=("sample", forced))
    ds = _on_grid(rng, ds, shape)
    ds["field"] += offsets[2, :, :, None, None]
    return ds.assign_coords(member=np.arange(members)).assign_attrs(effect=effect)


def _on_grid(rng: np.random.Generator, ds: xr.Dataset, shape: tuple[int, int]) -> xr.Dataset:
    """Add a monthly field that mixes the latents."""
    n, ds = ds.sizes["sample"], ds.rename(sample="time")
    lat = np.linspace(-90, 90, 2 * shape[0] + 1)[1::2]
    lon = np.linspace(0, 360, shape[1], endpoint=False)
    phi, lam = np.meshgrid(np.radians(lat), np.radians(lon), indexing="ij")
    cells = np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)])
    # Each pattern is four centres of action, of alternating sign.
    centres = rng.standard_normal((ds.sizes["latent"], 4, 3))
    centres /= np.linalg.norm(centres, axis=-1, keepdims=True)
    bumps = np.exp(8 * (np.tensordot(centres, cells, 1) - 1))
    patterns = np.einsum("kcij,c->kij", bumps, [3.0, -3.0, 2.0, -2.0])
    season = 5 * np.cos(np.pi * np.arange(n) / 6)[:, None, None] * np.sin(phi)
    field = 280 - season + np.tensordot(ds.latents.values, patterns, 1)
    field += 0.3 * rng.standard_normal(field.shape)
    return ds.assign(
        field=((*ds.treatment.dims, "lat", "lon"), field, {"units": "K"})
    ).assign_coords(
        time=pd.date_range("1980-01", periods=n, freq="MS", unit="s"),
        lat=("lat", lat, {"units": "degrees_north"}),
        lon=("lon", lon, {"units": "degrees_east"}),
        patterns=(("latent", "lat", "lon"), patterns),
    )


def simulate_poster(
    n: int = 1000,
    *,
    outcome_noise: float = 0.0,
    proxy_noise: float = 0.05,
    interaction: bool = False,
    random_state: int = 0,
) -> xr.Dataset:
    """Draw from the single-proxy model of Xu and Gretton.

    Parameters
    ----------
    n : int
        Number of samples.
    outcome_noise, proxy_noise : float
        Standard deviations of the Gaussian noise on the outcome and on each proxy.
    interaction : bool
        Draw the variant in which the confounder scales the effect.
    random_state : int
        Seed.

    Returns
    -------
    xarray.Dataset
        ``treatment``, ``outcome``, ``proxy`` and an independent ``second_proxy`` along ``sample``,
        with the coordinate ``confounder``. `poster_curve` is the true dose-response curve.
    """
    rng = np.random.default_rng(random_state)
    u = rng.uniform(-1, 1, n)
    noise = rng.standard_normal((4, n))
    a = special.erf(u) + (0.3 if interaction else 0.1) * noise[0]
    y = poster_curve(a, interaction) + ((1 + a / 2) * u if interaction else np.sin(np.pi * u / 2))
    return xr.Dataset(
        {
            "treatment": ("sample", a),
            "outcome": ("sample", y + outcome_noise * noise[1]),
            "proxy": ("sample", np.exp(u) + proxy_noise * noise[2]),
            "second_proxy": ("sample", u + proxy_noise * noise[3]),
        },
        coords={"sample": np.arange(n), "confounder": ("sample", u)},
    )


def poster_curve(values: ArrayLike, interaction: bool = False) -> Floats:
    """Return the true dose-response curve of `simulate_poster`.

    Parameters
    ----------
    values : array_like
        Treatment values.
    interaction : bool
        As in `simulate_poster`.

    Returns
    -------
    numpy.ndarray
        The mean outcome if the treatment were set to each value.
    """
    a = np.asarray(values, dtype=float)
    return 1 + a / 2 + np.sin(2 * a) if interaction else a**2 - 0.3


def _draw_series(
    rng: np.random.Generator,
    n: int,
    distribution: str,
    roles: tuple[int, int, int, int],
    effect: float | None,
    persistence: ArrayLike,
    noise_persistence: float | None,
) -> xr.Dataset:
    if distribution.lower() not in DISTRIBUTIONS:
        raise InputError(f"Unknown distribution {distribution!r}; use one of {[*DISTRIBUTIONS]}.")
    role = np.repeat(ROLES, roles)
    memory = np.broadcast_to(np.asarray(persistence, dtype=float), role.shape)
    noise_memory = np.full(2, memory.mean() if noise_persistence is None else noise_persistence)
    if max(np.abs(memory).max(), abs(noise_memory[0])) >= 1:
        raise InputError("persistence is a lag-1 correlation: pass a value between -1 and 1.")
    latents = _persist(DISTRIBUTIONS[distribution.lower()](rng, (n, len(role))), memory)
    noise = _persist(rng.standard_normal((n, 2)), noise_memory)
    a, b = rng.uniform(0.5, 1.5, (2, len(role)))
    alpha = rng.uniform(0.5, 1.5) if effect is None else effect
    x = latents @ (a * np.isin(role, ROLES[:2])) + noise[:, 0]
    y = alpha * x + latents @ (b * np.isin(role, ROLES[1:3])) + noise[:, 1]
    ds = xr.Dataset(
        {"treatment": ("sample", x), "outcome": ("sample", y)},
        coords={
            "sample": np.arange(n),
            "latents": (("sample", "latent"), latents),
            "role": ("latent", role),
        },
        attrs={"effect": alpha},
    )
    return ds.assign_coords(confounder=("sample", latents[:, roles[0]])) if roles[1] else ds


def _persist(innovations: Floats, correlations: Floats) -> Floats:
    """Turn white columns into stationary AR(1) series of the same variance."""
    scaled = np.vstack([innovations[:1], innovations[1:] * np.sqrt(1 - correlations**2)])
    pairs = zip(scaled.T, correlations, strict=True)
    return np.column_stack([autoregress(np.array([rho]), column) for column, rho in pairs])
