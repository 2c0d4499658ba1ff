import numpy as np
import pytest
from scipy import signal, special

from xpcf.core.kernels import CurveData


class Draw:
    """Small simulators whose true curves are known."""

    @staticmethod
    def data(treatment, outcome, proxy, second_proxy=None, **others):
        n = len(treatment)
        proxy, nothing = proxy.reshape(n, -1), np.empty((n, 0))
        second_proxy = None if second_proxy is None else second_proxy.reshape(n, -1)
        fields = {"linear": nothing, "leading": proxy, "controls": nothing, "steps": np.arange(n)}
        return CurveData(
            treatment=treatment,
            outcome=outcome,
            proxy=proxy,
            second_proxy=second_proxy,
            **fields | others,
        )

    @classmethod
    def poster(cls, seed, n=1000, outcome_noise=0.0, proxy_noise=0.05):
        """The curve is a² - 0.3."""
        rng = np.random.default_rng(seed)
        u, noise = rng.uniform(-1, 1, n), rng.standard_normal((4, n))
        a = special.erf(u) + 0.1 * noise[0]
        y = np.sin(np.pi * u / 2) + a**2 - 0.3 + outcome_noise * noise[1]
        return cls.data(a, y, np.exp(u) + proxy_noise * noise[2], u + proxy_noise * noise[3])

    @classmethod
    def gaussian(cls, seed, n, effect=np.sin, persistence=0.0, outcome_noise=0.5, proxy_noise=0.0):
        """The curve is ``effect``; every series is AR(1)."""
        shocks = np.random.default_rng(seed).standard_normal((5, n + 50))
        u, *noise = signal.lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks)[:, 50:]
        a = u + noise[0]
        y = effect(a) + u + outcome_noise * noise[1]
        return cls.data(a, y, u + proxy_noise * noise[2], u + proxy_noise * noise[3])


@pytest.fixture(scope="session")
def draw():
    return Draw
