import dataclasses
import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.decomposition import PCA, FastICA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from xpcf.core.arrays import standardize
from xpcf.core.separation import gradient_jax
from xpcf.core.separation.gradient import GradientSettings, descend
from xpcf.datasets import simulate_paper
from xpcf.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DEFAULT = GradientSettings()
OPTIONS = {
    "ridge": 0.01,
    "error_weight": 2.0,
    "independence_weight": 3.0,
    "information_weight": 0.5,
    "other_sources": np.eye(5)[:, 1:],
}


def problem(ds):
    """Return the arguments of `descend`, and the true confounders."""
    scores = standardize(PCA(ds.sizes["latent"], random_state=0).fit_transform(ds.field.values))
    start = FastICA(whiten=False, random_state=0).fit(scores).components_.T
    x, y = standardize(ds.treatment.values), standardize(ds.outcome.values)
    return (scores, x, y, start), ds.latents.values[:, ds.role.values == "confounder"]


def correlation(found, truth):
    return np.abs(standardize(found).T @ standardize(truth)) / len(truth)


def small(seed=0, roles=(2, 1, 2, 1)):
    return simulate_paper(250, n_proxies=200, roles=roles, random_state=seed)


def dense_hsic(a, b):
    centring = np.eye(len(a)) - 1 / len(a)
    k, m = (centring @ rbf_kernel(v[:, None], gamma=0.5) @ centring for v in (a, b))
    return np.trace(k @ m) / np.sqrt(np.trace(k @ k) * np.trace(m @ m))


def dense_entropy(values):
    bandwidth = gradient_jax.DENSITY_BANDWIDTH
    density = stats.gaussian_kde(values, bandwidth / values.std(ddof=1))
    return -density.logpdf(values).mean() - np.log(bandwidth * np.sqrt(2 * np.pi))


def dense_residual(causes, target):
    causes = np.column_stack(causes)
    return target - Ridge(alpha=0.01).fit(causes, target).predict(causes)


def assert_gradient(loss, weights):
    both = jax.jit(jax.value_and_grad(loss))
    numerical = optimize.approx_fprime(
        weights.ravel(), lambda w: float(both(w.reshape(weights.shape))[0])
    )
    np.testing.assert_allclose(np.ravel(both(weights)[1]), numerical, atol=1e-5)


@pytest.fixture
def batch():
    """Weights, scores, treatment and outcome, with JAX in double precision."""
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((5, 3))
    with jax.enable_x64(True):
        yield weights, rng.standard_normal((30, 5)), *rng.standard_normal((2, 30))


def test_loss_matches_a_dense_computation(batch):
    weights, scores, x, y = batch
    zx, zy, zc = (scores @ weights / np.linalg.norm(weights, axis=0)).T
    miss_x, miss_y = dense_residual([zx, zc], x), dense_residual([x, zy, zc], y)
    pairs = [(zx, zy), (zx, zc), (zy, zc), (zy, x), (zx, standardize(miss_y))]
    expected = (
        2 * np.log(np.mean(miss_x**2) + np.mean(miss_y**2))
        + 3 * np.log(sum(dense_hsic(*pair) for pair in pairs))
        + 0.5 * (dense_entropy(zc) - np.log(abs(weights[0, 2]) / np.linalg.norm(weights[:, 2])))
    )
    assert float(jax.jit(gradient_jax.linear_loss)(*batch, **OPTIONS)) == pytest.approx(expected)


def test_kernel_ridge_residuals_leave_one_out(batch):
    _, causes, target, _ = batch
    kernel = 1 + causes @ causes.T + rbf_kernel(causes, gamma=0.5 / 5)
    model = KernelRidge(alpha=30 * 0.01, kernel="precomputed")
    expected = target - cross_val_predict(model, kernel, target, cv=LeaveOneOut())
    found = jax.jit(gradient_jax.kernel_ridge_residual)(causes, target, 0.01)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("loss", [gradient_jax.linear_loss, gradient_jax.nonlinear_loss])
def test_gradients_match_finite_differences(batch, loss):
    weights, *data = batch
    assert_gradient(lambda w: loss(w, *data, **OPTIONS), weights)


def test_separation_gradient_matches_finite_differences(batch):
    assert_gradient(lambda w: gradient_jax.information_loss(w, batch[1]), np.eye(5) + 0.1)


def test_improves_on_the_best_ica_source_in_the_papers_model():
    for seed in range(2):
        (scores, x, y, start), truth = problem(simulate_paper(500, random_state=seed))
        fit = descend(scores, x, y, start, settings=DEFAULT, seed=0)
        best_source = correlation(scores @ start, truth).max()
        assert correlation(scores @ fit.weights, truth).item() > max(0.98, best_source)
        assert fit.converged


def test_the_papers_loss_alone_moves_a_poor_start_toward_the_confounder():
    ds = small()
    z, x, y = (standardize(ds[name].values) for name in ("latents", "treatment", "outcome"))
    start = np.eye(6)
    start[np.ix_([2, 5], [2, 5])] = [[0.8, -0.6], [0.6, 0.8]]
    fit = descend(z, x, y, start, settings=GradientSettings(information_weight=0), seed=0)
    assert correlation(z @ fit.weights, z[:, 2]).item() > 0.95
    assert fit.loss[-300:].mean() < fit.loss[:300].mean()


def test_a_mixture_of_instrument_and_outcome_cause_is_not_taken_for_the_confounder():
    ds = small()
    z, x, y = (standardize(ds[name].values) for name in ("latents", "treatment", "outcome"))
    # Make latents 0 and 3 so strong that their mixture outscores the confounder.
    x, y = standardize(x + z[:, 0]), standardize(y + z[:, 3])
    start = np.eye(6)
    start[np.ix_([0, 3], [0, 3])] = [[0.8, -0.6], [0.6, 0.8]]
    fit = descend(z, x, y, start, settings=DEFAULT, seed=0)
    assert correlation(z @ fit.weights, z[:, 2]).item() > 0.98
    plain = descend(z, x, y, start, settings=GradientSettings(information_weight=0), seed=0)
    assert correlation(z @ plain.weights, z[:, 2]).item() < 0.5


def test_a_gaussian_confounder_is_not_pushed_toward_the_other_sources():
    rng = np.random.default_rng(0)
    z = rng.exponential(size=(500, 20))
    z[:, 6] = rng.standard_normal(500)
    x = z[:, :7].sum(axis=1) + rng.standard_normal(500)
    y = x + z[:, 6:13].sum(axis=1) + rng.standard_normal(500)
    z, x, y = map(standardize, (z, x, y))
    fit = descend(z, x, y, np.eye(20), settings=GradientSettings(information_weight=10), seed=0)
    assert correlation(z @ fit.weights, z[:, 6]).item() > 0.93


def test_two_confounders_are_told_apart():
    arguments, truth = problem(small(roles=(2, 2, 1, 1)))
    fit = descend(*arguments, settings=DEFAULT, seed=0, n_confounders=2)
    found = arguments[0] @ fit.weights
    assert fit.weights.shape == (6, 2)
    assert correlation(found, truth).max(axis=0).min() > 0.97
    np.testing.assert_allclose(found.std(axis=0), 1)


def test_only_the_nonlinear_variant_finds_a_confounder_that_acts_through_its_square():
    ds = simulate_paper(250, distribution="uniform", n_proxies=200, roles=(2, 0, 2, 2), effect=1)
    truth = ds.latents.values[:, -1]
    push = 1.5 * standardize(truth**2)
    arguments, _ = problem(ds.assign(treatment=ds.treatment + push, outcome=ds.outcome + 2 * push))
    linear = descend(*arguments, settings=DEFAULT, seed=0)
    nonlinear = descend(*arguments, settings=GradientSettings(nonlinear=True), seed=0)
    assert correlation(arguments[0] @ linear.weights, truth).item() < 0.5
    assert correlation(arguments[0] @ nonlinear.weights, truth).item() > 0.97


def test_the_seed_fixes_the_result_and_jax_is_left_as_found():
    arguments, _ = problem(small())
    config = dict(jax.config.values)
    first, again, other = (descend(*arguments, settings=DEFAULT, seed=s) for s in (0, 0, 1))
    np.testing.assert_array_equal(first.weights, again.weights)
    assert not np.array_equal(first.loss, other.loss)
    assert type(first.loss) is type(first.weights) is np.ndarray
    assert (first.loss.shape, first.loss.dtype) == ((3000,), np.float64)
    assert jax.config.values == config
    assert jax.numpy.ones(1).dtype == np.float32


def test_new_data_and_new_weights_reuse_the_compiled_loop(monkeypatch):
    # Both losses call `entropy`, and Python runs it only while JAX traces them.
    traces = []
    entropy = gradient_jax.entropy
    monkeypatch.setattr(gradient_jax, "entropy", lambda z: traces.append(z.shape) or entropy(z))
    for seed in (1, 2):
        arguments, _ = problem(small(seed, roles=(1, 1, 1, 0)))
        settings = GradientSettings(steps=20, learning_rate=seed / 1000, ridge=seed / 100)
        descend(*arguments, settings=settings, seed=seed)
        assert traces == [(50, 3), (25, 1)]


def test_a_series_that_is_constant_within_batches_is_fitted():
    (scores, x, y, start), _ = problem(small())
    rain = standardize(np.maximum(x - np.quantile(x, 0.95), 0))
    fit = descend(scores, rain, y, start, settings=DEFAULT, seed=0)
    assert np.isfinite(fit.loss).all()


def test_steps_too_small_to_settle_are_not_called_converged():
    (scores, x, y, _), _ = problem(small())
    settings = GradientSettings(learning_rate=1e-6, information_weight=0)
    assert not descend(scores, x, y, np.eye(6), settings=settings, seed=0).converged


@pytest.mark.parametrize(("rate", "cause"), [(30.0, "jump about"), (1e300, "no longer finite")])
def test_divergence_names_the_cause_and_the_setting(rate, cause):
    arguments, _ = problem(small())
    with pytest.raises(InputError, match=f"{cause}.*lower learning_rate"):
        descend(*arguments, settings=GradientSettings(learning_rate=rate), seed=0)


@pytest.mark.parametrize(("count", "message"), [(0, "at least 1"), (5, "7 components, but has 6")])
def test_impossible_numbers_of_confounders_are_refused(count, message):
    arguments, _ = problem(small())
    with pytest.raises(InputError, match=message):
        descend(*arguments, settings=DEFAULT, seed=0, n_confounders=count)


@pytest.mark.parametrize(
    ("n", "asked", "size"),
    [(12, None, 12), (70, None, 25), (500, None, 50), (10**7, None, 100), (300, 400, 300)],
)
def test_batch_follows_the_paper_up_to_a_cap(n, asked, size):
    assert GradientSettings(batch_size=asked).batch_for(n) == size


@pytest.mark.parametrize(
    "bad",
    [
        {"steps": 9},
        {"steps": 100.0},
        {"batch_size": 2001},
        {"learning_rate": 0},
        {"learning_rate": "0.1"},
        {"ridge": np.nan},
        {"ridge": True},
        {"error_weight": np.inf},
        {"information_weight": -1},
        {"nonlinear": "yes"},
        {"error_weight": 0, "independence_weight": 0},
    ],
    ids=str,
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        GradientSettings(**bad)


def test_settings_survive_json():
    settings = GradientSettings(steps=np.int64(50), ridge=np.float32(0.5), error_weight=2)
    assert GradientSettings(**json.loads(json.dumps(dataclasses.asdict(settings)))) == settings


def test_importing_does_not_load_jax():
    code = "import sys, xpcf.core.separation.gradient; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
