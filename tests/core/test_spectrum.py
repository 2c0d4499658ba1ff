import numpy as np
import pytest

from xpcf.core.fill_values import mask_codes
from xpcf.core.rotations import joint_diagonalizer
from xpcf.core.spectrum import decompose


def field(n, p, amplitudes, noise):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((n, len(amplitudes))) * amplitudes
    return signal @ rng.standard_normal((len(amplitudes), p)) + noise * rng.standard_normal((n, p))


@pytest.mark.parametrize("shape", [(40, 90), (90, 40), (1100, 1050)])
def test_decomposition_agrees_with_svd(shape):
    matrix = field(*shape, 0.8 ** np.arange(30), 0.1)
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    found = decompose(matrix, len(matrix))
    np.testing.assert_allclose(found.energy[:30], singular[:30] ** 2)
    np.testing.assert_allclose(np.abs(np.sum(found.vectors * left[:, : len(found)], 0))[:30], 1)


@pytest.mark.parametrize(
    ("n", "p", "amplitudes", "noise", "rank"),
    [
        (300, 500, np.ones(20), 1, 20),
        (50, 1000, np.ones(20), 1, 20),
        (300, 500, [10, 10, 0.5], 1, 3),
        (300, 500, np.append(10, 1 / np.arange(1, 300)), 0, 100),  # One big mode is no gap.
        (1000, 400, 1 / np.arange(1, 400), 0, 300),
        (45, 2000, np.arange(1, 999) ** -0.6, 0, 30),  # Signal leaks past a third.
        (300, 500, [], 1, 100),
        (300, 500, np.ones(7), 1e-6, 7),
        (300, 3, [5], 1, 3),
    ],
)
def test_the_rank_rule(n, p, amplitudes, noise, rank):
    assert decompose(field(n, p, np.array(amplitudes), noise), n).default_rank() == rank


def test_joint_diagonalisation_separates_what_one_matrix_cannot():
    truth = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4)))[0]
    matrices = np.array([truth * d @ truth.T for d in ([1, 1, 2, 3], [2, 1, 1, 0])])
    np.testing.assert_allclose(np.abs(truth.T @ joint_diagonalizer(matrices)).max(1), 1, atol=1e-5)


@pytest.mark.parametrize("code", [-999, -9999, -99.9, -99.99, 1e20, 9.96921e36, -9.99e8, 32767])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_codes_are_masked(code, dtype):
    masked = mask_codes(np.array([1, code, 3, np.nan, code, -5], dtype))
    np.testing.assert_array_equal(masked, [1, np.nan, 3, np.nan, np.nan, -5])


@pytest.mark.parametrize(
    "values", [[999, 1003, 1020], [990, 999.9], [-99.9, -90, 40], [2e21, 8e21]]
)
def test_real_values_that_resemble_codes_stay(values):
    np.testing.assert_array_equal(mask_codes(np.array(values)), values)
