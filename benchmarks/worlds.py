"""Small climates with memory, around a driver that a field records.

Each world maps a driver u and white noise to a treatment x and an outcome y. Its true response is
found by running it again, with the treatment pushed by 1 for one step.
"""

from collections.abc import Callable

import numpy as np
from scipy import signal

Series = np.ndarray
World = Callable[[Series, Series, Series, Series], tuple[Series, Series]]
MEMORY = 0.7


def remembered(forcing: Series, memory: float = MEMORY) -> Series:
    return signal.lfilter([1], [1, -memory], forcing, axis=0)


def before(series: Series, steps: int) -> Series:
    return np.append(np.zeros(steps), series[:-steps])


def red(white: Series, push: Series | float = 0.0) -> Series:
    return remembered(np.sqrt(1 - MEMORY**2) * white + push)


def static(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    x = u + red(e, push)
    return x, 0.5 * x - u + red(f)


def outcome_remembers(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    x = u + e + push
    return x, remembered(0.5 * x - u + f)


def both_remember(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    return remembered(u + e + push), remembered(u + f)


def reverse(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    y = remembered(u + f)
    return u + 0.5 * before(y, 1) + e + push, y


def early_driver(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    return before(u, 2) + e + push, before(u, 2) + f


def delay(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    x = u + red(e, push)
    return x, 0.5 * before(x, 1) - u + f


def feedback(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    x, y = np.zeros((2, len(u) + 1))
    for t in range(len(u)):
        x[t + 1] = 0.5 * x[t] - 0.3 * y[t] + u[t] + e[t] + push[t]
        y[t + 1] = 0.6 * y[t] + 0.5 * x[t + 1] - u[t] + f[t]
    return x[1:], y[1:]


def winter_driver(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    drive = (1 + np.cos(2 * np.pi * np.arange(len(u)) / 12)) * u
    return drive + e + push, drive + f


def threshold(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    return 2 * np.maximum(u, 0) + e + push, 2 * np.maximum(u, 0) + f


WORLDS: dict[str, World] = {
    "static": static,
    "the outcome remembers": outcome_remembers,
    "both remember": both_remember,
    "reverse": reverse,
    "early driver": early_driver,
    "delay": delay,
    "feedback": feedback,
    "winter driver": winter_driver,
    "threshold": threshold,
}


def late(world: World, steps: int) -> World:
    """Let a world's driver act so many steps after the field records it."""
    return lambda u, e, f, push: world(before(u, steps), e, f, push)


def oscillator(u: Series, e: Series, f: Series, push: Series) -> tuple[Series, Series]:
    """Couple the two as sea surface temperature and heat content are, in a cycle of 20 steps."""
    x, y = np.zeros((2, len(u) + 1))
    for t in range(len(u)):
        x[t + 1] = 0.85 * x[t] + 0.3 * y[t] + 0.5 * u[t] + e[t] + push[t]
        y[t + 1] = 0.85 * y[t] - 0.3 * x[t] + 0.5 * u[t] + f[t]
    return x[1:], y[1:]


# For a response, whose field must lead.
SYSTEMS: dict[str, World] = {
    "feedback": late(feedback, 1),
    "feedback, driver 3 steps early": late(feedback, 3),
    "the outcome remembers": late(outcome_remembers, 2),
    "reverse": late(reverse, 1),
    "oscillator": late(oscillator, 1),
}


def true_response(world: World, lags: int) -> Series:
    """Return the response at lags 0 to ``lags``."""
    rest = np.zeros(lags + 3)
    return world(rest, rest, rest, np.eye(1, lags + 3)[0])[1][: lags + 1]


def sources(
    rng: np.random.Generator, n: int, memory: float, cells: int = 200
) -> tuple[Series, Series]:
    """Return a field of ten sources in noisy cells, and the first source."""
    white = rng.standard_normal((n + 50, 10))
    latents = np.sqrt(1 - memory**2) * remembered(white, memory)[50:]
    field = latents @ rng.standard_normal((10, cells)) + rng.standard_normal((n, cells))
    return field, latents[:, 0]
