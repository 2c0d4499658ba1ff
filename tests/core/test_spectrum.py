import numpy as np
import pytest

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


@pytest.mark.parametrize("size", [1e3, 1e5])
def test_one_huge_component_does_not_collapse_the_rank(size):
    matrix = field(300, 200, 1 / np.arange(1, 200), 0)
    matrix[7, 3] = size * np.linalg.norm(matrix) / 100
    assert decompose(matrix, 300).default_rank() >= 100
