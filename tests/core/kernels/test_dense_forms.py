"""The low-rank estimators against the n × n closed forms that they stand for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, optimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.kernels import Tuning, estimate_curve
from xpcf.core.kernels.features import gaussian_features
from xpcf.core.kernels.ridge import Smoother, fit_ridge

N = 70
AT = np.linspace(-2, 2, 9)
BANDWIDTH = {"treatment": 0.9, "proxy": 1.1, "outcome": 0.8, "second_proxy": 1.2}
PENALTY = {
    "treatment": 1e-3,
    "proxy": 2e-3,
    "proxy_linear": 5e-3,
    "interaction": 1e-2,
    "first_stage": 3e-3,
}
# A kernel this large stands for terms that are not penalised.
FLAT = 1e7


def kernels(samples, bandwidth, at=None):
    """Return the centred linear and Gaussian kernels between ``at`` and the samples."""
    at = samples if at is None else at
    linear = np.outer(at - samples.mean(), samples - samples.mean()) / samples.var()
    x, gamma = samples[:, None], 0.5 / bandwidth**2
    centerer = KernelCenterer().fit(rbf_kernel(x, gamma=gamma))
    return linear, centerer.transform(rbf_kernel(at[:, None], x, gamma=gamma))


def model_terms(data, at=None, flat_proxy=False):
    """Return the model's kernel as a list of (treatment kernel, proxy kernel) products."""
    line, bend = kernels(data.treatment, BANDWIDTH["treatment"], at)
    linear, smooth = kernels(data.proxy[:, 0], BANDWIDTH["proxy"])
    main = linear * (FLAT if flat_proxy else 1 / PENALTY["proxy_linear"])
    return [
        (FLAT * (1 + line) + bend / PENALTY["treatment"], np.ones((N, N))),
        (np.ones_like(line), main + smooth / PENALTY["proxy"]),
        (line + bend, (linear + smooth) / PENALTY["interaction"]),
    ]


def first_stage(data, name):
    if name == "outcome":
        blind = estimate_curve("unadjusted", data, confidence=None)
        instrument = data.outcome - blind.predict(data.treatment)
    else:
        instrument = data.second_proxy[:, 0]
    line, bend = kernels(data.treatment, BANDWIDTH["treatment"])
    other = sum(kernels(instrument, BANDWIDTH[name]))
    gram = FLAT * (1 + line) + bend + other + (line + bend) * other
    ridge = N * PENALTY["first_stage"]
    return np.eye(N) - ridge * np.linalg.inv(gram + ridge * np.eye(N))


def dense_curve(method, data, anchor):
    y, eye = data.outcome, np.eye(N)
    terms = model_terms(data, flat_proxy=method == "backdoor")
    smoother = eye
    if method != "backdoor":
        smoother = first_stage(data, "outcome" if method.startswith("s") else "second_proxy")
    if method in ("skpv", "kpv"):
        gram = sum(ka * (smoother @ kw @ smoother.T) for ka, kw in terms)
        weights = np.linalg.solve(gram + N * eye, y)
    else:
        root = linalg.sqrtm((1 - anchor) * smoother + (anchor + 1e-12) * eye).real
        gram, smoother = sum(ka * kw for ka, kw in terms), eye
        weights = root @ np.linalg.solve(root @ gram @ root + N * eye, root @ y)
    terms = model_terms(data, AT, flat_proxy=method == "backdoor")
    return sum(ka @ (weights * (smoother @ kw.mean(axis=1))) for ka, kw in terms)


@pytest.mark.parametrize(
    ("method", "anchor"),
    [("backdoor", 1), ("skpv", 0), ("kpv", 0), ("spmmr", 0), ("pmmr", 0), ("spmmr", 0.3)],
)
def test_curve_matches_the_dense_closed_form(draw, method, anchor):
    data = draw.gaussian(0, N, proxy_noise=0.4)
    data = replace(data, steps=data.steps * 10_000)
    settings = {"bandwidth": BANDWIDTH, "regularization": PENALTY | {"anchor": anchor}}
    expected = dense_curve(method, data, anchor)
    for tuning, error in [
        (Tuning(**settings, tolerance=1e-11, max_rank=3000), 2e-5),
        (Tuning(**settings), 1e-2),
    ]:
        curve = estimate_curve(method, data, tuning=tuning, confidence=None)
        np.testing.assert_allclose(curve.predict(AT), expected, atol=error)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-5, 1e-9])
@pytest.mark.parametrize("dimensions", [1, 2])
def test_features_keep_their_tolerance(tolerance, dimensions):
    points = np.random.default_rng(0).standard_normal((300, dimensions))
    features = gaussian_features(points, 1.5, Tuning(tolerance=tolerance), seed=0)
    exact = KernelCenterer().fit_transform(rbf_kernel(points, gamma=0.5 / 1.5**2))
    assert features.error <= tolerance
    assert features.values.shape[1] < 100
    # Centring adds up to three more entries' errors to each.
    np.testing.assert_allclose(features.values @ features.values.T, exact, atol=4 * tolerance)


def test_a_rank_limit_is_reported_as_a_larger_error():
    points = np.random.default_rng(0).standard_normal((200, 5))
    features = gaussian_features(points, 1.0, Tuning(max_rank=20), seed=0)
    across = rbf_kernel(points, features.centres, gamma=0.5)
    kept = across @ np.linalg.solve(rbf_kernel(features.centres, gamma=0.5), across.T)
    assert len(features.centres) == 20
    assert features.error == pytest.approx(np.abs(rbf_kernel(points, gamma=0.5) - kept).max())


def test_penalties_maximise_the_dense_restricted_likelihood():
    rng = np.random.default_rng(0)
    design = rng.standard_normal((90, 22))
    y = design @ (rng.standard_normal(22) * np.repeat([3, 1, 0.3], [2, 10, 10]))
    y += rng.standard_normal(90)
    blocks = {"a": np.arange(2, 12), "b": np.arange(12, 22)}
    contrasts = linalg.null_space(design[:, :2].T).T
    z, parts = contrasts @ y, [contrasts @ design[:, block] for block in blocks.values()]

    def deviance(logs):
        prior = sum(x @ x.T / (90 * np.exp(log)) for x, log in zip(parts, logs, strict=True))
        covariance = np.eye(88) + prior
        return 88 * np.log(z @ np.linalg.solve(covariance, z)) + np.linalg.slogdet(covariance)[1]

    best = optimize.minimize(deviance, [-3, -3])
    found = fit_ridge(design, y, blocks, {}).penalties
    np.testing.assert_allclose(list(found.values()), np.exp(best.x), rtol=0.05)


def test_held_out_predictions_match_refitting():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((30, 8)), rng.standard_normal((30, 1))
    found = Smoother.fit(np.full((30, 1), 30**-0.5), x, y, FixedEffects(), 0.1).held_out(y)
    design, penalty = np.column_stack([np.ones(30), x]), np.diag([0] + [30 * 0.1] * 8)
    for row in range(30):
        others, targets = np.delete(design, row, axis=0), np.delete(y, row)
        coefficients = np.linalg.solve(others.T @ others + penalty, others.T @ targets)
        assert found[row, 0] == pytest.approx(design[row] @ coefficients)
