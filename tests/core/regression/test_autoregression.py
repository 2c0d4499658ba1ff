import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, signal
from statsmodels.tsa.arima_process import arma_acf
from statsmodels.tsa.stattools import levinson_durbin_pacf

from xpcf.core.arrays import orthonormal
from xpcf.core.regression.autoregression import Autoregression, fit_autoregression


@given(st.floats(-0.95, 0.95), st.lists(st.integers(1, 30), min_size=2, max_size=20))
def test_first_order_whitening_is_exact_across_gaps(rho, gaps):
    steps = np.cumsum(gaps)
    white = Autoregression.at(np.array([rho]), steps).filter.toarray()
    covariance = rho ** np.abs(steps[:, None] - steps)
    np.testing.assert_allclose(white @ covariance @ white.T, np.eye(len(steps)), atol=1e-9)


@given(st.lists(st.floats(-0.8, 0.8), min_size=2, max_size=5))
def test_higher_orders_are_exact_on_an_unbroken_record(partial):
    coefficients = levinson_durbin_pacf(np.array([1, *partial]))[0]
    covariance = linalg.toeplitz(arma_acf(np.append(1, -coefficients), [1], lags=25))
    noise = Autoregression.at(np.array(partial), np.arange(25))
    np.testing.assert_allclose(noise.whiten(noise.whiten(covariance).T), np.eye(25), atol=1e-7)
    values = np.arange(25.0)
    np.testing.assert_allclose(noise.colour(noise.whiten(values)), values, atol=1e-7)
    assert noise.innovation_weights(values) @ noise.whiten(values) == pytest.approx(values @ values)


def regression(n, q, denominator, seed=0):
    rng = np.random.default_rng(seed)
    columns = signal.lfilter([1], denominator, rng.standard_normal((n, q + 1)), axis=0)
    return columns[:, 0], sm.add_constant(columns[:, 1:])


@pytest.mark.parametrize("lost", [[], [3, 4, 30, 32, 90, 118]])
def test_the_fit_maximises_the_dense_restricted_likelihood(lost):
    steps = np.delete(np.arange(120), lost)
    y, design = (each[steps] for each in regression(120, 20, [1, -0.8]))

    def deviance(rho):
        covariance = rho ** np.abs(steps[:, None] - steps)
        model = sm.GLS(y, design, sigma=covariance).fit()
        logdets = (
            np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(model.normalized_cov_params)[1]
        )
        return model.df_resid * np.log(model.ssr) + logdets

    expected = optimize.minimize_scalar(deviance, bounds=(0, 0.99)).x
    assert fit_autoregression(y, orthonormal(design), steps).partial[0] == pytest.approx(
        expected, abs=2e-3
    )


@pytest.mark.parametrize(("n", "q"), [(2000, 3), (8000, 60)])
def test_the_order_follows_the_data(n, q):
    def fitted(polynomial):
        y, design = regression(n, q, polynomial)
        return fit_autoregression(y, orthonormal(design), np.arange(n)).partial

    assert np.abs(fitted([1])).sum() < 0.05
    partial = fitted([1, -0.4, -0.5])
    np.testing.assert_allclose(partial[:2], [0.8, 0.5], atol=0.05)
